"""The default's part for one-stage detectors, on a narrow RetinaNet."""

import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import read_config
from mmikl.step.train import running

pytestmark = pytest.mark.slow

NARROW = dict(
    backbone=dict(depth=18, base_channels=8),
    neck=dict(in_channels=[8, 16, 32, 64], out_channels=8),
    bbox_head=dict(num_classes=2, in_channels=8, feat_channels=8, stacked_convs=1),
)
QUICK = dict(epochs=1, batch_size=4, input_size=128, hold_out=0, device="cpu", precision="float32")
BIAS = "bbox_head.retina_cls.bias"


def test_the_old_rows_stay_and_the_loss_sees_an_old_class_drift_and_not_a_new_one(stock_model, shapes, tmp_path):
    config, weights = stock_model(
        "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py", NARROW, lambda saved: saved["meta"].update(CLASSES=("a", "b"))
    )
    grown = mmikl.add(config, shapes.new, tmp_path / "new", weights=weights, method=[dict(type="Imitate")], **QUICK)
    old, new = (read_checkpoint(path)["state_dict"] for path in (weights, grown.path / "model.pth"))
    for key in (BIAS, "bbox_head.retina_cls.weight"):
        assert torch.equal(new[key].unflatten(0, (9, 4))[:, :2].flatten(0, 1), old[key])

    with running(read_config(tmp_path / "new.work/step.py"), torch.device("cpu")) as runner:
        runner.model.init_weights()
        step, losses = runner.model.train().step, []
        step.dataloader = runner.train_dataloader
        batch = next(step.batches())
        for drifting in (3, 0):
            step.model.get_parameter(BIAS).data.view(9, 4)[:, drifting] += 3
            losses.append(step.losses(batch)["loss_imitate"].item())
    assert abs(losses[0]) < 1e-3 and losses[1] > 1
