"""Stands in for the compiled ``mmcv._ext``: what common detectors need, mostly from torchvision. Other ops raise."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor, nn

from mmikl.errors import SetupError
from mmikl.openmmlab.stand_ins import deformable
from mmikl.openmmlab.stand_ins.roi_gradient import MOST_CELLS, roi_align_gradient

_AVERAGE_POOLING = 1
# The modules of mmcv.ops whose layers run here.
_SUPPLIED = ("roi_align", "focal_loss", "deform_conv", "modulated_deform_conv", "multi_scale_deform_attn")

deform_conv_forward = deformable.deform_conv_forward
deform_conv_backward_input = deformable.deform_conv_backward_input
deform_conv_backward_parameters = deformable.deform_conv_backward_parameters
modulated_deform_conv_forward = deformable.modulated_deform_conv_forward
modulated_deform_conv_backward = deformable.modulated_deform_conv_backward
ms_deform_attn_forward = deformable.ms_deform_attn_forward
ms_deform_attn_backward = deformable.ms_deform_attn_backward


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Indices of the boxes to keep, best first. ``offset=1`` counts both end pixels in a box's size."""
    if offset:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes.float(), scores.float(), iou_threshold)


def softnms(
    boxes: Tensor, scores: Tensor, kept: Tensor, iou_threshold: float, sigma: float, min_score: float, **options: int
) -> Tensor:
    """Indices of the boxes to keep, which go into ``kept`` with their lowered scores.

    ``method`` 0 removes an overlapping box, 1 lowers its score by the overlap, and 2 by a Gaussian of that.
    """
    whole = boxes.float() + boxes.new_tensor([0, 0, options["offset"], options["offset"]])
    left, scores, order = torch.arange(len(boxes)), scores.float().clone(), []
    while len(left):
        order.append(int(left[scores[left].argmax()]))
        left = left[left != order[-1]]
        overlap = torchvision.ops.box_iou(whole[order[-1:]], whole[left])[0].nan_to_num()
        close = overlap >= iou_threshold
        scores[left] *= (~close, 1 - overlap * close, (-overlap.square() / sigma).exp())[options["method"]]
        left = left[scores[left] >= min_score]
    kept[: len(order)] = torch.cat([boxes[order], scores[order, None]], 1)
    return torch.tensor(order, dtype=torch.long)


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


def refuse_missing_ops(network: nn.Module) -> None:
    """Raise now what a layer of the network would raise once it runs. With the compiled ops, nothing is missing."""
    for layer in network.modules():
        for home in (kind.__module__ for kind in type(layer).__mro__ if kind.__module__.startswith("mmcv.ops.")):
            stood_in = getattr(sys.modules[home], "ext_module", None) is sys.modules[__name__]
            if stood_in and home.rpartition(".")[2] not in _SUPPLIED:
                _refuse(type(layer).__name__)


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
