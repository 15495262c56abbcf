"""The student and its methods, inside a real runner."""

from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from mmdet.models.detectors import FasterRCNN
from mmengine.structures import InstanceData

from mmikl import InputError
from mmikl.det.methods import GMPseudo, Pseudo
from mmikl.det.methods.projection import project
from mmikl.methods import Batch

GDA = [dict(type="GMPseudo"), dict(type="Projection")]


def boxes(corners, labels, **more):
    return InstanceData(
        bboxes=torch.tensor(corners, dtype=torch.float).view(-1, 4), labels=torch.tensor(labels).long(), **more
    )


def test_old_rows_and_the_background_are_kept_and_new_rows_are_their_mean(det_runner):
    with det_runner([]) as runner:
        new, old = (net.roi_head.bbox_head for net in (runner.model, runner.model.step.teacher))
    assert torch.equal(new.fc_cls.weight[[0, 1, 4]], old.fc_cls.weight)
    assert torch.equal(new.fc_reg.weight[:8], old.fc_reg.weight)
    assert torch.allclose(new.fc_cls.bias[2:4], old.fc_cls.bias[:2].mean())
    assert torch.allclose(new.fc_reg.weight[12:], (old.fc_reg.weight[:4] + old.fc_reg.weight[4:]) / 2)


def test_the_parts_add_up_to_the_stock_losses(det_runner):
    with det_runner([]) as runner:
        model, batch = runner.model, next(runner.model.step.batches())
        batch.samples[0].gt_instances = boxes([[5, 5, 40, 40], [70, 70, 110, 110]], [0, 3])
        torch.manual_seed(0)
        outputs = model.student_pass(batch)
        ours = model.task_losses(outputs, batch)
        torch.manual_seed(0)
        stock = FasterRCNN.loss(model, batch.inputs.contiguous(memory_format=torch.channels_last), batch.samples)
    parts = [ours[f"loss_roi_{part}"].item() for part in ("old", "new", "background")]
    assert min(parts) > 0
    assert sum(parts) == pytest.approx((stock["loss_cls"] + stock["loss_bbox"]).item(), rel=1e-4)
    for key in ("loss_rpn_cls", "loss_rpn_bbox"):
        assert ours[key].item() == pytest.approx(sum(stock[key]).item(), rel=1e-4)
    assert 0 < outputs.head.rpn_old < ours["loss_rpn_cls"] + ours["loss_rpn_bbox"]


def test_a_latent_box_is_never_a_negative_and_silences_no_positive(det_runner):
    with det_runner([]) as runner:
        assigners = runner.model.rpn_head.assigner, runner.model.roi_head.bbox_assigner
    candidates = InstanceData(priors=torch.tensor([[0.0, 0, 20, 20], [50, 50, 70, 72], [90, 90, 110, 110]]))
    labelled, latent = boxes([[0, 0, 20, 22]], [2]), boxes([[50, 50, 70, 70], [0, 0, 20, 20]], [0, 1])
    for assigner in assigners:
        assert assigner.assign(candidates, labelled).gt_inds.tolist() == [1, 0, 0]
        assert assigner.assign(candidates, labelled, latent).gt_inds.tolist() == [1, -1, 0]
        assert assigner.assign(candidates, labelled[:0], latent).gt_inds.tolist() == [-1, -1, 0]


@pytest.mark.parametrize("latent_in_rpn", ["ignore", "positive"])
def test_scores_sort_detections_into_labels_latent_objects_and_background(det_runner, latent_in_rpn):
    with det_runner([]) as runner:
        batch = next(runner.model.step.batches())
    sample = batch.samples[0]
    sample.gt_instances = boxes([[0, 0, 20, 20]], [2])
    # On the new object; sure; the same again as another class; latent; too weak.
    corners = [[0, 0, 20, 21], [30, 0, 50, 20], [30, 0, 50, 22], [60, 0, 80, 20], [90, 0, 110, 20]]
    found = boxes(corners, [0, 0, 1, 1, 0], scores=torch.tensor([0.99, 0.9, 0.85, 0.6, 0.2]))
    method = GMPseudo(latent_in_rpn=latent_in_rpn)
    method.load_state_dict(dict(low=0.5, high=0.8))
    teacher = SimpleNamespace(head=SimpleNamespace(detections=[found]))
    (result,) = method.targets(Batch(batch.inputs[:1], [sample]), lambda: teacher).samples
    assert (result.gt_instances.labels.tolist(), result.gt_instances.bboxes[1].tolist()) == ([2, 0], corners[1])
    assert result.ignored_instances.bboxes.tolist() == [corners[3]]
    assert ("rpn_instances" in result) == (latent_in_rpn == "positive")
    assert len(sample.gt_instances) == 1


def test_the_mixture_is_fitted_to_the_old_models_scores_away_from_the_new_objects():
    """The means are 0.2 and 0.9, and the shared deviation is 0.05."""
    corners = [[30, 0, 50, 20]] * 4 + [[0, 0, 20, 21]]
    found = boxes(corners, [0] * 5, scores=torch.tensor([0.15, 0.25, 0.85, 0.95, 0.6]))
    batches = [Batch(torch.zeros(1), [SimpleNamespace(gt_instances=boxes([[0, 0, 20, 20]], [2]))])] * 10
    teacher, method = SimpleNamespace(head=SimpleNamespace(detections=[found])), GMPseudo()
    method.prepare(SimpleNamespace(batches=lambda: batches, dataloader=batches, teacher_outputs=lambda _: teacher))
    assert (method.low, method.high) == pytest.approx((0.55, 0.85), abs=1e-3)


@pytest.mark.parametrize("methods", [GDA, [dict(type="ILOD")], [dict(type="MMA")], [dict(type="Pseudo", threshold=1)]])
def test_a_batch_with_no_new_object_or_no_object_at_all_trains(det_runner, methods):
    with det_runner(methods) as runner:
        model = runner.model
        for blank in (False, True):
            batch = next(model.step.batches())
            for sample in batch.samples:
                sample.gt_instances = sample.gt_instances[:0]
            loss = model.parse_losses(model.step.losses(Batch(batch.inputs * (not blank), batch.samples)))[0]
            runner.optim_wrapper.update_params(loss)
            assert loss.isfinite() and all(parameter.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("modules", [[], ["roi_head"]])
def test_the_update_is_the_projection_of_the_accumulated_and_clipped_gradient(det_runner, modules):
    wrapper = dict(_delete_=True, type="OptimWrapper", optimizer=dict(type="SGD", lr=1.0), accumulative_counts=2)
    methods = [dict(type="Pseudo", threshold=0.2), dict(type="Projection", modules=modules)]
    with det_runner(methods, optim_wrapper=wrapper | dict(clip_grad=dict(max_norm=0.5))) as runner:
        model, batches = runner.model, runner.model.step.batches()
        named = dict(model.named_parameters())
        before = deepcopy(named)
        whole, old = ({name: torch.zeros_like(p) for name, p in named.items()} for _ in range(2))
        for batch in (next(batches), next(batches)):
            losses = model.step.losses(batch)
            total = model.parse_losses(losses)[0] - 1.5 * losses["loss_roi_old"]  # so that some tensors conflict
            for sums, loss in ((whole, total / 2), (old, losses["loss_roi_old"])):
                gradients = torch.autograd.grad(loss, list(named.values()), retain_graph=True, materialize_grads=True)
                sums.update({name: sums[name] + gradient for name, gradient in zip(named, gradients, strict=True)})
            runner.optim_wrapper.update_params(total)
    norm = torch.stack([gradient.norm() for gradient in whole.values()]).norm()
    conflicts = [name for name in named if (whole[name] * old[name]).sum() < 0]
    assert norm > 0.5 and {name.startswith("roi_head") for name in conflicts} == {True, False}
    for name, parameter in named.items():
        expected = whole[name] * 0.5 / norm
        if name.startswith(tuple(modules) or ""):
            project([expected], [old[name]], 0.6)
        assert torch.allclose(before[name] - parameter, expected, atol=1e-6), name


def test_a_step_that_the_loss_scaler_skipped_leaves_nothing_behind(det_runner):
    with det_runner([dict(type="Pseudo", threshold=0.2), dict(type="Projection")]) as runner:
        step, batch = runner.model.step, next(runner.model.step.batches())
        kept = []
        step.teacher_outputs(batch)  # building the teacher draws random numbers
        for _ in range(2):  # the optimiser never steps
            torch.manual_seed(0)
            runner.optim_wrapper.backward(runner.model.parse_losses(step.losses(batch))[0])
            kept.append(step.methods[1]._references[runner.model.roi_head.bbox_head.fc_cls.weight])
    assert kept[0].abs().max() > 0 and torch.allclose(*kept)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.backbone.with_cp": True}, "with_cp"),
        ({"optim_wrapper.clip_grad": dict(type="value", clip_value=1)}, "by norm"),
    ],
)
def test_what_would_break_the_projection_is_refused(det_runner, changes, message):
    with pytest.raises(InputError, match=message), det_runner([dict(type="Projection")], **changes):
        pass


def test_an_image_that_boxes_an_old_class_gets_no_more_of_it(det_runner):
    with det_runner([]) as runner:
        batch = next(runner.model.step.batches())
    batch.samples[0].gt_instances = boxes([[0, 0, 100, 100]], [0])
    batch.samples[0].set_metainfo(dict(searched=[True, False, True, True]))  # as the file of those boxes would say
    found = boxes([[0, 0, 100, 65], [100, 100, 120, 120]], [0, 1], scores=torch.tensor([0.9, 0.9]))
    teacher = SimpleNamespace(head=SimpleNamespace(detections=[found]))
    (result,) = Pseudo().targets(Batch(batch.inputs[:1], batch.samples[:1]), lambda: teacher).samples
    assert result.gt_instances.labels.tolist() == [0, 1]


def test_the_teachers_own_threshold_hides_no_old_object(det_runner):
    with det_runner([]) as runner:
        step, batch = runner.model.step, next(runner.model.step.batches())
        step.teacher.roi_head.test_cfg.score_thr = 0.9
        assert 0.05 <= min(found.scores.min() for found in step.teacher_outputs(batch).head.detections) < 0.5


def test_the_configs_own_rule_for_crowds_applies(det_runner):
    with det_runner([], **{"model.train_cfg.rcnn.assigner.ignore_iof_thr": 0.5}) as runner:
        assigner = runner.model.roi_head.bbox_assigner
    candidates = InstanceData(priors=torch.tensor([[10.0, 10, 20, 20], [110, 110, 120, 120]]))
    labelled, crowd = boxes([[200, 200, 210, 210]], [2]), boxes([[0, 0, 100, 100]], [2])
    assert assigner.assign(candidates, labelled, crowd).gt_inds.tolist() == [-1, 0]
