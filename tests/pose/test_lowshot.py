"""Steps with a few labelled images and a folder of others."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.model_dir import work_dir
from mmikl.pose.lowshot import CC2D, chain, dino
from mmikl.step import rounds

SHOTS = 3
QUICK = dict(epochs=2, batch_size=4, device="cpu", precision="float32")
SMALL_CC2D = {"cc2d.pretrained": None, "cc2d.side": 64, "cc2d.epochs": 1}
NO_SUCH_DINO = "Cannot load ./nowhere" if dino.is_installed() else "needs `pip"


@pytest.fixture
def scarce(first, figures, edited_legs, tmp_path):
    """``few`` labels three of the twelve images in ``folder``, and ``add`` runs a step on them."""

    def keep_few(coco):
        del coco["images"][SHOTS:], coco["annotations"][SHOTS:]

    few, folder = edited_legs(keep_few), tmp_path / "images"

    def add(name="new", model=first, **options):
        options = QUICK | dict(unlabelled=folder, labeller="shape", method="ksd", epochs=1) | options
        return mmikl.add(model, options.pop("labels", few), tmp_path / name, **options)

    return SimpleNamespace(few=few, folder=folder, add=add)


def points_in(path):
    """By image name, (K, 2)."""
    coco = json.loads(Path(path).read_text())
    names = {image["id"]: Path(image["file_name"]).name for image in coco["images"]}
    return {names[a["image_id"]]: np.reshape(a["keypoints"], (-1, 3))[:, :2] for a in coco["annotations"]}


def written(model):
    return work_dir(model.path) / "model-labelled.json"


def error_of(model, truth):
    found = points_in(written(model))
    return np.mean([np.linalg.norm(found[name] - true, axis=1) for name, true in [*points_in(truth).items()][SHOTS:]])


def test_the_command_names_its_labeller_saves_the_labels_and_claims_no_score(first, scarce, command, tmp_path):
    words = ["add", first.path, scarce.few, "--unlabelled", scarce.folder, "--labeller", "Shape", "--epochs", 2]
    result = command(*words, "--out", tmp_path / "new")
    assert result.status == 0 and "The labeller shape marks the other 9" in result.err
    assert "has no score" in result.out and "leave-one-out" in result.out
    assert "has no score" in (tmp_path / "new/report.html").read_text()
    coco = json.loads((tmp_path / "new.work/model-labelled.json").read_text())
    assert "Model-labelled" in coco["info"]["description"]
    assert [a["model_labelled"] for a in coco["annotations"]] == [False] * SHOTS + [True] * 9
    assert all(0 < score < 1 for a in coco["annotations"][SHOTS:] for score in a["keypoint_scores"])
    assert len(json.loads((tmp_path / "new.work/train.json").read_text())["annotations"]) == 12


def test_the_estimate_hides_each_image_from_the_labeller(scarce):
    (estimate,) = scarce.add().manifest.history[-1].findings.values()
    assert set(estimate.counts.values()) == {SHOTS} and estimate.mean(measure="MRE (px)") > 3
    coco = json.loads(scarce.few.read_text())
    scarce.few.write_text(json.dumps(coco | dict(images=coco["images"][:1], annotations=coco["annotations"][:1])))
    record = scarce.add("one").manifest.history[-1]
    assert record.scores is None and not record.findings


def test_the_weights_reach_the_loss(scarce):
    from mmikl.core.config_text import read_config
    from mmikl.step.train import running

    with running(read_config(work_dir(scarce.add(flip=False).path) / "step.py"), torch.device("cpu")) as runner:
        weights = torch.cat(
            [s["data_samples"].gt_instance_labels.keypoint_weights for s in runner.train_dataloader.dataset]
        )
    assert not weights[:, :7].any() and weights[:SHOTS, 7:].min() > 2 * weights[SHOTS:].max() > 0


@pytest.fixture
def real_dino():
    try:
        dino.Dino().network  # noqa: B018
    except mmikl.InputError as error:
        pytest.skip(str(error))


def test_the_default_looks_at_the_images_and_beats_the_shape_alone(scarce, figures, real_dino):
    default = scarce.add(labeller=None)
    assert [part["type"] for part in default.manifest.history[-1].settings["labellers"]] == ["shape", "dino"]
    assert error_of(default, figures.legs) < 0.6 * error_of(scarce.add("shape"), figures.legs)


def test_without_transformers_the_default_is_cc2d_and_dino_is_refused(first, scarce, monkeypatch):
    monkeypatch.setattr(dino, "is_installed", lambda: False)
    notes = " ".join(mmikl.check(scarce.few, first, unlabelled=scarce.folder).notes)
    assert "The labeller shape+cc2d marks" in notes
    with pytest.raises(mmikl.InputError, match="pip install transformers"):
        scarce.add(labeller="dino")


@pytest.mark.slow
def test_cc2d_learns_to_find_a_point_again(tmp_path):
    from mmikl.annotations.records import Box, ImageRecord, Instance
    from mmikl.pose import Scene

    torch.manual_seed(0)
    texture = cv2.resize(np.random.default_rng(0).integers(0, 255, (16, 16, 3), dtype=np.uint8), (96, 96))
    cv2.imwrite(str(tmp_path / "texture.png"), texture)
    instances = [
        (ImageRecord("", tmp_path / "texture.png"), Instance("", Box(x, y, 64, 64))) for x in (4, 28) for y in (6, 24)
    ]
    scene = Scene(instances, "abcdef", torch.zeros(4, 0, 3), torch.zeros(4, 6, 3), 1.0, torch.device("cpu"))
    known = torch.full((4, 6, 2), torch.nan)
    known[0] = 36 + 20 * torch.rand(6, 2)

    def error(**options):
        labeller = CC2D(side=64, pretrained=None, **options)
        labeller.learn(scene)
        labeller.look(scene)
        return (labeller.locate(known, None).points[1:] - known[0]).norm(dim=2).median()

    assert error(epochs=40) < 2 < 4 < error(epochs=1, lr=1e-9)


def test_cc2d_is_trained_once_at_the_first_step_or_on_first_need(scarce, figures, tmp_path, monkeypatch):
    learning = dict(labeller="shape+cc2d", labeller_options=SMALL_CC2D)
    assert "CC2D" in read_checkpoint(scarce.add(**learning).path / "method_state.pth")
    early = mmikl.train(
        figures.upper, tmp_path / "early", arch="tiny", input_size=64, **QUICK | learning | dict(epochs=1)
    )
    monkeypatch.delattr(CC2D, "learn")
    later = scarce.add("later", early, trust_boxes=True, **learning)
    before, after = (read_checkpoint(model.path / "method_state.pth")["CC2D"]["weights"] for model in (early, later))
    assert all(torch.equal(before[key], after[key]) for key in before)


def test_another_tools_points_are_taken_and_a_labeller_fills_their_gaps(scarce, figures, tmp_path):
    rows = [
        f"{name},{joint},{x},{y}"
        for name, points in [*points_in(figures.legs).items()][:-1]
        for joint, (x, y) in zip(("left_knee", "right_knee", "left_foot", "right_foot"), points, strict=True)
    ]
    (tmp_path / "tool.csv").write_text("\n".join(["image,name,x,y", *rows]))
    alone = points_in(written(scarce.add(labeller=None, predictions=tmp_path / "tool.csv")))
    filled = points_in(written(scarce.add("filled", labeller="shape+file", predictions=tmp_path / "tool.csv")))
    for found in (alone, filled):
        assert found["legs-005.png"] == pytest.approx(points_in(figures.legs)["legs-005.png"], abs=1e-3)
    (tmp_path / "tool.csv").write_text("\n".join(["image,name,x,y", *rows[4 * SHOTS :]]))
    unseen = scarce.add("unseen", labeller="shape+file", predictions=tmp_path / "tool.csv")
    assert not unseen.manifest.history[-1].findings
    assert not alone["legs-011.png"].any() and filled["legs-011.png"].all()


def test_a_large_folder_is_labelled_in_parts_with_the_same_result(scarce, monkeypatch):
    whole = points_in(written(scarce.add()))
    monkeypatch.setattr(chain, "_PART", 2)
    for name, points in points_in(written(scarce.add("parts"))).items():
        assert points == pytest.approx(whole[name])


def test_the_unlabelled_instances_come_from_the_boxes(scarce, tmp_path):
    boxes = [dict(id=i, image_id=1, category_id=1, bbox=[10 * i, 5, 150, 180]) for i in (1, 2)]
    coco = dict(images=[dict(id=1, file_name="legs-007.png")], annotations=boxes, categories=[dict(id=1, name="any")])
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    saved = json.loads(written(scarce.add(boxes=tmp_path / "boxes.json")).read_text())
    assert [a["bbox"] for a in saved["annotations"][SHOTS:]] == [box["bbox"] for box in boxes]


def test_the_boxes_frame_a_labelled_instance_too_and_an_unmarked_image_keeps_its_spacing(first, edited_legs, tmp_path):
    def change(coco):
        coco["images"] = [image | dict(pixel_spacing=0.5) for image in coco["images"]]
        boxes = [annotation | dict(bbox=[2, 2, 186, 188]) for annotation in coco["annotations"]]
        (tmp_path / "boxes.json").write_text(json.dumps(coco | dict(annotations=boxes)))
        del coco["annotations"][SHOTS:]

    options = QUICK | dict(unlabelled=tmp_path / "images", boxes=tmp_path / "boxes.json", labeller="shape", epochs=1)
    saved = json.loads(written(mmikl.add(first, edited_legs(change), tmp_path / "new", **options)).read_text())
    assert [a["bbox"] for a in saved["annotations"]] == [[2, 2, 186, 188]] * 12
    assert [image["pixel_spacing"] for image in saved["images"]] == [0.5] * 12


def test_model_labelled_points_are_neither_scored_on_nor_taken_as_examples(scarce, tmp_path):
    model = scarce.add()
    assert set(mmikl.evaluate(model, written(model)).scores.counts.values()) == {SHOTS}
    coco = json.loads(written(model).read_text())
    scarce.few.write_text(json.dumps(coco | dict(images=coco["images"][:8], annotations=coco["annotations"][:8])))
    again = scarce.add("again", hold_out=0.5)
    assert again.manifest.history[-1].scores is None
    assert points_in(written(again))["legs-010.png"] == pytest.approx(points_in(written(model))["legs-010.png"])


def test_corrected_labels_train_again_and_are_never_overwritten(scarce, tmp_path):
    path = written(scarce.add())
    coco = json.loads(path.read_text())
    for annotation in coco["annotations"][:6]:
        annotation["model_labelled"] = False
    path.write_text(json.dumps(coco))
    again = scarce.add("again", labels=path, unlabelled=None, labeller=None, hold_out=0.5)
    held = json.loads((work_dir(again.path) / "val.json").read_text())["annotations"]
    assert len(held) == 3 and not any("keypoint_scores" in annotation for annotation in held)
    with pytest.raises(mmikl.InputError, match="would write over"):
        scarce.add(labels=path, overwrite=True)
    scarce.add(overwrite=True)
    assert json.loads(path.with_name("model-labelled-edited-1.json").read_text()) == coco


@pytest.mark.parametrize("stop_at", [1, 2])
def test_self_training_takes_the_students_points_and_resumes_to_the_same_weights(
    stop_at, scarce, tmp_path, monkeypatch
):
    one, two = scarce.add("one"), scarce.add("two", rounds=2)
    student = mmikl.predict(one, scarce.folder / "legs-009.png")["annotations"][0]["keypoints"]
    assert points_in(written(two))["legs-009.png"] == pytest.approx(np.reshape(student, (-1, 3))[7:, :2], abs=0.01)

    train_step, calls = rounds.train_step, []

    def interrupted(plan):
        calls.append(train_step(plan))
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(rounds, "train_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        scarce.add(rounds=2)
    monkeypatch.delattr(chain, "located")
    weights = [
        read_checkpoint(model.path / "model.pth")["state_dict"] for model in (two, mmikl.resume(tmp_path / "new"))
    ]
    assert len(calls) == 3 and all(torch.equal(weights[0][key], weights[1][key]) for key in weights[0])


def test_two_processes_label_once_and_stay_identical(first, scarce, two_processes, tmp_path):
    step = dict(
        model=str(first.path), labels=str(scarce.few), unlabelled=str(scarce.folder), labeller="shape", rounds=2
    )
    assert two_processes(step | QUICK | dict(epochs=1), ["KSD"]).stderr.count("Running the labeller") == 1


def unmarked(scarce):
    coco = json.loads(scarce.few.read_text())
    for annotation in coco["annotations"]:
        annotation["keypoints"][:3] = 0, 0, 0
    scarce.few.write_text(json.dumps(coco))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (unmarked, {}, "'left_knee', but no image has it labelled"),
        (lambda s: (s.folder / "legs-009.png").write_bytes(b"no picture"), {}, "legs-009.png is truncated or is not"),
        (lambda s: Path("empty").mkdir(), dict(unlabelled="empty"), "holds no images"),
        (None, dict(unlabelled="nowhere"), "is not a folder"),
        (None, dict(labeller="shape+sift"), "Unknown labeller 'sift'"),
        (None, dict(labeller="file"), "go together"),
        (None, dict(labeller="cc2d", labeller_options={"cc2d.epoch": 1}), "options of cc2d are wrong"),
        (None, dict(labeller="dino", labeller_options={"dino.model": "./nowhere"}), NO_SUCH_DINO),
        (None, dict(unlabelled=None, rounds=2), "go with --unlabelled"),
        (lambda s: shutil.copy(s.few, "p.json"), dict(predictions="p.json"), "go together"),
    ],
)
def test_bad_input_is_refused_before_any_training(change, options, message, scarce, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(rounds, "train_step")
    if change:
        change(scarce)
    with pytest.raises(mmikl.InputError, match=message):
        scarce.add(**options)
    assert not (tmp_path / "new").exists()


def test_a_protocol_keeps_its_shots_and_labels_the_rest(figures, tmp_path):
    protocol = dict(
        arch="tiny", train=dict(labels=figures.test), test=2, steps=[7, 4], order="listed", images="shared", shots=2
    )
    result = mmikl.run_protocol(dict(protocol=protocol, step=QUICK | dict(labeller="shape", input_size=64)), tmp_path)
    saved = json.loads((work_dir(result.model) / "model-labelled.json").read_text())["annotations"]
    assert [annotation["model_labelled"] for annotation in saved] == [False] * 2 + [True] * 6
    assert result.matrix.average_transfer(1) is not None
