"""Steps on several partly labelled files."""

import json
import math
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmdet.structures.bbox import bbox_project
from mmengine.config import Config
from torch.utils.data import DataLoader
from torchvision.ops import box_iou

import mmikl
from mmikl.core.model_dir import work_dir
from mmikl.det.shapes import OLD_SHAPES, write_shapes
from mmikl.formats.reading import read_labels
from mmikl.labelling.filling import score_for_precision, score_for_recall
from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures
from mmikl.pose.methods.fill import FillKeypoints, belonging
from mmikl.step.train import running

QUICK = dict(device="cpu", precision="float32", hold_out=0)
TRIALS = list(zip((0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1), (1, 1, 1, 1, 1, 0, 1, 0, 0), strict=True))


def test_the_scores_at_which_the_student_is_trusted():
    assert score_for_precision(TRIALS, 0.9) == 0.5  # 5 of 5, where 0.3 gives 6 of 7
    assert score_for_precision(TRIALS, 0.85) == 0.3
    assert score_for_precision(TRIALS[1:], 0.9) == math.inf  # four hits prove nothing
    assert score_for_recall(TRIALS, total=8, recall=0.7) == 0.3
    assert score_for_recall(TRIALS, total=9, recall=0.7) is None


def test_check_counts_each_label_in_each_file(command, shapes):
    result = command("check", shapes.new, shapes.test, "--arch", "tiny")
    rows = {words[0]: words[1:] for words in map(str.split, result.out.splitlines()) if words}
    counts = [
        [each["category_id"] for each in json.loads(f.read_text())["annotations"]] for f in (shapes.new, shapes.test)
    ]
    new, test = counts[0].count(1), counts[1].count(3)
    assert result.status == 0 and rows["cross"] == [str(new), str(test), str(new + test), "new"]
    assert rows["disc"][:2] == ["-", str(counts[1].count(1))]
    assert "Some images were not searched for 'disc', 'triangle'" in result.out


@pytest.mark.parametrize("part", ["FillBoxes", "FillKeypoints"])
def test_method_options_reach_the_part_that_fills_the_gaps(part, command, figures, shapes, tmp_path):
    files = (shapes.new, shapes.test) if part == "FillBoxes" else (figures.legs, figures.test)
    words = "--arch", "tiny", "--epochs", 1, "--method-options", f"{part}.precision=0.95", f"{part}.moments=[]"
    result = command("train", *files, "--out", tmp_path / "new", *words)
    assert result.status == 0 and "no effect" not in result.err and "student marks" not in result.err
    (method,) = mmikl.info(tmp_path / "new")["history"][0]["settings"]["methods"]
    assert method == dict(type=f"mmikl.{part}", precision=0.95, moments=[])


def test_the_student_may_fill_the_gaps_at_one_moment():
    assert FillKeypoints(moments=0.5).moments == (0.5,)


def test_check_names_the_left_and_right_pairs_once(command, first, figures):
    for more in ((), ("--no-flip",)):
        assert command("check", first.path, figures.legs, *more).out.count("left_knee:right_knee") == 1


def test_keypoints_and_boxes_together_train_nothing(command, figures, shapes, tmp_path):
    result = command("train", figures.legs, shapes.new, "--out", tmp_path / "new")
    assert result.status == 2 and "has keypoints and" in result.err and not list(tmp_path.iterdir())


class FilledSamples(list):
    filled = ()

    def __getitem__(self, index):
        return index in self.filled


def test_persistent_workers_get_the_points_that_the_student_has_marked():
    loader = DataLoader(
        FilledSamples([0, 1]), None, num_workers=1, persistent_workers=True, multiprocessing_context="fork"
    )
    method, step = FillKeypoints(), SimpleNamespace(dataloader=loader)
    method.before_epoch(step, 0, 10)
    assert list(loader) == [False, False]
    method.load_state_dict(dict(instances=[1], points=torch.ones(1, 2, 3)))
    method.before_epoch(step, 1, 10)
    assert list(loader) == [False, True]


def test_a_keypoint_is_filled_in_only_on_subjects_that_have_it():
    marked = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]], bool)
    assert belonging(np.array(["cat", "bird", "cat"]), marked).tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 1]]


def test_a_copy_of_a_labelled_image_is_not_unlabelled(root, shapes, tmp_path):
    for name in ("new-000.png", "new-001.png", "old-000.png"):
        shutil.copy(shapes.folder / "images" / name, tmp_path / f"copy of {name}")
    found = mmikl.check(shapes.new, root / "tests/promises/format-1/det", unlabelled=tmp_path, refine_all=True)
    assert "1 of the training images is unlabelled, and only keeps the old classes." in found.notes


def test_eval_counts_the_false_alarms_in_a_file_of_negatives(detector, shapes, tmp_path):
    empty = write_shapes(tmp_path / "empty.json", 4, (), seed=9, shown=("disc",))  # each disc found is a false alarm
    alone, both = (mmikl.evaluate(detector, files).scores for files in (shapes.test, [shapes.test, empty]))
    assert both.counts == alone.counts and both.values["disc"]["boxes"] >= alone.values["disc"]["boxes"] + 12
    with pytest.raises(mmikl.InputError):
        mmikl.evaluate(detector, empty)


def test_an_old_file_does_not_shorten_the_training_of_the_new_labels(first, figures, tmp_path):
    def epochs(*files):
        notes = mmikl.check(list(files), first, refine_all=True, lr=1e-3, **QUICK).notes
        return int(re.search(r"(\d+) epochs", " ".join(notes))[1])

    legs = write_figures(tmp_path / "legs.json", 48, LEGS, seed=1)
    assert epochs(legs) == epochs(figures.upper, legs) == round(260 / math.sqrt(48))
    assert epochs(figures.upper, figures.legs) == round(2 * 260 / math.sqrt(96 + 12))


@pytest.mark.parametrize(("count", "factor"), [(96, 2), (64, 2.5), (12, 4)])
def test_a_new_keypoint_weighs_more_the_fewer_images_were_searched_for_it(count, factor, first, figures, tmp_path):
    legs = write_figures(tmp_path / "legs.json", count, LEGS, seed=1)
    model = mmikl.add(first, [figures.upper, legs], tmp_path / "new", refine_all=True, epochs=1, **QUICK)
    *_, weighing, _ = Config.fromfile(work_dir(model.path) / "step.py").train_dataloader.dataset.pipeline
    assert weighing.factors == [1] * len(UPPER_BODY) + [factor] * len(LEGS)  # beside 96 images of the upper body


def test_a_pair_that_two_files_label_shares_one_weight_under_flips(tmp_path):
    left, right = (
        write_figures(tmp_path / f"{name}.json", count, (name,), seed=count)
        for name, count in (("left_knee", 4), ("right_knee", 12))
    )

    def factors(flip):
        options = QUICK | dict(arch="tiny", input_size=64, epochs=1, flip=flip)
        model = mmikl.train([left, right], tmp_path / str(flip), **options)
        return Config.fromfile(work_dir(model.path) / "step.py").train_dataloader.dataset.pipeline[-2].factors

    assert (factors(True), factors(False)) == ([2, 2], [4, 1.33])


@pytest.mark.parametrize(("task", "count", "epochs"), [("pose", 350, 14), ("det", 200, 8)])
def test_even_the_shortest_schedule_grows_when_each_label_is_in_half_the_images(task, count, epochs, tmp_path):
    write, groups = (write_figures, (UPPER_BODY, LEGS)) if task == "pose" else (write_shapes, (["disc"], ["cross"]))
    files = [write(tmp_path / f"{index}.json", count, names, seed=index) for index, names in enumerate(groups)]
    assert f"{epochs} epochs" in " ".join(mmikl.check(files, arch="tiny", **QUICK).notes)  # 10 or 6, times √2


@pytest.mark.parametrize(
    ("names", "count", "share"), [(OLD_SHAPES, 40, 0.33), (OLD_SHAPES, 20, 0.55), (["disc"], 60, 0.55)]
)
def test_more_of_a_detector_trains_if_its_old_data_is_at_hand(names, count, share, detector, shapes, tmp_path):
    old = write_shapes(tmp_path / "old.json", count, names, seed=0)  # the detector learned from 120 images
    model = mmikl.add(detector, [old, shapes.new], tmp_path / "new", refine_all=True, epochs=1, **QUICK)
    assert dict(type="mmikl.FreezeEarly", share=share) in model.manifest.history[-1].settings["methods"]


@pytest.mark.parametrize(
    ("remembers", "share", "doubted"), [(True, 0.1, False), (False, 0.1, True), (True, 0.3, True), (False, None, False)]
)
def test_a_drop_is_called_forgetting_only_on_images_that_did_not_train_the_old_model(
    remembers, share, doubted, first, figures, tmp_path
):
    """The old model held out a tenth of these images, which is too few to stand for three tenths."""
    forgotten = shutil.ignore_patterns(*[] if remembers else ["trained_images.txt"])
    old = shutil.copytree(first.path, tmp_path / "old", ignore=forgotten)
    options = QUICK | dict(method="finetune", refine_all=True, epochs=1, lr=0.5)  # which ruins the model
    options |= dict(hold_out=share) if share else dict(val=figures.test)
    verdict = mmikl.add(old, figures.upper, tmp_path / "new", **options).verdict
    assert (verdict.tone, verdict.command.split()[1]) == (("unsure", "eval") if doubted else ("bad", "add"))
    assert ("old model's own label file" in verdict.lines["Got worse"]) == doubted


def test_the_old_file_is_scored_on_the_old_models_own_hold_out_through_edits_and_steps(first, figures, tmp_path):
    def held(model):
        return {image.path.name for image in read_labels(work_dir(model.path) / "val.json").images}

    options = QUICK | dict(epochs=1, hold_out=0.1, seed=5)
    mmikl.edit(first, tmp_path / "edited", rename={"head": "skull"})
    legs = mmikl.add(tmp_path / "edited", figures.legs, tmp_path / "legs", **options)
    both = mmikl.add(legs, figures.upper, tmp_path / "both", refine_all=True, ignore=["head"], **options)
    assert len(held(first)) == 9 and held(both) == held(first)
    lines = (both.path / "trained_images.txt").read_text().split()
    assert Counter(line.startswith("-") for line in lines) == {False: 87 + 11, True: 9 + 1}


def test_a_drop_on_validation_images_that_trained_the_old_model_is_doubted(first, figures, tmp_path, capsys):
    options = QUICK | dict(method="finetune", epochs=3, lr=0.05, val=figures.upper)  # which ruins the model
    model = mmikl.add(first, figures.legs, tmp_path / "new", **options)
    assert "the old model was trained on 87 of the images" in capsys.readouterr().err
    for verdict in (model.verdict, mmikl.evaluate(model, figures.upper, against=first).verdict):
        assert "its scores on them are too good" in verdict.lines["Got worse"]
    assert "too good" not in mmikl.evaluate(model, figures.test, against=first).verdict.lines["Got worse"]


def test_eval_says_which_images_trained_a_model(command, first, grown, figures):
    said = command("eval", grown.path, figures.upper, figures.legs, "--against", first.path).err
    assert "grown was trained on 99 of the images" in said and "first was trained on 87 of the images" in said
    assert "trained on" not in command("eval", grown.path, figures.test).err


def marks_of(model, mark):
    """What ``mark(method, step)`` makes of the step's filling, with the weights that the step ended on."""
    config = Config.fromfile(work_dir(model.path) / "step.py")
    with running(config, torch.device("cpu")) as runner:
        runner.model.load_state_dict(torch.load(model.path / "model.pth")["state_dict"])
        step = runner.model.step
        step.dataloader, method = runner.train_dataloader, step.methods[0]
        method.before_epoch(step, 4, 10)
        resumed = type(method)()
        resumed.load_state_dict(method.state_dict())
        resumed.before_epoch(step, 5, 10)
        return mark(resumed, step)


@pytest.mark.slow
def test_the_student_boxes_a_new_class_on_the_old_images(detector, shapes, tmp_path):
    old, new = (
        write_shapes(tmp_path / "0.json", 16, OLD_SHAPES, 0),
        write_shapes(tmp_path / "1.json", 32, ("cross",), 1),
    )
    options = QUICK | dict(refine_all=True, epochs=5, batch_size=2, lr=1e-3)
    site = mmikl.add(detector, [old, new], tmp_path / "site", **options)
    assert min(mmikl.evaluate(site, shapes.test).scores.main.values()) > 80

    def relabelled(method, step):
        samples = [each for batch in step.batches() for each in method.targets(batch, None).samples]
        return {each.img_id: each for each in samples if each.img_id < 16}

    filled = marks_of(site, relabelled)
    truth = read_labels(write_shapes(old, 16, ("cross",), 0)).images
    right, kept = [], []
    for key, sample in filled.items():
        crosses = torch.tensor([each.box.corners for each in truth[key].instances]).reshape(-1, 4).float()
        crosses = bbox_project(crosses, sample.homography_matrix)
        sure = sample.gt_instances.bboxes[sample.gt_instances.labels == 2]
        right += (box_iou(sure, crosses) > 0.5).any(1).tolist()
        kept += (box_iou(crosses, torch.cat([sure, sample.ignored_instances.bboxes])) > 0.5).any(1).tolist()
    assert all(sample.searched.all() for sample in filled.values())
    assert len(right) > len(kept) / 3 and np.mean(right) > 0.8
    assert np.mean(kept) > 0.7  # the others are trained as background


@pytest.mark.slow
def test_the_student_marks_new_keypoints_on_the_old_images(first, figures, tmp_path):
    legs = write_figures(tmp_path / "legs.json", 64, LEGS, seed=1)
    upper = write_figures(tmp_path / "upper.json", 16, UPPER_BODY, seed=0)
    options = QUICK | dict(refine_all=True, epochs=8, batch_size=8, lr=5e-3)
    model = mmikl.add(first, [upper, legs], tmp_path / "new", **options)
    scores = mmikl.evaluate(model, figures.test).scores
    assert scores.mean(UPPER_BODY) >= mmikl.evaluate(first, figures.test).scores.mean() - 5 and scores.mean(LEGS) > 80

    infos = marks_of(model, lambda _, step: [step.dataloader.dataset.get_data_info(index) for index in range(16)])
    truth = json.loads(write_figures(upper, 16, UPPER_BODY + LEGS, seed=0).read_text())["annotations"]
    true = np.array([each["keypoints"] for each in truth]).reshape(16, -1, 3)[..., :2]
    marked, placed = (np.concatenate([info[key] for info in infos]) for key in ("keypoints_visible", "keypoints"))
    weights = np.stack([info["label_weights"] for info in infos])[:, len(UPPER_BODY) :]
    assert np.allclose(weights[marked[:, len(UPPER_BODY) :] > 0], 0.2)
    errors, new = np.linalg.norm(placed - true, axis=2), np.arange(true.shape[1]) >= len(UPPER_BODY)
    assert errors[:, ~new].max() < 1e-3 and marked[:, new].sum() >= 8
    assert np.median(errors[:, new][marked[:, new] > 0]) < 0.05 * 192  # what counts as right; a heatmap cell is 12
