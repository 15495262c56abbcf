"""The default method for boxes, and images that have no labels."""

import shutil

import pytest
import torch
from torchvision.ops import box_iou

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.det.passes import box_head_outputs
from mmikl.methods import Batch

QUICK = dict(epochs=1, batch_size=2, hold_out=0, device="cpu", precision="float32")


def test_a_noted_box_follows_the_flip_and_the_scale_and_the_teacher_rests(det_runner):
    with det_runner([dict(type="Recall")], **{"train_dataloader.dataset.pipeline.2.scale": (160, 160)}) as runner:
        step = runner.model.step
        (recall,), overlaps, flips = step.methods, [], set()
        for batch in (*step.batches(), *step.batches()):
            live = step.teacher_outputs(batch).head.detections
            for sample, noted, seen in zip(batch.samples, recall.detections(batch, None), live, strict=True):
                if len(sure := noted[noted.scores > 0.6]) and len(seen):
                    overlaps += box_iou(sure.bboxes, seen.bboxes).amax(1).tolist()
                    flips.add(sample.flip)
        assert flips == {False, True} and len(overlaps) > 5
        assert torch.tensor(overlaps).quantile(0.2) > 0.6
        step.teacher = None
        assert step.losses(batch)["loss_recall"].isfinite()


def test_the_old_objects_that_nobody_boxed_become_labels(det_runner):
    with det_runner([dict(type="Recall", threshold=0.5)]) as runner:
        step, counts = runner.model.step, torch.zeros(2, 2)
        for batch in step.batches():
            for row, each in zip(counts, (batch, step.methods[0].targets(batch, None)), strict=True):
                labels = torch.cat([sample.gt_instances.labels for sample in each.samples])
                row += torch.stack([(labels < 2).sum(), (labels >= 2).sum()])
    (old, new), (old_after, new_after) = counts.tolist()
    # The eight images have 32 shapes, so those that the file leaves out are the old ones.
    assert old == 0 and new_after == new and (32 - new) / 2 < old_after <= 32 - new + 2


def test_the_noted_logits_are_the_same_from_either_side(det_runner):
    with det_runner([dict(type="Recall")], **{"train_dataloader.dataset.pipeline.3.prob": 0.0}) as runner:
        step, batch = runner.model.step, next(runner.model.step.batches())
        note, sides = step.methods[0]._notes[batch.samples[0].img_id], []
        for image, boxes in ((batch.inputs[:1], note.proposals), (batch.inputs[:1].flip(3), mirror(note.proposals))):
            sides.append(box_head_outputs(step.teacher, step.teacher.extract_feat(image), [boxes])[0])
        assert not torch.allclose(*sides, atol=0.1)
        assert torch.allclose(note.logits[:, 0].float(), sum(sides) / 2, atol=0.02)


def mirror(boxes):
    return torch.stack([128 - boxes[:, 2], boxes[:, 1], 128 - boxes[:, 0], boxes[:, 3]], 1)


def test_the_logits_term_starts_at_nothing_and_sees_a_shift_of_one_class(det_runner):
    """A shift of 3 in one of three logits leaves errors of 2, -1 and -1 once their mean is taken out."""
    keys = ("img_id", "img_shape", "homography_matrix")
    unflipped = {"train_dataloader.dataset.pipeline.3.prob": 0.0, "train_dataloader.dataset.pipeline.4.meta_keys": keys}
    with det_runner([dict(type="Recall", weight=0.5)], **unflipped) as runner:
        step = runner.model.step
        batch = next(step.batches())
        assert step.losses(batch)["loss_recall"].item() < 1e-4
        step.model.roi_head.bbox_head.fc_cls.bias.data[0] += 3
        assert step.losses(batch)["loss_recall"].item() == pytest.approx(0.5 * 2, abs=0.01)
        step.refined = step.labels.old[:1]
        assert step.losses(batch)["loss_recall"].item() < 1e-4


def test_each_pass_is_whole_and_in_another_order_even_after_one_that_was_cut_short(det_runner):
    with det_runner([]) as runner:
        step = runner.model.step
        next(step.batches())
        one, other = ([sample.img_id for batch in step.batches() for sample in batch.samples] for _ in range(2))
        assert sorted(one) == sorted(other) == list(range(8)) and one != other


def test_a_pipeline_that_does_not_say_where_it_put_the_image_is_refused(det_runner):
    keys = ("img_id", "img_shape", "ori_shape", "scale_factor")
    changes = {"train_dataloader.dataset.pipeline.4.meta_keys": keys}
    with pytest.raises(mmikl.InputError, match="homography_matrix"), det_runner([dict(type="Recall")], **changes):
        pass


@pytest.mark.parametrize("method", ["keep", "gda"])
def test_a_resumed_run_ends_the_same_and_the_model_keeps_no_notes(detector, shapes, tmp_path, monkeypatch, method):
    def interrupt(self, runner, *args, **kwargs):
        if runner.epoch == 1:
            raise KeyboardInterrupt

    options = QUICK | dict(epochs=2, method=method)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mmikl.step.hooks.FiniteLossHook.after_train_iter", interrupt)
        mmikl.add(detector, shapes.new, tmp_path / "broken", **options)
    models = mmikl.resume(tmp_path / "broken"), mmikl.add(detector, shapes.new, tmp_path / "whole", **options)
    resumed, whole = (read_checkpoint(model.path / "model.pth")["state_dict"] for model in models)
    assert all(torch.equal(tensor, resumed[key]) for key, tensor in whole.items())
    assert (tmp_path / "whole/method_state.pth").exists() == (method == "gda")


def test_two_processes_share_their_notes(two_processes, detector, shapes):
    step = dict(model=str(detector.path), labels=str(shapes.new)) | QUICK | dict(epochs=2)
    assert two_processes(step, ["FreezeEarly", "Recall"]).stderr.count("method is FreezeEarly+Recall") == 1


def test_an_unlabelled_image_has_only_old_objects_for_the_rpn(det_runner):
    with det_runner([]) as runner:
        model, batch = runner.model, next(runner.model.step.batches())
        samples = [
            sample.new(metainfo=sample.metainfo | dict(searched=sample.searched & False)) for sample in batch.samples
        ]
        for sample in samples:
            sample.gt_instances = sample.gt_instances[:0]
        assert model.student_pass(Batch(batch.inputs, samples)).head.rpn_class_loss == 0
        samples[0].gt_instances = batch.samples[0].gt_instances.clone()
        samples[0].gt_instances.labels *= 0
        head = model.student_pass(Batch(batch.inputs, samples)).head
        assert head.rpn_old.item() == pytest.approx((head.rpn_class_loss + head.rpn_box_loss).item()) != 0


@pytest.fixture
def photos(shapes, tmp_path):
    (tmp_path / "photos").mkdir()
    for path in sorted(shapes.folder.glob("images/old-*"))[:30]:
        shutil.copy(path, tmp_path / "photos")
    return tmp_path / "photos"


def test_unlabelled_images_join_the_training_and_are_marked(command, detector, shapes, photos, tmp_path):
    from mmikl.core.config_text import read_config
    from mmikl.det import BoxDataset

    words = ["--unlabelled", photos, "--out", tmp_path / "new", "--epochs", 1, "--hold-out", 0]
    result = command("add", detector.path, shapes.new, *words)
    assert result.status == 0
    assert "Taking 15 of the 30 unlabelled images" in result.err and "15 of the training images are unl" in result.err
    config = read_config(tmp_path / "new.work/step.py")["train_dataloader"]["dataset"]
    dataset = BoxDataset(**{key: value for key, value in config.items() if key not in ("type", "pipeline")})
    marked = [
        (not each["searched"].any(), "photos" in each["img_path"]) for each in map(dataset.get_data_info, range(23))
    ]
    assert marked == [(False, False)] * 8 + [(True, True)] * 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(method="finetune"), "for background"),
        (dict(method="ewc"), "for background"),
        (dict(rounds=2), "are for keypoints"),
        (dict(labeller="dino"), "are for keypoints"),
    ],
)
def test_what_cannot_use_unlabelled_images_is_refused(detector, shapes, photos, tmp_path, options, message):
    with pytest.raises(mmikl.InputError, match=message):
        mmikl.add(detector, shapes.new, tmp_path / "new", unlabelled=photos, **options)
