"""What the default methods freeze, and the pass that student and teacher share."""

from copy import deepcopy

import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.registry import MODELS
from torch import nn

from mmikl.core.checkpoint import read_checkpoint
from mmikl.methods.freeze_early import early_modules
from mmikl.methods.sharing import SharedOutputs
from mmikl.openmmlab.scope import host_scope


def narrow_hrnet():
    def stage(branches, modules):
        widths = (4, 8, 16, 32)[:branches]
        return dict(
            num_modules=modules, num_branches=branches, block="BASIC", num_blocks=(1,) * branches, num_channels=widths
        )

    extra = dict(stage1=stage(1, 1), stage2=stage(2, 1), stage3=stage(3, 3), stage4=stage(4, 1))
    with host_scope("mmpose"):
        return MODELS.build(ConfigDict(type="HRNet", extra=extra))


@pytest.mark.parametrize(("share", "names"), [(0, []), (0.1, ["0"]), (0.5, ["0", "1.0", "1.1"]), (1, ["0", "1", "2"])])
def test_the_cut_follows_the_work_and_takes_whole_modules(share, names):
    """The four convolutions do 1, 2, 6 and 3 twelfths of it."""
    inner = nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(), nn.Conv2d(2, 3, 1))
    assert early_modules(nn.Sequential(nn.Conv2d(1, 1, 1), inner, nn.Conv2d(3, 1, 1)), share) == names


@pytest.mark.parametrize(("share", "stages"), [(0.33, 1), (0.55, 2)])
def test_the_defaults_end_with_a_stage_of_resnet_18(share, stages):
    with host_scope("mmpose"):
        names = early_modules(MODELS.build(dict(type="ResNet", depth=18)), share)
    assert names == ["conv1", "bn1", "relu", "maxpool", "layer1", "layer2"][: 4 + stages]


def narrow_swin():
    with host_scope("mmpose"):
        return MODELS.build(ConfigDict(type="SwinTransformer", embed_dims=12, depths=(2, 2, 2, 2), out_indices=(3,)))


@pytest.mark.parametrize(
    ("build", "share"),
    [*((narrow_hrnet, share) for share in (0.3, 0.93, 0.96, 0.99)), *((narrow_swin, n / 10) for n in (1, 2, 3))],
)
def test_a_teacher_that_borrows_outputs_gives_its_own_result_without_running_them(build, share):
    """HRNet calls one ReLU twice, and changes lists and tensors in place. Swin's rows are often windows."""
    torch.manual_seed(0)
    student, images = build(), torch.randn(3, 3, 64, 64)
    names, teacher = early_modules(student, share), deepcopy(student)
    with torch.no_grad():
        expected = teacher(images[:2])[0]
        for name, parameter in student.named_parameters():
            if not name.startswith(tuple(f"{early}." for early in names)):
                parameter.add_(0.1)
        next(teacher.parameters()).fill_(float("nan"))
        shared = SharedOutputs(student, names)
        shared.record(2, 3)
        assert not torch.allclose(student(images)[0][:2], expected)
        with shared.lent_to(teacher):
            assert torch.allclose(teacher(images[:2])[0], expected, atol=1e-5)
        assert teacher(images)[0].isnan().all()


def test_the_early_layers_come_out_unchanged_and_the_others_learn(first, add_legs):
    grown = add_legs(batch_norm="update")
    old, new = (read_checkpoint(model.path / "model.pth")["state_dict"] for model in (first, grown))
    same = {key for key in old if key.startswith("backbone") and torch.equal(old[key], new[key])}
    assert {"backbone.conv1.weight", "backbone.bn1.running_mean", "backbone.bn1.bias"} <= same
    assert not any("layer3" in key for key in same)


def test_follow_is_mse_on_the_first_half_of_the_batch(started):
    with started(methods=[dict(type="FreezeEarly"), dict(type="Follow")]) as step:
        step.model.train()
        step.model.head.final_layer.bias.data += 0.1
        batch = next(step.batches())
        loss, old = step.losses(batch)["loss_follow"], len(step.labels.old)
        gap = step.model.student_pass(batch).head[:2, :old] - step.teacher_outputs(batch).head[:2]
        assert loss.item() == pytest.approx(gap.square().mean().item() * old, rel=1e-4)
