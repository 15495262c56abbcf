"""The means and variances that enter a network's BatchNorm layers, which say what its images look like."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

# Neighbouring layers say much the same, and each one that is watched costs time.
_EVERY = 2


class _Moments(torch.autograd.Function):
    """(2, C): each channel's mean and mean square. Its gradient takes one pass over the map, and autograd's five."""

    @staticmethod
    def forward(context: Any, maps: Tensor) -> Tensor:
        context.save_for_backward(maps)
        rows = maps.movedim(1, -1).flatten(0, -2).float()
        return torch.stack([rows.mean(0), rows.square().mean(0)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (maps,) = context.saved_tensors
        of_mean, of_square = (gradient * maps.shape[1] / maps.numel()).to(maps.dtype)[..., None, None]
        return torch.addcmul(of_mean, maps, 2 * of_square)


def _watched(network: Any) -> list[Any]:
    parts = [network.backbone, *([network.neck] if network.with_neck else [])]
    return [module for part in parts for module in part.modules() if isinstance(module, _BatchNorm)][::_EVERY]


def stored_moments(network: nn.Module) -> list[Tensor]:
    """What the running statistics say of the images that the network was first trained on."""
    return [torch.stack([n.running_mean, n.running_var + n.running_mean.square()]) for n in _watched(network)]


@contextmanager
def recording_moments(network: nn.Module) -> Iterator[list[Tensor]]:
    """Yield a list that has, after each pass, that pass's moments in the order of :func:`stored_moments`."""
    found = stored_moments(network)

    def recorder(index: int) -> Any:
        return lambda _, inputs: found.__setitem__(index, _Moments.apply(inputs[0]))

    handles = [norm.register_forward_pre_hook(recorder(index)) for index, norm in enumerate(_watched(network))]
    try:
        yield found
    finally:
        for handle in handles:
            handle.remove()


def moment_gap(found: Tensor, wanted: Tensor) -> Tensor:
    """The mean squared gap in mean and in deviation, both measured in the wanted deviations."""
    ours, theirs = ((each[1] - each[0].square()).clamp(min=0).add(1e-4).sqrt() for each in (found, wanted))
    return (((found[0] - wanted[0]) / theirs).square() + (ours / theirs - 1).square()).mean()
