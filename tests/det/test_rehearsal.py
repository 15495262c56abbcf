"""A detector whose new images show none of its old classes: rehearsal, and lock."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.det.rehearsal import dreams
from mmikl.det.rehearsal.absence import absent_classes
from mmikl.det.rehearsal.imitation import absent_class_imitation
from mmikl.det.rehearsal.statistics import stored_moments
from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes
from mmikl.formats.coco import to_coco
from mmikl.formats.reading import read_labels

QUICK = dict(epochs=1, batch_size=2, hold_out=0, device="cpu", precision="float32")


@pytest.fixture(scope="module")
def absent(tmp_path_factory):
    """New shapes in images from which the old ones have been wiped."""
    path = write_shapes(tmp_path_factory.mktemp("absent") / "new.json", 24, NEW_SHAPES, seed=4)
    labels = read_labels(path)
    for image in labels.images:
        pixels, wiped = cv2.imread(str(path.parent / image.name)), np.full((128, 128, 3), 225, np.uint8)
        for left, top, right, bottom in (map(int, each.box.corners) for each in image.instances):
            wiped[top:bottom, left:right] = pixels[top:bottom, left:right]
        cv2.imwrite(str(path.parent / image.name), wiped)
    path.write_text(json.dumps(to_coco(replace(labels, images=tuple(i for i in labels.images if i.instances)))))
    return path


@pytest.fixture
def photos(shapes, tmp_path):
    (tmp_path / "photos").mkdir()
    for path in sorted(shapes.folder.glob("images/old-*"))[:20]:
        shutil.copy(path, tmp_path / "photos")
    return tmp_path / "photos"


def test_rehearsal_alone_keeps_the_classes_that_fine_tuning_loses(detector, absent, shapes, photos, tmp_path):
    def old_score(name, **options):
        model = mmikl.add(detector, absent, tmp_path / name, **QUICK | dict(epochs=4, lr=2e-3), **options)
        return mmikl.evaluate(model, shapes.test).scores.mean(OLD_SHAPES)

    before = mmikl.evaluate(detector, shapes.test).scores.mean(OLD_SHAPES)
    assert old_score("plain", method="finetune") < before / 2
    assert old_score("rehearsed", method=[dict(type="Rehearse")], unlabelled=photos) > before - 10


def test_the_old_model_finds_in_a_dream_what_it_was_asked_for(det_runner):
    with det_runner([]) as runner:
        step, counts = runner.model.step, []
        for wanted in range(2):
            dream = dreams.Dream([wanted], stored_moments(step.teacher), 0, 64, 25)
            batch = dreams.prepared(step.model, dreams.make(step.model, step.teacher, dream, str).float())
            found = step.teacher_outputs(batch).head.detections
            counts.append(torch.cat([each.labels[each.scores > 0.5] for each in found]).bincount(minlength=2).tolist())
    assert counts[0][0] > 6 + counts[0][1] and counts[1][1] > 6 + counts[1][0]


def test_nothing_is_absent_from_images_that_show_the_old_classes_and_a_new_one_may_not_take_their_place(det_runner):
    with det_runner([]) as runner:
        step, batch = runner.model.step, next(runner.model.step.batches())
        assert absent_classes(step)[0] == []
        features, teacher, losses = step.model.features(step.model, batch), step.teacher_outputs(batch), []
        for shift in (-50, 60):
            step.model.roi_head.bbox_head.fc_cls.bias.data[2] += shift
            step.model.roi_head.bbox_head.fc_cls.bias.data[3] = -50
            losses.append(absent_class_imitation(step, features, teacher.head, [0, 1]).item())
    assert losses[0] < 1e-4 and losses[1] > 0.1


def test_dreams_are_cached_survive_a_resume_and_stay_out_of_the_model(detector, absent, tmp_path, monkeypatch, capsys):
    def interrupt(self, runner, *args, **kwargs):
        if runner.epoch == 1:
            raise KeyboardInterrupt

    monkeypatch.setenv("MMIKL_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mmikl.step.hooks.FiniteLossHook.after_train_iter", interrupt)
        mmikl.add(detector, absent, tmp_path / "broken", **QUICK | dict(epochs=2))
    assert "hardly show 'disc', 'triangle'" in capsys.readouterr().err
    monkeypatch.setattr("mmikl.det.rehearsal.supply.make", None)
    models = (
        mmikl.resume(tmp_path / "broken"),
        mmikl.add(detector, absent, tmp_path / "whole", **QUICK | dict(epochs=2)),
    )
    assert "come from the cache" in capsys.readouterr().err
    resumed, whole = (read_checkpoint(model.path / "model.pth")["state_dict"] for model in models)
    assert all(torch.equal(tensor, resumed[key]) for key, tensor in whole.items())
    assert read_checkpoint(tmp_path / "whole/method_state.pth") == {"Rehearse": {"looks": {"cross": []}}}
    assert not list((tmp_path / "whole.work").glob("*.pth"))


def test_two_processes_share_their_dreams(two_processes, detector, absent):
    step = dict(model=str(detector.path), labels=str(absent)) | QUICK
    assert two_processes(step, ["FreezeEarly", "Recall", "Rehearse"]).stderr.count("hardly show") == 1


def test_lock_leaves_every_old_box_over_two_steps_and_learns(detector, absent, shapes, command, tmp_path):
    def boxes(model, classes):
        found = mmikl.predict(model, shapes.folder / "images/test-000.png", device="cpu")["annotations"]
        return [(a["category_id"], a["bbox"], a["score"]) for a in found if a["category_id"] <= classes]

    one = mmikl.add(
        detector, absent, tmp_path / "one", method="lock", ignore=["ring"], **QUICK | dict(epochs=4, lr=2e-3)
    )
    two = mmikl.add(one, absent, tmp_path / "two", ignore=["cross"], **QUICK)
    assert boxes(two, 2) == boxes(detector, 2) != [] and boxes(two, 3) == boxes(one, 3)
    scores = mmikl.evaluate(two, shapes.test, against=detector)
    # The branch has seen no real disc or triangle. How many it takes for crosses moves its AP50 from 36 to 73 by seed.
    assert scores.scores.values["cross"]["recall"] >= 60 and scores.scores.main["cross"] > 20
    assert scores.scores.mean(OLD_SHAPES) == scores.earlier.mean(OLD_SHAPES)
    assert json.loads((two.path / "mmikl.json").read_text())["format"] == 2
    exec(two.snippet, found := {})
    assert found["result"]["labels"]
    refused = command("add", one.path, absent, "--ignore", "ring", "--refine", "cross", "--out", tmp_path / "no")
    assert refused.status == 2 and "cannot refine 'cross'" in refused.err
    assert "Pass the folder" in command("info", two.path / "config.py", "--weights", two.path / "model.pth").err


@pytest.mark.parametrize(("lacking", "dreaming"), [([0], False), ([0, 1], True)])
def test_two_stages_dream_only_if_most_classes_are_absent(det_runner, monkeypatch, lacking, dreaming):
    monkeypatch.setattr("mmikl.det.methods.rehearse.absent_classes", lambda _: (lacking, [torch.Size([2, 3, 64, 64])]))
    with det_runner([dict(type="Rehearse")]) as runner:
        step = runner.model.step
        assert ({"loss_rehearse", "loss_absent"} <= step.losses(next(step.batches())).keys()) is dreaming


@pytest.mark.parametrize(("parts", "term"), [(["Rehearse"], "loss_absent"), (["Lock", "Rehearse"], "loss_rehearse")])
def test_a_step_pays_for_taking_every_region_for_a_new_class(parts, term, det_runner, monkeypatch):
    """On its own images that pushes the absent classes down. In a locked branch's dreams it is a false alarm."""
    monkeypatch.setattr("mmikl.det.methods.rehearse.absent_classes", lambda _: ([0, 1], [torch.Size([2, 3, 64, 64])]))
    with det_runner([dict(type=name) for name in parts]) as runner:
        step, losses = runner.model.step, []
        batch, biases = next(step.batches()), step.model.roi_head.bbox_head.fc_cls.bias.data
        for cross in (-50, 50):
            biases[2:4] = torch.tensor([cross, -50])
            losses.append(step.losses(batch)[term].item())
    assert losses[0] < 1e-3 and losses[1] > 1
