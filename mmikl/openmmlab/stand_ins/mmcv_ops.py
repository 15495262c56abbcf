"""Stands in for the compiled ``mmcv._ext``: NMS, RoIAlign and the focal loss from torchvision. Other ops raise."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from mmikl.errors import SetupError
from mmikl.openmmlab.stand_ins.roi_gradient import MOST_CELLS, roi_align_gradient

_AVERAGE_POOLING = 1


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Indices of the boxes to keep, best first. ``offset=1`` counts both end pixels in a box's size."""
    if offset:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes.float(), scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    if pool_mode != _AVERAGE_POOLING:
        _refuse("roi_align with pool_mode='max'")
    size = (aligned_height, aligned_width)
    output.copy_(torchvision.ops.roi_align(features, rois, size, spatial_scale, sampling_ratio, aligned))


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    if grad_input.device.type == "cpu" and grad_input[0, 0].numel() <= MOST_CELLS:
        grad_input.copy_(
            roi_align_gradient(grad_output, rois, grad_input.shape, spatial_scale, sampling_ratio, aligned)
        )
        return
    gradient = torch.ops.torchvision._roi_align_backward(
        grad_output,
        rois.to(grad_output.dtype),
        spatial_scale,
        aligned_height,
        aligned_width,
        *grad_input.shape,
        sampling_ratio,
        aligned,
    )
    grad_input.copy_(gradient)


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    if weight.numel():
        _refuse("sigmoid_focal_loss with class weights")
    targets = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return torchvision.ops.sigmoid_focal_loss(logits, targets.to(logits.dtype), alpha, gamma)


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits, labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        leaf = logits.detach().requires_grad_()
        grad_input.copy_(torch.autograd.grad(_focal_loss(leaf, labels, weight, gamma, alpha).sum(), leaf)[0])


def _refuse(op: str) -> NoReturn:
    raise SetupError(
        f"This model needs mmcv's compiled op {op}, which mmcv-lite lacks. Replace mmcv-lite with the full "
        "mmcv 2.1: https://mmcv.readthedocs.io/en/latest/get_started/installation.html"
    )


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """mmcv checks on import that each op exists, so the others may only fail when they are called."""
    if name.startswith("_"):
        raise AttributeError(name)

    def missing(*args: Any, **kwargs: Any) -> NoReturn:
        _refuse(name)

    return missing
