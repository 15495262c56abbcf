"""The recipe goes by what it measures."""

import shutil

import pytest
import torch
from torch import nn

import mmikl
from mmikl.networks import measures
from mmikl.networks.precision import amp_type, extract_features, is_too_narrow_for_bfloat16
from mmikl.tasks.recipe import rounded


class Network(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.backbone = nn.Sequential(*layers)

    def extract_feat(self, inputs):
        return (self.backbone(inputs),)

    def forward(self, inputs, samples):
        return self.backbone(inputs)


def scaling(*weights):
    layers = [nn.Conv2d(1, 1, 1, bias=False) for _ in weights]
    for layer, weight in zip(layers, weights, strict=True):
        nn.init.constant_(layer.weight, weight)
    return Network(*layers)


def test_the_sensitivity_of_a_product_is_the_sum_of_its_weights_reciprocals():
    network, state = scaling(0.1, 0.02), torch.get_rng_state()
    assert measures.sensitivity(network, torch.ones(2, 1, 3, 3), False) == pytest.approx(10 + 50, rel=0.01)
    assert network.backbone[1].weight.item() == pytest.approx(0.02) and torch.equal(state, torch.get_rng_state())


def test_batch_noise_is_how_far_a_batchs_own_statistics_move_the_outputs():
    """Stored statistics of 0 and 1 give 1 and 3. The batch's own give -1 and 1."""
    network, inputs = Network(nn.BatchNorm2d(1)).eval(), torch.tensor([1.0, 3]).view(2, 1, 1, 1)
    assert measures.batch_noise(network, inputs) == pytest.approx((8 / 10) ** 0.5, rel=1e-4)
    assert network.backbone[0].running_mean.item() == 0


def test_size_counts_multiplications_and_a_depthwise_network_is_narrow():
    network = Network(nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1, groups=8))
    assert measures.size_of(network, torch.zeros(5, 3, 4, 4)) == measures.Size(2, 16 * 8 * (27 + 9))
    assert measures.fan_in(network) == 18 and is_too_narrow_for_bfloat16(network)
    assert not is_too_narrow_for_bfloat16(nn.Conv2d(64, 64, 3))


@pytest.mark.parametrize(("value", "result"), [(1.1e-4, 1e-4), (1.8e-3, 2e-3), (6.4e-4, 7e-4), (9, 10), (33, 30)])
def test_a_rate_is_rounded_to_a_figure_that_people_would_type(value, result):
    assert rounded(value) == result


def test_the_same_architecture_gets_a_lower_rate_when_its_weights_are_smaller(first, figures, tmp_path):
    """A convolution before a BatchNorm can be scaled without changing the model, but not without changing Adam."""
    checkpoint = torch.load(first.path / "model.pth")
    for key, tensor in checkpoint["state_dict"].items():
        if key.startswith("backbone"):
            tensor *= 0.1 if tensor.dim() == 4 or "running_mean" in key else 0.01 if "running_var" in key else 1
    torch.save(checkpoint, tmp_path / "small.pth")

    def rate(weights):
        text = mmikl.config(first.path / "config.py", figures.legs, weights=weights, trust_boxes=True)
        exec(text, found := {})
        return found["step"]["lr"]

    assert rate(tmp_path / "small.pth") < rate(first.path / "model.pth") / 2


def test_check_says_why_unless_the_user_has_chosen(first, figures):
    chosen, given = (
        " ".join(mmikl.check(figures.legs, first, **o).notes) for o in ({}, dict(lr=1e-3, batch_norm="update"))
    )
    assert "moves its features by" in chosen and "BatchNorm keeps its statistics" in chosen and "New layers" in chosen
    assert "moves its features by" not in given and "BatchNorm" not in given


def test_many_images_train_the_backbone_from_the_start(first, figures):
    names = {name: f"{name}_2" for name in first.manifest.labels.names}
    notes = " ".join(mmikl.check(figures.upper, first, rename=names, trust_boxes=True, lr=1e-3).notes)
    assert "The backbone trains from the start" in notes and "New layers" not in notes


@pytest.mark.parametrize(
    ("before", "noise", "verb"), [("update", 9, "updates"), ("freeze", 9, "keeps"), ("freeze", 0.4, "updates")]
)
def test_batch_norm_updates_if_the_old_model_stands_that(before, noise, verb, first, figures, tmp_path, monkeypatch):
    manifest = shutil.copytree(first.path, tmp_path / "old") / "mmikl.json"
    manifest.write_text(manifest.read_text().replace('"update"', f'"{before}"'))
    monkeypatch.setattr(measures, "batch_noise", lambda *_: noise)
    found = mmikl.check(figures.upper, tmp_path / "old", refine_all=True, lr=1e-3)
    assert f"BatchNorm {verb} its statistics" in " ".join(found.notes)


def test_a_method_that_freezes_batch_norm_is_not_said_to_update_it(first, figures):
    names = {name: f"{name}_2" for name in first.manifest.labels.names}
    tuned, frozen = (
        " ".join(mmikl.check(figures.upper, first, rename=names, trust_boxes=True, method=method).notes)
        for method in ("finetune", "freeze")
    )
    assert "BatchNorm updates" in tuned and "BatchNorm updates" not in frozen


def test_amp_reaches_the_backbones_and_not_the_heads(started):
    with started(methods=[dict(type="MSE")]) as step:
        kinds, batch = {}, next(step.batches())
        for name, network in dict(student=step.model, teacher=step.teacher).items():
            for part, layer in dict(backbone=network.backbone.conv1, head=network.head.final_layer).items():
                layer.register_forward_hook(lambda _, __, out, key=(name, part): kinds.update({key: out.dtype}))
        with torch.autocast("cpu", torch.bfloat16):
            assert amp_type(step.device) == "bfloat16"
            step.model.loss(*batch)
    assert kinds["student", "head"] == kinds["teacher", "head"] == torch.float32
    assert kinds["student", "backbone"] == kinds["teacher", "backbone"] == torch.bfloat16
    assert extract_features(scaling(1.0), torch.ones(1, 1, 1, 1), "bfloat16")[0].dtype == torch.float32


def test_the_small_yolox_is_narrow_and_no_resnet_is():
    from mmdet.models.backbones import CSPDarknet, ResNet

    from mmikl.det.recipe import is_narrow

    with torch.device("meta"):
        backbones = CSPDarknet(deepen_factor=0.33, widen_factor=0.5), ResNet(18), ResNet(50)
    assert list(map(is_narrow, backbones)) == [True, False, False]
