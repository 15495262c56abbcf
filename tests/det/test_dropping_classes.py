"""Dropping a class from each family of stock detector."""

import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.config_text import read_config, with_overrides
from mmikl.det.classes import for_classes

pytestmark = pytest.mark.slow

NAMES = ("ant", "bee", "cow")
RESNET = dict(depth=18, base_channels=8)
FPN = dict(in_channels=[8, 16, 32, 64], out_channels=32)
DENSE = dict(backbone=RESNET, neck=FPN, bbox_head=dict(in_channels=32, feat_channels=32, stacked_convs=1))
UNLIMITED = dict(test_cfg=dict(nms_pre=10**5, max_per_img=10**5))
CSP = dict(
    backbone=dict(widen_factor=0.125),
    neck=dict(in_channels=[32, 64, 128], out_channels=16),
    bbox_head=dict(in_channels=16, feat_channels=16),
)
MASKS = dict(
    backbone=RESNET,
    neck=FPN,
    rpn_head=dict(in_channels=32, feat_channels=8),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=32),
        bbox_head=dict(in_channels=32, fc_out_channels=16),
        mask_roi_extractor=dict(out_channels=32),
        mask_head=dict(in_channels=32, conv_out_channels=4, num_convs=1),
    ),
    test_cfg=dict(rpn=dict(max_per_img=10)),
)
ONE_LAYER = dict(backbone=RESNET, encoder=dict(num_layers=1), decoder=dict(num_layers=1), num_queries=10)
#: The config, what makes it small, and a word of what must be said about it.
FAMILIES = {
    "retinanet": ("retinanet/retinanet_r50_fpn_1x_coco", DENSE | UNLIMITED, None),
    "yolox": ("yolox/yolox_nano_8xb8-300e_coco", CSP, "best class"),
    "mask-rcnn": ("mask_rcnn/mask-rcnn_r50_fpn_1x_coco", MASKS, "softmax"),
    "dino": (
        "dino/dino-4scale_r50_8xb2-12e_coco",
        ONE_LAYER | dict(neck=dict(in_channels=[16, 32, 64]), test_cfg=dict(max_per_img=20)),
        "decoder",
    ),
}
PIPELINE = [dict(type="LoadImageFromFile"), dict(type="Resize", scale=(64, 64)), dict(type="PackDetInputs")]


def lively(checkpoint):
    """A fresh head finds nothing, and gives all its classes one score."""
    checkpoint["meta"]["dataset_meta"] = dict(classes=NAMES)
    for key, tensor in checkpoint["state_dict"].items():
        if "cls" in key or "conv_logits" in key or "conv_obj" in key:
            if tensor.dim() > 1:
                torch.nn.init.normal_(tensor, std=tensor[0].numel() ** -0.5)
            elif key.endswith("bias"):
                torch.nn.init.normal_(tensor, std=0.01)


def boxes(model, image, **options):
    found = mmikl.predict(model, image, device="cpu", **options)
    names = {category["id"]: category["name"] for category in found["categories"]}
    rows = ((names[each["category_id"]], *each["bbox"], each["score"]) for each in found["annotations"])
    return np.array(sorted((NAMES.index(name), *rest) for name, *rest in rows if name != "bee"))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_other_classes_change_if_and_only_if_that_is_said(family, stock_model, root, tmp_path):
    base, small, said = FAMILIES[family]
    whole = for_classes(read_config(f"mmdet::{base}.py")["model"], len(NAMES))
    model = with_overrides(dict(model=whole), dict(model=small))["model"]
    config, weights = stock_model(
        f"mmdet::{base}.py", model, lively, test_dataloader=dict(dataset=dict(pipeline=PIPELINE))
    )
    edited = mmikl.edit(config, tmp_path / "new", weights=weights, drop=["bee"])
    image = root / "tests/promises/format-1/det.png"
    before, after = boxes(config, image, weights=weights), boxes(edited, image)
    assert len(before) > 2
    assert (before.shape == after.shape and np.allclose(before, after, atol=1e-4)) == (said is None)
    assert [said in line for line in edited.caveats] == [True] * bool(said)
    if family == "mask-rcnn":
        old, new = (torch.load(file, weights_only=True)["state_dict"] for file in (weights, edited.path / "model.pth"))
        rows = {
            "bbox_head.fc_cls": [0, 2, 3],
            "bbox_head.fc_reg": [0, 1, 2, 3, 8, 9, 10, 11],
            "mask_head.conv_logits": [0, 2],
        }
        assert all(torch.equal(new[f"roi_head.{k}.weight"], old[f"roi_head.{k}.weight"][v]) for k, v in rows.items())
