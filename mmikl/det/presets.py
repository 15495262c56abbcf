"""Architectures that need no choices from the user. All are stock Faster R-CNNs, or Mask R-CNNs."""

from typing import Any

import torch

from mmikl.core.config_text import read_config, with_overrides
from mmikl.errors import InputError

_STOCK = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
_STOCK_WITH_MASKS, _WITH_MASKS = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py", "-masks"


def _narrow(channels: list[int], width: int, strides: list[int], rois: int) -> dict[str, Any]:
    """A feature pyramid from stride 8 that is ``width`` wide, and heads to match."""
    return {
        "backbone.depth": 18,
        "neck.in_channels": channels,
        "neck.out_channels": width,
        "neck.num_outs": len(strides),
        "rpn_head.in_channels": width,
        "rpn_head.feat_channels": width,
        "rpn_head.anchor_generator.scales": [3, 4.5],
        "rpn_head.anchor_generator.strides": strides,
        "roi_head.bbox_roi_extractor.out_channels": width,
        "roi_head.bbox_roi_extractor.featmap_strides": strides[: len(channels)],
        "roi_head.bbox_roi_extractor.roi_layer.sampling_ratio": 2,
        "roi_head.bbox_head.in_channels": width,
        "roi_head.bbox_head.fc_out_channels": 8 * width,
        "roi_head.mask_roi_extractor.out_channels": width,
        "roi_head.mask_roi_extractor.featmap_strides": strides[: len(channels)],
        "roi_head.mask_roi_extractor.roi_layer.sampling_ratio": 2,
        "roi_head.mask_head.in_channels": width,
        "roi_head.mask_head.conv_out_channels": width,
        "roi_head.mask_head.num_convs": 2,
        "train_cfg.rpn_proposal.nms_pre": 4 * rois,
        "train_cfg.rpn_proposal.max_per_img": 2 * rois,
        "train_cfg.rcnn.sampler.num": rois,
        "test_cfg.rpn.nms_pre": 3 * rois,
        "test_cfg.rpn.max_per_img": rois,
    }


_RESNET18 = _narrow([128, 256, 512], 64, [8, 16, 32, 64], rois=128) | {
    "backbone.out_indices": (1, 2, 3),
    "backbone.init_cfg.checkpoint": "hf://timm/resnet18.a1_in1k",
}
_TINY = _narrow([32, 64], 16, [8, 16], rois=32) | {
    "backbone.base_channels": 16,
    "backbone.num_stages": 3,
    "backbone.strides": (1, 2, 2),
    "backbone.dilations": (1, 1, 1),
    "backbone.out_indices": (1, 2),
    "backbone.frozen_stages": -1,
    "backbone.norm_cfg": dict(type="GN", num_groups=4),
    "backbone.init_cfg": None,
}
_PRESETS = {"tiny": (_TINY, (128, 128)), "resnet18": (_RESNET18, (320, 320)), "resnet50": ({}, (1333, 800))}


def preset(name: str | None, device: torch.device) -> dict[str, Any]:
    name = (name or ("resnet50" if device.type == "cuda" else "resnet18")).lower()
    if name.removesuffix(_WITH_MASKS) not in _PRESETS:
        raise InputError(
            f"Unknown --arch {name!r}. Use {', '.join(_PRESETS)} or the path of an MMDetection config. "
            f"A name that ends in {_WITH_MASKS}, such as resnet50{_WITH_MASKS}, gives a Mask R-CNN."
        )
    masks, (changes, scale) = name.endswith(_WITH_MASKS), _PRESETS[name.removesuffix(_WITH_MASKS)]
    stock = read_config(_STOCK_WITH_MASKS if masks else _STOCK)
    changes = {key: value for key, value in changes.items() if masks or "mask_" not in key}
    pipeline = stock["test_dataloader"]["dataset"]["pipeline"]
    pipeline = [step | dict(scale=scale) if step["type"] == "Resize" else step for step in pipeline]
    model = with_overrides(stock["model"], changes)
    return dict(default_scope="mmdet", model=model, test_dataloader=dict(dataset=dict(pipeline=pipeline)))
