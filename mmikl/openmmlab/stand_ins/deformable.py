"""mmcv's deformable convolutions from torchvision's, and its deformable attention from its own Python version.

Each function has the arguments of the compiled one, and like it writes into the tensors that it is given.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import deform_conv2d


def _gradients(function: Callable[..., Tensor], upstream: Tensor, *inputs: Tensor) -> Sequence[Tensor]:
    with torch.enable_grad():
        leaves = [each.detach().float().requires_grad_() for each in inputs]
        return torch.autograd.grad(function(*leaves), leaves, upstream.float())


def _convolved(maps: Tensor, offset: Tensor, weight: Tensor, *options: Any) -> Tensor:
    """torchvision would end the process at an offset that is not a number, as those of a diverged step are."""
    result = deform_conv2d(maps, offset.nan_to_num(), weight, None, *options)
    return result.masked_fill(offset.isnan().any(1, keepdim=True), torch.nan)


def _plain(sizes: dict[str, Any]) -> Callable[..., Tensor]:
    stride, padding, dilation = ((sizes[f"{name}H"], sizes[f"{name}W"]) for name in ("d", "pad", "dilation"))
    return lambda maps, offset, weight: _convolved(maps, offset, weight, stride, padding, dilation)


def deform_conv_forward(maps: Tensor, weight: Tensor, offset: Tensor, output: Tensor, *_: Tensor, **sizes: Any) -> None:
    output.copy_(_plain(sizes)(maps.float(), offset.float(), weight.float()))


def deform_conv_backward_input(
    maps: Tensor,
    offset: Tensor,
    upstream: Tensor,
    of_maps: Tensor,
    of_offset: Tensor,
    weight: Tensor,
    scratch: Tensor,
    **sizes: Any,
) -> None:
    """torchvision gives the weight's gradient too. It waits in ``scratch``, which mmcv hands to the next function."""
    found = _gradients(_plain(sizes), upstream, maps, offset, weight)
    for target, gradient in zip((of_maps, of_offset, scratch.resize_(weight.shape)), found, strict=True):
        target.copy_(gradient)


def deform_conv_backward_parameters(
    maps: Tensor, offset: Tensor, upstream: Tensor, of_weight: Tensor, scratch: Tensor, _: Tensor, **sizes: Any
) -> None:
    # A convolution is linear in its weight, so any weight gives the same gradient.
    of_weight.copy_(scratch if scratch.numel() else _gradients(_plain(sizes), upstream, maps, offset, of_weight)[2])


def _modulated(sizes: dict[str, Any], size: Sequence[int]) -> Callable[..., Tensor]:
    stride, padding, dilation = ((sizes[f"{name}_h"], sizes[f"{name}_w"]) for name in ("stride", "pad", "dilation"))

    def as_read(maps: Tensor) -> Tensor:
        """mmcv takes an image's first numbers for a map of the output's ``size``. DyHead gives it larger maps."""
        return maps.flatten(1)[:, : maps.shape[1] * math.prod(size)].unflatten(1, (maps.shape[1], *size))

    def convolve(maps: Tensor, weight: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        return _convolved(maps, as_read(offset), weight, stride, padding, dilation, as_read(mask))

    return convolve


def modulated_deform_conv_forward(
    maps: Tensor, weight: Tensor, bias: Tensor, _: Tensor, offset: Tensor, mask: Tensor, *rest: Tensor, **sizes: Any
) -> None:
    output = rest[0]
    result = _modulated(sizes, output.shape[2:])(*(each.float() for each in (maps, weight, offset, mask)))
    output.copy_(result + bias[:, None, None] if sizes["with_bias"] else result)


def modulated_deform_conv_backward(
    maps: Tensor, weight: Tensor, bias: Tensor, _: Tensor, offset: Tensor, mask: Tensor, *rest: Tensor, **sizes: Any
) -> None:
    _, of_maps, of_weight, of_bias, of_offset, of_mask, upstream = rest
    found = _gradients(_modulated(sizes, upstream.shape[2:]), upstream, maps, weight, offset, mask)
    for target, gradient in zip((of_maps, of_weight, of_offset, of_mask), found, strict=True):
        target.copy_(gradient)
    if sizes["with_bias"]:
        of_bias.copy_(upstream.sum((0, 2, 3)))


def _attention(shapes: Tensor) -> Callable[..., Tensor]:
    """mmcv uses this version on a CPU, and asks for the compiled one on a GPU."""
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

    return lambda value, places, weights: multi_scale_deformable_attn_pytorch(value, shapes, places, weights)


def ms_deform_attn_forward(
    value: Tensor, shapes: Tensor, starts: Tensor, places: Tensor, weights: Tensor, im2col_step: int
) -> Tensor:
    return _attention(shapes)(value, places, weights)


def ms_deform_attn_backward(
    value: Tensor, shapes: Tensor, starts: Tensor, places: Tensor, weights: Tensor, *rest: Tensor, im2col_step: int
) -> None:
    upstream, *targets = rest
    for target, gradient in zip(targets, _gradients(_attention(shapes), upstream, value, places, weights), strict=True):
        target.copy_(gradient)
