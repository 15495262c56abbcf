"""Each fault in the input ends in one message and status 2, with the old model untouched and no new one."""

import shutil

import pytest

import mmikl


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def refused(command, first, tmp_path):
    def check(message, *words, model=first.path):
        before = contents(first.path)
        result = command("add", model, "--out", tmp_path / "new", "--epochs", 2, *words)
        assert (result.status, result.out) == (2, "")
        assert result.err.count("Error: ") == 1 and "Traceback" not in result.err
        assert message in result.err.splitlines()[-1]
        assert not (tmp_path / "new").exists()
        assert contents(first.path) == before

    return check


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def test_a_missing_image(refused, command, first, edited_legs, tmp_path):
    labels = edited_legs()
    (tmp_path / "images/legs-003.png").unlink()
    refused("1 of 12 images is missing", labels)
    result = command("add", first.path, labels, "--out", tmp_path / "new", "--epochs", 1, "--skip-missing")
    assert result.status == 0 and "legs-003.png" in result.err


def test_a_truncated_image(refused, edited_legs, tmp_path):
    labels = edited_legs()
    truncate(tmp_path / "images/legs-003.png")
    refused("legs-003.png is truncated", labels)


def test_a_truncated_label_file(refused, edited_legs):
    refused("legs.json is truncated", truncate(edited_legs()))


def test_truncated_weights(refused, first, figures, tmp_path):
    truncate(shutil.copytree(first.path, tmp_path / "copy") / "model.pth")
    refused("model.pth is truncated", figures.legs, model=tmp_path / "copy")


@pytest.mark.parametrize(
    ("cut_at", "message"), [("default_scope", "needs a model"), ("test_dataloader", "needs a test_")]
)
def test_a_truncated_config(refused, first, figures, tmp_path, cut_at, message):
    config = shutil.copytree(first.path, tmp_path / "copy") / "config.py"
    config.write_text(config.read_text().partition(cut_at)[0])
    refused(message, figures.legs, model=tmp_path / "copy")


def test_an_old_model_in_the_work_folder_is_not_trained_over(refused, first, figures, tmp_path):
    shutil.copytree(first.path, tmp_path / "new.work")
    refused("never touched", figures.legs, model=tmp_path / "new.work")


def test_resume_alone_takes_no_options(command, tmp_path):
    assert "no unfinished run" in command("add", "--resume", tmp_path / "new").err
    assert "takes no other options" in command("add", "--resume", tmp_path / "new", "--no-flip").err


def unlabel_right_foot(coco):
    for annotation in coco["annotations"]:
        annotation["keypoints"][-1] = 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda coco: coco["annotations"][4]["keypoints"].pop(),
            "annotation 5: 'keypoints' has 11 numbers, expected 12",
        ),
        (lambda coco: coco["categories"][0]["keypoints"].__setitem__(0, "neck"), "the model already has 'neck'"),
        (lambda coco: coco["images"][0].update(width=400), "was labelled at 400x192"),
        (lambda coco: coco["annotations"][0].update(bbox=[5, 5, 0, 9]), "covers no part"),
        (lambda coco: coco["annotations"][0].update(image_id=2), "has no box round its whole subject"),
        (lambda coco: coco.update(annotations=[]), "has no annotations"),
        (unlabel_right_foot, "lists 'right_foot', but no image"),
    ],
)
def test_faulty_labels(refused, edited_legs, change, message):
    refused(message, edited_legs(change))


def test_weights_that_do_not_fit_the_config(refused, first, grown, figures):
    refused("does not fit", figures.legs, "--weights", grown.path / "model.pth", model=first.path / "config.py")


def test_a_non_finite_loss(refused, figures):
    refused("The loss became", figures.legs, "--lr", 1e30)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method", "magic"], "there are: keep, kamp"),
        (["--method", "joint"], "only protocols"),
        (["--method", "kamp", "--method-options", "KSD.alfa=1"], "options of KSD are wrong"),
        (["--method", "kamp", "--method-options", "KSD.softmax=depth"], "use one of height+width"),
        (["--method", "kamp", "--method-options", "KANet.template=mpii"], "no position for 'head'"),
        (["--input-size", "100"], "multiple of 32"),
        (["--batch-size", "0"], "above 0"),
        (["--ignore", "tail"], "names 'tail'"),
        (["--measure", "PCKh@0.5"], "head size"),
        (["--device", "cuda:99"], "GPUs"),
        (["--device", "cpu", "--amp"], "needs a CUDA GPU"),
    ],
)
def test_faulty_options(refused, figures, words, message):
    refused(message, figures.legs, *words)


@pytest.mark.filterwarnings("ignore:The metainfo config file")
def test_a_model_that_cannot_grow_is_refused_by_name(refused, first, figures):
    bottom_up = "mmpose::body_2d_keypoint/dekr/coco/dekr_hrnet-w32_8xb10-140e_coco-512x512.py"
    refused("has a BottomupPoseEstimator", figures.legs, "--weights", first.path / "model.pth", model=bottom_up)


@pytest.mark.parametrize(("flags", "message"), [([], "--overwrite"), (["--overwrite"], "never touched")])
def test_an_existing_out(command, first, grown, figures, flags, message):
    out = first.path if flags else grown.path
    before = contents(out)
    result = command("add", first.path, figures.legs, "--out", out, *flags)
    assert result.status == 2 and message in result.err
    assert contents(out) == before


def test_results_never_replace_the_inputs(command, first, edited_legs, tmp_path):
    labels = edited_legs()
    before = labels.read_bytes(), contents(tmp_path / "images")
    assert command("predict", first.path, tmp_path / "images", "--out", tmp_path / "images").status == 2
    assert command("predict", first.path, tmp_path, "--out", tmp_path / "images").status == 2
    assert command("eval", first.path, labels, "--json", labels).status == 2
    assert (labels.read_bytes(), contents(tmp_path / "images")) == before


def test_whatever_is_left_out_is_reported(first, edited_legs, capsys):
    def spoil(coco):
        coco["annotations"][0]["keypoints"] = [0] * 12
        coco["annotations"][1]["iscrowd"] = 1
        coco["annotations"][2]["keypoints"][0] = 900

    mmikl.config(first, edited_legs(spoil))
    notes = capsys.readouterr().err
    assert "no labelled keypoint: 'annotation 1'" in notes
    assert "a crowd: 'annotation 2'" in notes
    assert "'left_knee of annotation 3'" in notes
