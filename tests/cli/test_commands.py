import ast
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmikl
from mmikl.cli.lists import spread_lists
from mmikl.pose.figures import LEGS, UPPER_BODY


@pytest.mark.slow
def test_the_demo_shows_that_fine_tuning_forgets_and_the_default_does_not(command, tmp_path):
    result = command("demo", "--out", tmp_path / "demo", "--device", "cpu")
    rows = {line.split()[0]: line.split()[-2:] for line in result.out.splitlines() if len(line.split()) > 2}
    before = float(rows["first"][0])
    assert result.status == 0 and before > 90
    assert float(rows["finetune"][0]) < 30 and float(rows["finetune"][1]) > 90
    assert float(rows["keep"][0]) > before - 3 and float(rows["keep"][1]) > 90
    agreement = mmikl.info(tmp_path / "demo/keep")["history"][1]["agreement"]["values"].values()
    assert np.mean([row["confidence after"] - row["confidence before"] for row in agreement]) > -0.1
    assert Image.open(tmp_path / "demo/comparison.png").width > 600
    assert "data:image/png" in (tmp_path / "demo/report.html").read_text()


def test_add_names_its_method_and_keeps_results_apart_from_progress(command, first, figures, tmp_path):
    words = [
        "--epochs",
        1,
        "--method",
        "kamp",
        "--method-options",
        "KSD.alpha=7",
        "KANet.triples=2",
        "--out",
        tmp_path / "new",
    ]
    result = command("add", first.path, figures.legs, *words)
    assert result.status == 0
    assert "The model has 7 keypoints and gains 4:" in result.err and "The method is kamp." in result.err
    assert "agreement with the previous model, not accuracy" in result.out
    assert "mmengine" not in result.out + result.err
    files = {"config.py", "model.pth", "mmikl.json", "method_state.pth", "trained_images.txt", "report.html"}
    assert {path.name for path in (tmp_path / "new").iterdir()} == files
    methods = mmikl.info(tmp_path / "new")["history"][1]["settings"]["methods"]
    assert methods == [dict(type="mmikl.KSD", alpha=7), dict(type="mmikl.KANet", triples=2)]


def test_the_reported_scores_are_those_of_the_exported_file(grown, figures):
    assert grown.manifest.history[-1].scores == mmikl.evaluate(grown, figures.test, device="cpu").scores


def test_predict_writes_coco_in_pixels_of_the_original_image(command, first, figures, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    Image.open(figures.folder / "images/test-000.png").resize((576, 576)).save(tmp_path / "in/deep/größe.png")
    result = command("predict", first.path, tmp_path / "in", "--json", tmp_path / "p.json", "--out", tmp_path / "seen")
    coco = json.loads((tmp_path / "p.json").read_text())
    assert result.status == 0
    assert coco["images"] == [dict(id=1, file_name="deep/größe.png", width=576, height=576)]
    assert coco["categories"][0]["keypoints"] == list(UPPER_BODY)
    (found,) = coco["annotations"]
    assert (found["bbox"], len(found["keypoint_scores"])) == ([0, 0, 576, 576], 7)
    truth = np.reshape(json.loads(figures.test.read_text())["annotations"][0]["keypoints"], (-1, 3))[:7, :2]
    points = np.reshape(found["keypoints"], (-1, 3))[:, :2]
    assert np.median(np.linalg.norm(points - 3 * truth, axis=1)) < 0.06 * 576
    x, y = points[0].astype(int).tolist()
    assert Image.open(tmp_path / "seen/deep/größe.png").getpixel((x, y)) == first.manifest.labels.colours["head"]


def test_predict_gives_each_box_an_instance_and_reports_images_without_one(command, first, edited_legs, tmp_path):
    def two_boxes(coco):
        coco["annotations"] = [dict(image_id=2, category_id=1, bbox=[x, 0, 90, 190], keypoints=[1]) for x in (0, 100)]

    result = command("predict", first.path, tmp_path / "images", "--boxes", edited_legs(two_boxes))
    assert [(a["image_id"], a["bbox"][0]) for a in json.loads(result.out)["annotations"]] == [(2, 0), (2, 100)]
    assert "11 of 12 images have no box" in result.err


def test_eval_groups_by_step_and_gives_the_change(command, first, grown, figures, tmp_path):
    words = ["--against", first.path, "--measure", "MRE (px)", "--json", tmp_path / "s.json"]
    result = command("eval", grown.path, figures.test, *words)
    old, new = json.loads((tmp_path / "s.json").read_text())["steps"]
    before = mmikl.evaluate(first, figures.test, measure="MRE (px)").scores.main["neck"]
    assert (tuple(old["labels"]), tuple(new["labels"])) == (UPPER_BODY, LEGS)
    assert old["labels"]["neck"]["change"] == pytest.approx(old["labels"]["neck"]["MRE (px)"] - before)
    assert "change" not in new["labels"]["left_foot"]
    assert "mean of step 1" in result.out


def test_eval_uses_millimetres_where_the_spacing_is_known(grown, figures, edited_legs):
    spaced = edited_legs(lambda coco: [image.update(pixel_spacing=0.25) for image in coco["images"]])
    in_pixels = mmikl.evaluate(grown, figures.legs, measure="MRE (px)").scores.mean()
    scores = mmikl.evaluate(grown, spaced).scores
    assert (scores.measure, scores.mean()) == ("MRE (mm)", pytest.approx(in_pixels / 4))


def test_info(command, grown):
    assert "left_knee, right_knee, left_foot, right_foot" in command("info", grown.path).out
    assert ["mmpose", "1.3.2"] in [line.split() for line in command("info").out.splitlines()]


def test_awkward_names_stay_text(command, first, edited_legs, tmp_path):
    names = ["=<script>alert(1)</script>", "[bold]{{ fileDirname }}", 'it\'s "x"\n', ":smile: $\\frac$ü"]
    labels = edited_legs(lambda coco: coco["categories"][0].update(keypoints=names))
    result = command("add", first.path, labels, "--out", tmp_path / "new", "--epochs", 2)
    assert names[1] in result.out and names[3] in result.out
    assert "<script>" not in (tmp_path / "new/report.html").read_text()
    configs = [ast.parse(path.read_bytes()) for path in tmp_path.rglob("*.py")]  # MMEngine's own copies too
    calls = {ast.unparse(node.func) for config in configs for node in ast.walk(config) if isinstance(node, ast.Call)}
    assert len(configs) > 2 and calls == {"dict"}
    model, images = tmp_path / "new", tmp_path / "images"
    found = mmikl.predict(model / "config.py", images, weights=model / "model.pth", out=tmp_path / "drawn")
    assert found["categories"][0]["keypoints"][7:] == names


def test_a_drawing_stays_in_its_folder_whatever_the_boxes_call_the_image(first, edited_legs, tmp_path):
    def climb(coco):
        for image in coco["images"]:
            image["file_name"] = f"../images/{Path(image['file_name']).name}"

    boxes = edited_legs(climb)
    mmikl.predict(first, tmp_path / "images", boxes=boxes, out=tmp_path / "out/drawn")
    drawn = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.png")}
    assert drawn == {f"drawn/{path.name}" for path in (tmp_path / "images").iterdir()}


def test_list_flags_take_values_in_a_row():
    words = ["--cfg-options", "a=1", "b=[1,2]", "model", "--flip-pairs", "a:b", "c:d", "--lr=1"]
    spread = ["--cfg-options", "a=1", "--cfg-options", "b=[1,2]", "model", "--flip-pairs", "a:b", "--flip-pairs", "c:d"]
    assert spread_lists(words) == [*spread, "--lr=1"]
