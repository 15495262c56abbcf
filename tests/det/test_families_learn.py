"""A dense head and a DETR, each small enough to learn drawn shapes from nothing, then learn one more."""

from types import SimpleNamespace

import pytest
from stock_detectors import stock_config

import mmikl
from mmikl.core.config_text import config_text
from mmikl.det.presets import preset
from mmikl.det.shapes import OLD_SHAPES, write_shapes

pytestmark = pytest.mark.slow

QUICK = dict(batch_size=2, hold_out=0, device="cpu", precision="float32")
SHOWN = (*OLD_SHAPES, "cross")
FCOS = dict(
    neck=dict(in_channels=[32, 64], out_channels=32, start_level=0, num_outs=2),
    bbox_head=dict(in_channels=32, feat_channels=32, strides=[8, 16], regress_ranges=((-1, 64), (64, 1e8))),
)
ONE_LEVEL = dict(num_levels=1)
DINO = dict(
    neck=dict(in_channels=[64], num_outs=1),
    num_feature_levels=1,
    encoder=dict(layer_cfg=dict(self_attn_cfg=ONE_LEVEL)),
    decoder=dict(num_layers=1, layer_cfg=dict(cross_attn_cfg=ONE_LEVEL)),
)
#: The changes to the narrow model, and the options of its first step and of its second.
FAMILIES = {
    "FCOS": (FCOS, dict(epochs=4, lr=3e-3), dict(epochs=3, lr=2e-3)),
    "DINO": (DINO, dict(epochs=6, lr=1e-3), dict(epochs=5, lr=5e-4)),
}


@pytest.fixture
def drawn(tmp_path):
    sets = dict(old=(100, OLD_SHAPES), new=(70, ("cross",)), test=(20, SHOWN))
    files = (
        (name, write_shapes(tmp_path / f"{name}.json", *sets[name], seed, shown=SHOWN))
        for seed, name in enumerate(sets)
    )
    return SimpleNamespace(**dict(files))


def small(family, changes):
    """On the backbone of ``--arch tiny``, of which the neck takes the last maps."""
    config = stock_config(family, **changes)
    levels = (1, 2)[-len(changes["neck"]["in_channels"]) :]
    config["model"]["backbone"] = preset("tiny", None)["model"]["backbone"] | dict(out_indices=levels)
    config["model"]["data_preprocessor"] |= dict(mean=[128] * 3, std=[64] * 3)
    return config


@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_learns_a_new_class_and_keeps_the_old_ones_which_fine_tuning_loses(family, drawn, tmp_path):
    changes, first, second = FAMILIES[family]
    (arch := tmp_path / "small.py").write_text(config_text(small(family, changes)))
    old = mmikl.train(drawn.old, tmp_path / "old", arch=str(arch), **QUICK | first)
    kept = mmikl.add(old, drawn.new, tmp_path / "kept", **QUICK | second)
    tuned = mmikl.add(old, drawn.new, tmp_path / "tuned", method="finetune", **QUICK | second | dict(epochs=2))
    before, after, lost = (mmikl.evaluate(model, drawn.test).scores for model in (old, kept, tuned))
    # Another seed or processor moves a class's score by 20 points, so the bounds are wide.
    assert before.mean(OLD_SHAPES) > 45 and lost.mean(OLD_SHAPES) < 15
    assert after.mean(OLD_SHAPES) > before.mean(OLD_SHAPES) - 15
    assert after.main["cross"] > 40
