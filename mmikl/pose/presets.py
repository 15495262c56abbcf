"""Architectures that need no choices from the user. All are stock MMPose models."""

import math
from statistics import median
from typing import Any

import torch

from mmikl.annotations.records import Labels
from mmikl.core.config_text import read_config
from mmikl.errors import InputError
from mmikl.pose.configs import STRIDE, resized
from mmikl.pose.instances import crop_padding

_HRNET = "mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_hrnet-w32_udp-8xb64-210e_coco-256x192.py"
_PIXELS = {"tiny": 96 * 96, "resnet18": 192 * 256, "hrnet-w32": 256 * 256}


def preset(name: str | None, labels: Labels, device: torch.device) -> dict[str, Any]:
    """A stock config whose input has the shape of the labelled boxes."""
    name = (name or ("hrnet-w32" if device.type == "cuda" else "resnet18")).lower()
    if name not in _PIXELS:
        raise InputError(f"Unknown --arch {name!r}. Use {', '.join(_PIXELS)} or the path of an MMPose config.")
    padding = crop_padding(labels)
    codec = dict(type="UDPHeatmap", input_size=(256, 256), heatmap_size=(64, 64), sigma=2)
    model = read_config(_HRNET)["model"] if name == "hrnet-w32" else _resnet(name)
    model["head"]["decoder"] = codec
    pipeline = [
        dict(type="LoadImage"),
        dict(type="GetBBoxCenterScale", padding=padding),
        dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True),
        dict(type="PackPoseInputs"),
    ]
    config = dict(default_scope="mmpose", model=model, test_dataloader=dict(dataset=dict(pipeline=pipeline)))
    return resized(config, _input_size(labels, padding, _PIXELS[name]))


def _resnet(name: str) -> dict[str, Any]:
    backbone: dict[str, Any] = dict(type="ResNet", depth=18)
    if name == "tiny":
        backbone |= dict(stem_channels=16, base_channels=16, num_stages=3, out_indices=(2,))
        backbone |= dict(strides=(1, 2, 2), dilations=(1, 1, 1))
        head = dict(in_channels=64, deconv_out_channels=(32, 32), deconv_kernel_sizes=(4, 4))
    else:
        backbone |= dict(frozen_stages=1, init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k"))
        head = dict(in_channels=512, deconv_out_channels=(128, 64, 64), deconv_kernel_sizes=(4, 4, 4))
    return dict(
        type="TopdownPoseEstimator",
        data_preprocessor=dict(
            type="PoseDataPreprocessor", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
        ),
        backbone=backbone,
        head=dict(
            type="HeatmapHead", out_channels=1, **head, loss=dict(type="KeypointMSELoss", use_target_weight=True)
        ),
        test_cfg=dict(flip_test=False),
    )


def _input_size(labels: Labels, padding: float, most_pixels: int) -> tuple[int, int]:
    """The median crop's shape, with at most about ``most_pixels``."""
    boxes = [instance.box for _, instance in labels.instances() if instance.box]
    aspect = min(max(median(box.width / box.height for box in boxes), 0.25), 4)
    pixels = min(most_pixels, median(box.width * box.height for box in boxes) * padding**2)
    width, height = (max(2, round(math.sqrt(pixels * ratio) / STRIDE)) * STRIDE for ratio in (aspect, 1 / aspect))
    return width, height
