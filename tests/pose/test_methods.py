"""The student, the teacher and each method, inside a real runner."""

import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy
from torch import nn

from mmikl.core.checkpoint import read_checkpoint
from mmikl.methods import Context
from mmikl.pose.losses import squared_error
from mmikl.pose.methods.association_net import peaks

OLD = 7


def test_old_outputs_are_unchanged_after_the_head_grows(started):
    with started(methods=[]) as step, torch.no_grad():
        batch = next(step.batches())
        heatmaps = step.model.eval().student_pass(batch).head
        assert heatmaps.shape[1] == OLD + 4
        # Training is channels-last, where the order of a convolution's sums depends on its width.
        assert torch.allclose(heatmaps[:, :OLD], step.teacher_outputs(batch).head, atol=1e-6)
        grown, old = (nn.Module.to(net, memory_format=torch.contiguous_format) for net in (step.model, step.teacher))
        assert torch.equal(grown(batch.inputs, None)[:, :OLD], old(batch.inputs, None))


def test_the_teacher_is_frozen_and_no_part_of_the_student(started, first):
    with started() as step:
        step.model.train()
        before = {key: tensor.clone() for key, tensor in step.teacher.state_dict().items()}
        step.model.parse_losses(step.losses(next(step.batches())))[0].backward()
        assert not any(module.training for module in step.teacher.modules())
        assert all(torch.equal(tensor, before[key]) for key, tensor in step.teacher.state_dict().items())
        assert all(parameter.grad is None for parameter in step.teacher.parameters())
        assert step.model.state_dict().keys() == read_checkpoint(first.path / "model.pth")["state_dict"].keys()


@pytest.mark.parametrize(("methods", "passes"), [([], 0), ([dict(type="KSD"), dict(type="KANet")], 1)])
def test_the_teacher_runs_once_per_iteration_and_only_when_asked(started, methods, passes):
    with started(methods=methods) as step:
        calls = []
        step.teacher.backbone.register_forward_hook(lambda *_: calls.append(1))
        step.losses(next(step.batches()))
        assert len(calls) == passes


def test_the_task_loss_leaves_the_old_rows_alone(started):
    with started(methods=[]) as step:
        step.task_loss(step.model, next(step.batches())).backward()
        per_row = step.model.head.final_layer.weight.grad.abs().sum((1, 2, 3))
        assert (per_row > 0).tolist() == [False] * OLD + [True] * 4


@pytest.mark.parametrize(
    ("options", "alpha", "axes"), [({}, 100, (2, 3)), (dict(alpha=7, softmax="width"), 7, (3,))], ids=["paper", "own"]
)
def test_ksd_is_alpha_times_the_divergence_along_rows_and_columns_of_the_old_maps(started, options, alpha, axes):
    with started(methods=[dict(type="KSD", map_side=None, **options)]) as step, torch.no_grad():
        batch = next(step.batches())
        student, teacher = step.model.student_pass(batch), step.teacher_outputs(batch)
        student.head = torch.randn_like(student.head)
        loss = step.methods[0].losses(Context(step, batch, student, lambda: teacher, {}))["loss_ksd"]
    theirs, ours = teacher.head.numpy(), student.head[:, :OLD].numpy()
    sums = [entropy(softmax(theirs, axis), softmax(ours, axis), axis=axis).sum() for axis in axes]
    cells = 4 * 16 * 16  # like the squared error, it is a mean over the batch and the map
    assert loss.item() == pytest.approx(alpha * sum(sums) / len(axes) / cells, rel=1e-4)


def test_stage_one_learns_to_place_its_keypoint(started):
    kanet = dict(type="KANet", association=[("left_knee", "right_knee", "pelvis")], share=0.5)
    with started(methods=[kanet], epochs=40) as step, torch.no_grad():
        (method,), batch = step.methods, next(step.batches())
        features, sources, target, usable = method._inputs(step, batch, step.teacher_outputs(batch), method.triples[0])
        taught = method.nets[0](features, sources)
        assert usable.all()
        assert squared_error(taught, target).mean() < 0.3 * target.square().sum((2, 3)).mean()
        assert (peaks(taught)[0] - peaks(target)[0]).abs().max() <= 2


def test_the_old_models_predictions_associate_the_knees_with_the_pelvis(grown):
    ((target, *sources),) = read_checkpoint(grown.path / "method_state.pth")["KANet"]["triples"]
    names = grown.manifest.labels.names
    assert (names[target], {names[index] for index in sources}) == ("pelvis", {"left_knee", "right_knee"})


def test_ka_net_teaches_one_keypoint_and_skips_a_sample_that_lacks_a_source(started):
    with started(methods=[dict(type="KANet", association=[("left_knee", "right_knee", "pelvis")])]) as step:
        batch = next(step.batches())
        batch.samples[0].gt_instance_labels.keypoint_weights[0, step.labels.names.index("left_knee")] = 0
        student = step.model.student_pass(batch)
        loss = step.methods[0].losses(Context(step, batch, student, lambda: step.teacher_outputs(batch), {}))["loss_ka"]
        touched = torch.autograd.grad(loss, student.head)[0].abs().sum((2, 3)).nonzero().tolist()
        assert touched == [[sample, step.labels.names.index("pelvis")] for sample in (1, 2, 3)]


def test_ka_nets_loss_draws_the_student_to_its_own_map_and_not_to_the_teachers(started):
    with started(methods=[dict(type="KANet", association=[("left_knee", "right_knee", "pelvis")])]) as step:
        (method,), batch = step.methods, next(step.batches())
        student, teacher, target = step.model.student_pass(batch), step.teacher_outputs(batch), method.triples[0].target
        taught = 3 * torch.rand_like(teacher.head[:, :1])
        method.nets[0].register_forward_hook(lambda *_: taught)
        student.head, losses = student.head.detach(), []
        for heatmaps in (taught, teacher.head[:, [target]]):
            student.head[:, [target]] = heatmaps
            losses.append(method.losses(Context(step, batch, student, lambda: teacher, {}))["loss_ka"].item())
    assert abs(losses[0]) < 1e-5 and losses[1] > 0.1


def test_ka_net_that_cannot_reach_its_keypoint_says_so_and_teaches_nothing(started, monkeypatch, capsys):
    monkeypatch.setattr("mmikl.pose.methods.association_net.REACH", 2)
    with started(methods=[dict(type="KANet", association=[("left_foot", "right_foot", "head")])]) as step:
        assert step.losses(next(step.batches()))["loss_ka"] == 0
    assert "head is never within reach" in capsys.readouterr().err


@pytest.mark.parametrize(("relevel", "drift"), [(True, 0), (False, -0.3)])
def test_relevelling_undoes_the_drift_that_ksd_cannot_see(started, relevel, drift):
    with started(methods=[dict(type="KSD", relevel=relevel)], batch_norm="freeze") as step, torch.no_grad():
        bias = step.model.train().head.final_layer.bias
        before = bias.clone()
        bias -= 0.3
        assert step.losses(next(step.batches()))["loss_ksd"] == pytest.approx(0, abs=1e-4)
        step.methods[0].finish(step)
        assert (bias - before).tolist() == pytest.approx([drift] * OLD + [-0.3] * 4, abs=1e-5)


def test_freeze_changes_nothing_but_the_new_rows(add_legs, first):
    frozen = add_legs(method="freeze")
    assert frozen.manifest.history[-1].settings["batch_norm"] == "freeze"
    old, new = (read_checkpoint(model.path / "model.pth")["state_dict"] for model in (first, frozen))
    assert all(torch.equal(tensor, new[key][:OLD] if "final_layer" in key else new[key]) for key, tensor in old.items())
    assert new["head.final_layer.bias"][OLD:].abs().min() > 0


@pytest.mark.parametrize("mode", ["update", "freeze"])
def test_batch_norm_statistics_move_only_if_asked(add_legs, first, mode):
    models = first, add_legs(method="lwf", batch_norm=mode)
    old, new = (read_checkpoint(model.path / "model.pth")["state_dict"] for model in models)
    assert torch.equal(old["backbone.bn1.running_mean"], new["backbone.bn1.running_mean"]) == (mode == "freeze")
    assert not torch.equal(old["backbone.bn1.weight"], new["backbone.bn1.weight"])
