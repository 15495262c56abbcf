import json
import shutil
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch

import mmikl
from mmikl.cli.lists import spread_lists
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import config_text, read_config
from mmikl.core.label_space import LabelSpace
from mmikl.step.train import running


def renaming(*names):
    return lambda coco: coco["categories"][0].update(keypoints=list(names))


def test_numbered_points_are_never_flipped_unless_they_are_paired(first, edited_legs):
    labels = edited_legs(renaming("1", "2", "3", "4"))
    found = mmikl.check(labels, first)
    assert (found.new, found.flip_pairs) == (("1", "2", "3", "4"), [])
    assert any("never flipped" in line for line in found.notes)
    paired = mmikl.check(labels, first, flip_pairs=[("1", "2"), ("3", "4")])
    assert paired.flip_pairs == [("1", "2"), ("3", "4")] and any("flipped at random" in line for line in paired.notes)


def test_check_lists_missing_images_and_goes_on(command, edited_legs, tmp_path):
    labels = edited_legs()
    (tmp_path / "images/legs-003.png").unlink()
    checked = command("check", labels)
    assert checked.status == 0 and "legs-003.png" in checked.out and "0 kept, 4 new" in checked.out
    assert "12 images, 12 instances" in checked.out and sorted(p.name for p in tmp_path.iterdir()) == [
        "images",
        "legs.json",
    ]


def test_check_says_what_add_would_refuse(command, first, figures):
    checked = command("check", first.path, figures.test)
    assert checked.status == 2 and "7 kept, 4 new" in checked.out and "--refine" in checked.err


def test_a_name_that_looks_like_an_old_one_is_pointed_out(first, edited_legs):
    notes = mmikl.check(edited_legs(renaming("Left Hand", "rightElbow", "tail", "hands")), first).notes
    pointed = [line for line in notes if "is taken for a new label" in line]
    assert len(pointed) == 2 and "--rename 'Left Hand=left_hand' --refine left_hand" in pointed[0]


def test_a_refined_keypoint_learns_from_its_label_and_not_from_the_teacher(first, figures, command, tmp_path):
    others = [word for name in first.manifest.labels.names[2:] for word in ("--ignore", name)]
    words = ["add", first.path, figures.test, "--refine", "head", "neck", *others, "--method", "ksd", "--epochs", 1]
    added = command(*words, "--out", tmp_path / "new")
    assert added.status == 0 and "Refining head, neck." in added.err and "true forgetting" in added.out
    with running(read_config(tmp_path / "new.work/step.py"), torch.device("cpu")) as runner:
        runner.model.init_weights()
        runner.model.step.dataloader = runner.train_dataloader
        losses, weight = (
            runner.model.step.losses(next(runner.model.step.batches())),
            runner.model.head.final_layer.weight,
        )
    rows = {
        key: torch.autograd.grad(loss, weight, retain_graph=True)[0].flatten(1).any(1).tolist()
        for key, loss in losses.items()
    }
    assert rows["loss_kpt"] == [True] * 2 + [False] * 5 + [True] * 4
    assert rows["loss_ksd"] == [False] * 2 + [True] * 5 + [False] * 4


@pytest.mark.parametrize("method", ["kamp", "freeze"])
def test_a_step_may_only_refine(first, edited_legs, tmp_path, method):
    labels = edited_legs(renaming("pelvis", "b", "c", "d"))
    grown = mmikl.add(first, labels, tmp_path / "new", refine=["pelvis"], ignore=list("bcd"), method=method, epochs=2)
    assert grown.manifest.labels.names == first.manifest.labels.names
    old, new = (
        read_checkpoint(model.path / "model.pth")["state_dict"]["head.final_layer.weight"] for model in (first, grown)
    )
    assert (old != new).flatten(1).any(1).tolist() == [method == "kamp"] * 6 + [True]


def test_a_refined_class_keeps_its_index(detector, shapes, tmp_path):
    old = detector.manifest.labels.names
    grown = mmikl.add(detector, shapes.test, tmp_path / "new", refine=[old[1]], ignore=[old[0]], epochs=1)
    assert grown.manifest.labels.names[:2] == old and len(grown.manifest.labels.new) == 2
    trained = json.loads((tmp_path / "new.work/train.json").read_text())
    assert {category["name"] for category in trained["categories"]} == {old[1], *grown.manifest.labels.new}


def test_refine_takes_only_what_both_the_model_and_the_file_have(first, figures):
    assert "--refine names 'head'" in mmikl.check(figures.legs, first, refine=["head"]).refusal


def test_refined_points_whose_mirror_is_unknown_stop_the_flips():
    space = LabelSpace().grow(["1", "2"]).grow(["neck", "left_hand", "right_hand", "left_ear"])
    assert [name for name in space.names if space.knows_mirror_of(name)] == ["neck", "left_hand", "right_hand"]
    assert LabelSpace().grow(["Ar", "Al", "FL", "FR"]).flip_pairs == (("FL", "FR"),)


def test_refining_numbered_points_flips_nothing(first, figures, tmp_path):
    numbers = {name: str(index) for index, name in enumerate(first.manifest.labels.names)}
    shutil.copytree(first.path, tmp_path / "old")
    replace(first.manifest, labels=LabelSpace().grow([*numbers.values()])).write(tmp_path / "old")
    notes = mmikl.check(figures.test, tmp_path / "old", rename=numbers, refine=[*numbers.values()]).notes
    assert any("never flipped" in line for line in notes) and any("in a mirror" in line for line in notes)


def test_one_fully_labelled_instance_does_not_vouch_for_the_others(first, figures, tmp_path):
    coco = json.loads(figures.test.read_text())
    for annotation in coco["annotations"]:
        annotation.pop("bbox", None)
    coco["annotations"][1] |= dict(image_id=1, keypoints=[0] * 21 + coco["annotations"][1]["keypoints"][21:])
    (tmp_path / "both.json").write_text(json.dumps(coco))
    found = mmikl.check(tmp_path / "both.json", first, images=figures.folder, refine=first.manifest.labels.names)
    assert "annotation 2 has no box round its whole subject" in found.refusal


def test_whole_image_boxes_do_not_hide_hugging_ones(first, edited_legs):
    def hug_two(coco):
        for annotation, image in zip(coco["annotations"], coco["images"], strict=True):
            annotation["bbox"] = [0, 0, image["width"], image["height"]]
        for annotation in coco["annotations"][:2]:
            places = np.reshape(annotation["keypoints"], (-1, 3))[:, :2]
            annotation["bbox"] = [*places.min(0), *np.ptp(places, axis=0)]

    assert any("2 boxes only hug the new points, so" in line for line in mmikl.check(edited_legs(hug_two), first).notes)


def test_check_counts_classes_for_a_detector(detector, edited_legs):
    labels = edited_legs(lambda coco: [each.update(bbox=[5, 5, 90, 90]) for each in coco["annotations"]])
    found = mmikl.check(labels, detector)
    assert (found.new, found.flip_pairs) == ((json.loads(labels.read_text())["categories"][0]["name"],), [])


def test_convert_writes_the_given_pairs(command, edited_legs, tmp_path):
    labels = edited_legs(renaming("1", "2", "3", "4"))
    assert command("convert", labels, "--flip-pairs", "1:2", "3:4", "--out", tmp_path / "out.json").status == 0
    assert json.loads((tmp_path / "out.json").read_text())["categories"][0]["flip_pairs"] == [["1", "2"], ["3", "4"]]
    assert "Cannot pair" in command("convert", labels, "--flip-pairs", "1:9", "--out", tmp_path / "out.json").err


def test_a_refined_name_may_be_that_of_a_folder(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("ring", "pallet"):
        (tmp_path / folder).mkdir()
    words = ["add", "v2", str(shapes.new), "--refine"]
    assert spread_lists([*words, "ring", "cross"])[-4:] == ["--refine", "ring", "--refine", "cross"]
    assert spread_lists([*words, "cross", "pallet"])[-2:] == ["cross", "pallet"]
    assert spread_lists(["add", "v2", "--refine", "a", "pallet"])[-2:] == ["a", "pallet"]
    with pytest.raises(mmikl.InputError, match="both a label's name and a path"):
        spread_lists([*words, "cross", "ring"])


def test_a_detector_needs_no_scope_and_may_be_trusted(first, detector, figures, tmp_path):
    config = {key: value for key, value in read_config(detector.path / "config.py").items() if key != "default_scope"}
    (tmp_path / "finder.py").write_text(config_text(config))
    torch.save(read_checkpoint(detector.path / "model.pth") | dict(made=Fraction(1, 2)), tmp_path / "finder.pth")
    options = dict(detector=tmp_path / "finder.py", detector_weights=tmp_path / "finder.pth")
    image = figures.folder / "images/legs-000.png"
    with pytest.raises(mmikl.InputError, match="--trust-weights"):
        mmikl.predict(first, image, **options)
    assert len(mmikl.predict(first, image, trust_weights=True, **options)["images"]) == 1
