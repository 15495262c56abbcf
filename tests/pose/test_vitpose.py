"""ViTPose, whose backbone is MMPretrain's and whose published weights fit it only after a load hook has run."""

from importlib.util import find_spec

import pytest
import torch
from torch import nn

import mmikl
from mmikl.core.checkpoint import load_weights, read_checkpoint
from mmikl.pose.figures import LEGS

VITPOSE = "mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_ViTPose-small{}_8xb64-210e_coco-256x192.py"
NARROW = dict(arch=dict(embed_dims=24, num_layers=3, num_heads=2, feedforward_channels=48))
HEADS = {
    "": dict(head=dict(in_channels=24, deconv_out_channels=(8, 8))),
    "-simple": dict(head=dict(in_channels=24)),
}


class Embedding(nn.Module):
    """Drops the class token's position as it loads."""

    def __init__(self):
        super().__init__()
        self.pos_embed, self.scale = nn.Parameter(torch.zeros(3)), nn.Parameter(torch.zeros(2))

    def _load_from_state_dict(self, state, prefix, *rest):
        state[f"{prefix}pos_embed"] = state[f"{prefix}pos_embed"][1:]
        super()._load_from_state_dict(state, prefix, *rest)


def test_shapes_are_compared_after_the_load_hooks():
    network = nn.ModuleDict(dict(backbone=Embedding()))
    state = {"backbone.pos_embed": torch.arange(4.0), "backbone.cls_token": torch.ones(1)}
    load_weights(network, state | {"backbone.scale": torch.ones(2)}, "a.pth")
    assert network.backbone.pos_embed.tolist() == [1, 2, 3]
    with pytest.raises(mmikl.InputError, match=r"backbone.scale has the shape \(5,\), and the config needs \(2,\)"):
        load_weights(network, state | {"backbone.scale": torch.ones(5)}, "a.pth")


def with_class_token(checkpoint):
    state = checkpoint["state_dict"]
    state["backbone.cls_token"] = torch.ones(1, 1, 24)
    state["backbone.pos_embed"] = torch.cat([torch.ones(1, 1, 24), state["backbone.pos_embed"]], 1)


@pytest.mark.slow
@pytest.mark.skipif(find_spec("mmpretrain") is None, reason="needs MMPretrain")
@pytest.mark.parametrize(("kind", "method"), [("", None), ("-simple", None), ("", "lock")])
def test_vitpose_takes_a_step(stock_model, figures, tmp_path, kind, method):
    config, weights = stock_model(VITPOSE.format(kind), dict(backbone=NARROW, **HEADS[kind]), with_class_token)
    names = LEGS
    options = dict(epochs=2, batch_size=4, device="cpu", precision="float32", method=method)
    renamed = {name: f"{name}_tip" for name in names}
    grown = mmikl.add(config, figures.legs, tmp_path / "new", weights=weights, rename=renamed, **options)
    assert grown.manifest.labels.names[17:] == tuple(renamed.values())
    before, after = (read_checkpoint(each)["state_dict"] for each in (weights, grown.path / "model.pth"))
    assert torch.equal(after["backbone.pos_embed"], before["backbone.pos_embed"][:, 1:])
    (found,) = mmikl.predict(grown, figures.folder / "images/test-000.png")["annotations"]
    assert len(found["keypoints"]) == 3 * (17 + len(names))
