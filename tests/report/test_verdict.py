"""What `eval` says, writes and exits with, for models whose faults are known."""

import csv
import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
import typer

import mmikl
from mmikl.cli import app
from mmikl.cli.lists import spread_lists
from mmikl.core.thresholds import open_thresholds
from mmikl.formats.coco import to_coco

OLD, NEW = ["cat", "dog"], ["fox"]
COMPARE = ("eval", "v2", "test.json", "--against", "v1")


def perfect(index, name):
    return name, 0.9


def missing(which, images):
    return lambda index, name: None if name in which and index in images else (name, 0.9)


def next_command(verdict):
    """The suggested one, once the parser has accepted it."""
    name, *words = spread_lists(shlex.split(verdict.command)[1:])
    typer.main.get_command(app).commands[name].make_context(name, words)
    return verdict.command


def test_a_sound_step_gets_a_good_verdict_last(pretend, command):
    result = pretend(OLD, NEW, perfect, perfect).run()
    assert (result.verdict.tone, list(result.verdict.lines)) == ("good", ["Learned", "Got worse", "Next"])
    assert result.verdict.lines["Learned"] == "'fox', with AP50 100.00 (100.00 to 100.00) on 20 images."
    assert next_command(result.verdict) == "mmikl predict v2 IMAGES --out seen"
    printed = command(*COMPARE)
    assert printed.status == 0 and printed.out.endswith(f"{result.verdict}\n")


def test_labels_that_have_the_old_classes_lack_only_the_old_model(pretend):
    pretend(OLD, NEW, perfect, perfect, images=5)
    assert next_command(mmikl.evaluate("v2", "test.json").verdict) == "mmikl eval v2 test.json --against OLD"
    only_new = mmikl.evaluate("v2", "test.json", ignore=OLD).verdict
    assert next_command(only_new) == "mmikl eval v2 OLD_LABELS --against OLD"


def test_forgetting_is_named_with_the_way_out(pretend):
    verdict = pretend(OLD, NEW, perfect, missing(["dog"], range(12))).run().verdict
    assert verdict.tone == "bad" and verdict.lines["Got worse"].startswith("'dog' from 100.00 to 40.00. Over 2 old")
    assert next_command(verdict) == "mmikl add v2 OLD_LABELS --out REFINED --refine dog"


def test_two_misses_in_ten_images_are_not_called_forgetting_but_do_fail_a_gate(pretend):
    scene = pretend(OLD, NEW, perfect, missing(["dog"], [0, 1]), images=10)
    result = scene.run()
    assert result.verdict.tone == "unsure" and result.verdict.lines["Got worse"].startswith("Nothing beyond noise.")
    assert "perhaps by chance: 'dog' from 100.00 to 80.00" in result.verdict.lines["Got worse"]
    assert result.passed and scene.run(max_drop=19).gate.failed == ["dog"]


def test_a_higher_ap_does_not_hide_that_the_confident_boxes_are_gone(pretend, command, tmp_path):
    def timid(index, name):
        return name, 0.9 if name == "fox" else 0.35 if index == 0 else 0.2

    result = pretend(["cat"], NEW, missing(["cat"], [18, 19]), timid).run()
    assert result.scores.main["cat"] > result.earlier.main["cat"] and "Thresholds" in result.verdict.headline
    assert "18 predictions reached the threshold before, and 1 now, not counting" in result.verdict.lines["Confidence"]
    assert "--threshold scores.json" in result.verdict.command

    assert command(*COMPARE, "--json", "scores.json").status == 0
    assert json.loads((tmp_path / "scores.json").read_text())["confidence"]["labels"]["cat"]["shifted"]
    assert open_thresholds("scores.json", ["cat", "fox"]) == result.thresholds == dict(cat=0.125, fox=0.475)
    assert mmikl.evaluate("v2", "test.json", threshold="scores.json").scores.values["cat"]["recall"] == 100


def test_an_old_class_that_lets_go_of_the_new_objects_has_not_shifted(pretend):
    result = pretend(OLD, NEW, lambda index, name: ("dog" if name == "fox" else name, 0.9), perfect).run()
    assert "Confidence" not in result.verdict.lines and result.agreement.main["dog"] == 100
    assert result.verdict.lines["Got better"].startswith("'dog' from ")


def test_a_class_that_was_not_learned_or_needs_a_lower_threshold_is_named(pretend):
    verdict = pretend(OLD, NEW, perfect, missing(NEW, range(19))).run().verdict
    assert verdict.tone == "bad" and "Hardly learned: 'fox' (5.00)" in verdict.lines["Learned"]
    assert verdict.command.startswith("mmikl pick v2 ")
    verdict = pretend(OLD, NEW, perfect, lambda index, name: (name, 0.1 if name == "fox" else 0.9)).run().verdict
    assert "lower threshold" in verdict.headline and "'fox' (0%)" in verdict.lines["Learned"]


def test_a_class_whose_boxes_are_mostly_wrong_is_named_although_its_ap_is_perfect(pretend):
    def doubtful_foxes(index, name):
        return ("fox", 0.4) if name == "cone" else (name, 0.9)

    made = pretend(OLD, NEW, perfect, doubtful_foxes, shown=lambda index: [*OLD, *NEW, "cone", "cone", "cone"])
    result = made.run()
    assert result.scores.main["fox"] == 100 and result.verdict.tone == "unsure"
    assert result.verdict.lines["False alarms"] == "Most boxes are wrong at the working threshold for 'fox' (75%)."
    assert "--threshold scores.json" in next_command(result.verdict)


def test_a_label_with_no_example_keeps_its_row_and_is_listed(pretend, command):
    result = pretend(OLD, NEW, perfect, perfect, shown=lambda index: ["cat"]).run(max_drop=0)
    assert result.passed and list(result.unscored) == ["dog", "fox"]
    assert result.verdict.lines["Not measured"] == "'dog', 'fox': no image has them labelled."
    assert next_command(result.verdict) == "mmikl eval v2 TEST_LABELS --against v1"
    out = command(*COMPARE).out
    assert ["fox", "0", "-"] in [line.split()[:3] for line in out.splitlines()] and "Not scored: 'dog', 'fox'." in out


@pytest.mark.parametrize(("limit", "status"), [(0, 3), (14.9, 3), (15, 0)])
def test_the_gate_goes_by_the_largest_drop_and_still_writes_the_results(pretend, command, tmp_path, limit, status):
    pretend(OLD, NEW, missing(["cat"], range(10)), missing(["dog"], range(3)))
    result = command(*COMPARE, "--max-drop", limit, "--json", "s.json")
    assert result.status == status and ("'dog' by 15.00" in result.out) == bool(status)
    gate = json.loads((tmp_path / "s.json").read_text())["gate"]
    assert gate == dict(max_drop=limit, passed=not status, failed=["dog"] * bool(status))


@pytest.mark.parametrize("words", [(), ("--rename", "fox=wolf")])
def test_the_gate_fails_if_nothing_can_be_compared(pretend, command, words):
    pretend(OLD, NEW, perfect, perfect, shown=lambda index: NEW)
    result = command(*COMPARE, *words, "--max-drop", 100, "--report", "r.html", "--csv", "e.csv", "--json", "s.json")
    assert result.status == 3 and "no label could be scored" in result.out and "Not scored: 'cat', 'dog'" in result.out
    assert command(*COMPARE, *words).status == (2 if words else 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--max-drop", 1), "--against"),
        (("--against", "v1", "--max-drop", -1), "from 0 up"),
        (("--against", "v1", "--max-drop", "nan"), "from 0 up"),
        (("--threshold", 30), "from 0 to 1"),
        (("--csv", "test.json"), "among the inputs"),
        (("--report", "page.csv"), "ends in .html"),
        (("--report", "v1/report.html"), "never touched"),
    ],
)
def test_faults_are_refused_before_a_model_runs(pretend, command, tmp_path, words, message):
    pretend(OLD, NEW, None, None, images=1)
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1/model.pth").touch()
    result = command("eval", "v2", "test.json", *words)
    assert (result.status, result.out) == (2, "") and message in result.err


def test_the_json_keeps_the_released_keys_and_the_csv_has_a_row_for_each_image(pretend):
    def confused(index, name):
        return "cat" if index == 1 else name, 0.9

    stored = pretend(["cat", "=dog"], NEW, perfect, confused, images=6).run(csv="out/errors.csv").to_json()
    assert {"measure", "higher_is_better", "mean", "steps"} <= stored.keys() and stored["steps"][1]["step"] == 1
    dog = stored["steps"][0]["labels"]["=dog"]
    expected = dict(count=6, AP50=500 / 6, earlier=100, change=-100 / 6, precision=100, boxes=5)
    assert {key: dog[key] for key in expected} == pytest.approx(expected)
    assert dog["change_interval"][0] < dog["change"] < 0 < dog["change_interval"][1]
    assert dog["intervals"].keys() == {"AP50", "precision", "recall"} and dog["finding"] == "within noise"
    assert stored["confusion"]["counts"] == [[6, 0, 0, 0], [1, 5, 0, 0], [1, 0, 5, 0], [0, 0, 0, 0]]
    rows = list(csv.DictReader(Path("out/errors.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["image"] for row in rows] == [f"图 {index}.jpg" for index in range(6)]
    own = [rows[1][key] for key in ("misses", "false alarms", "missed classes", "earlier misses")]
    assert own == ["2", "2", "'=dog: 1; fox: 1", "0"] and rows[0]["misses"] == "0"


def test_two_files_are_each_scored_on_their_own_classes(pretend, command, tmp_path):
    """Both animals are in every image, and each file boxes one of them in its half."""
    truth = pretend(["cat"], NEW, perfect, perfect).truth
    for name, images in dict(cat=truth.images[:10], fox=truth.images[10:]).items():
        (tmp_path / f"{name}.json").write_text(json.dumps(to_coco(replace(truth, images=images).only([name]))))
    scores = mmikl.evaluate("v2", ["cat.json", "fox.json"]).scores
    assert scores.values == {name: dict(AP50=100, precision=100, recall=100, boxes=10) for name in ("cat", "fox")}
    assert "Scores on 20 images" in command("eval", "v2", "cat.json", "fox.json").out


def test_a_distance_fails_the_gate_by_growing(first, grown, figures):
    result = mmikl.evaluate(grown, figures.test, against=first, measure="MRE (px)", max_drop=0, device="cpu")
    grew = {name for name, before in result.earlier.main.items() if result.scores.main[name] > before}
    assert grew and set(result.gate.failed) == grew and not result.passed


def test_models_of_two_tasks_are_not_compared(first, detector, figures):
    with pytest.raises(mmikl.InputError, match=r"finds keypoints and .* classes"):
        mmikl.evaluate(first, figures.test, against=detector)


def test_add_ends_with_what_it_could_not_measure_and_says_the_same_once_finished(command, first, figures, tmp_path):
    words = ["add", first.path, figures.legs, "--out", tmp_path / "new", "--epochs", 1, "--hold-out", 0]
    verdict = command(*words).out.split("\nVerdict: ")[1]
    assert "no images were held out" in verdict and "only agreement with the old model" in verdict
    assert verdict.split()[-6:] == ["mmikl", "eval", str(tmp_path / "new"), "OLD_LABELS", "--against", str(first.path)]
    assert command(*words, "--resume").out.endswith(verdict)
