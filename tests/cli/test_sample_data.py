import mmikl


def test_sample_data_lists_what_it_drew_and_replaces_nothing(command, tmp_path):
    drawn = mmikl.sample_data("shapes", tmp_path)
    assert set(drawn.files) == {path.name for path in tmp_path.glob("*.json")}
    (tmp_path / "old.json").write_text("mine")
    again = command("sample-data", "shapes", "--out", tmp_path)
    assert again.status == 2 and "new or empty folder" in again.err and (tmp_path / "old.json").read_text() == "mine"
    unknown = command("sample-data", "cats", "--out", tmp_path / "cats")
    assert unknown.status == 2 and "pigs" in unknown.err and not (tmp_path / "cats").exists()
