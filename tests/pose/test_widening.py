"""A widened head is a stock head that gives the old heatmaps, whatever its new channels learn."""

import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.registry import MODELS

from mmikl.openmmlab.scope import host_scope
from mmikl.pose.methods.thaw import peak_sums
from mmikl.pose.widening import take_over, train_new_channels_only, widened

BARE = dict(type="HeatmapHead", in_channels=6, out_channels=3, deconv_out_channels=None)
DECONVOLVING = BARE | dict(deconv_out_channels=(4, 8), deconv_kernel_sizes=(4, 3))
HEADS = {
    "one layer": BARE,
    "more keypoints than features": BARE | dict(out_channels=7),
    "a last layer of 3x3": BARE | dict(final_layer=dict(kernel_size=3, padding=1)),
    "a last layer of 7x7": BARE | dict(final_layer=dict(kernel_size=7, padding=3)),
    "deconvolutions": DECONVOLVING,
    "both kinds": DECONVOLVING | dict(conv_out_channels=(5,), conv_kernel_sizes=(1,)),
    "groups": DECONVOLVING | dict(type="ViPNASHead", deconv_num_groups=(2, 4)),
}


def built(config):
    with host_scope("mmpose"):
        return MODELS.build(ConfigDict(config))


def trained(config):
    head = built(config)
    for key, tensor in head.state_dict().items():
        if tensor.dim():
            tensor.copy_(torch.rand_like(tensor) + 0.5 if "running_var" in key else torch.randn_like(tensor) / 3)
    return head.eval()


@pytest.mark.parametrize("config", HEADS.values(), ids=HEADS)
def test_the_old_heatmaps_stay_over_two_steps_while_the_new_ones_learn(config):
    torch.manual_seed(0)
    old, features = trained(config), (3 * torch.randn(4, 6, 5, 4),)
    with torch.no_grad():
        old.final_layer.bias[:2] = torch.tensor([-9, 9])
        first = old(features)
    assert first.min() < -0.1 < 0.1 < first.max()  # a ReLU would cut these
    for _ in range(2):
        count, config = config["out_channels"], widened(config, 4)
        config["out_channels"] += 2
        wide, before = built(config), old(features).detach()
        train_new_channels_only(wide, take_over(old, wide))
        optimizer, target, losses = torch.optim.Adam(wide.parameters(), 0.005), 1 + torch.rand_like(first[:, :2]), []
        for _ in range(40):
            optimizer.zero_grad()
            losses.append((wide.train()(features)[:, count:] - target).square().mean())
            losses[-1].backward()
            optimizer.step()
        assert losses[-1] < losses[0] / 2
        old = built(config).eval()
        old.load_state_dict(wide.state_dict(), strict=True)
        assert torch.allclose(old(features)[:, :count], before, atol=1e-5)
    assert torch.allclose(old(features)[:, : first.shape[1]], first, atol=1e-5)


def test_inserted_layers_carry_whichever_is_fewer_of_heatmaps_and_features():
    assert widened(BARE, 4)["conv_out_channels"] == (2 * 3 + 4,) * 2
    assert widened(BARE | dict(out_channels=133), 4)["conv_out_channels"] == (2 * 6 + 4,) * 2
    assert widened(DECONVOLVING, 4)["deconv_out_channels"] == (12, 16)


def test_an_unlabelled_new_keypoint_does_not_count_among_the_peaks():
    heatmaps = torch.tensor([[0.9, 0.4, 0.1], [0.7, 0.2, 0.3]]).view(2, 3, 1, 1).expand(2, 3, 2, 2)
    sums = peak_sums(heatmaps, torch.tensor([[0.0, 1, 0], [0, 1, 1]]), old=1)
    assert sums.tolist() == [pytest.approx([1.6, 2]), pytest.approx([0.9, 3])]
