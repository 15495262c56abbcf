"""Folds BatchNorm into the convolution before it, which spares a frozen network one pass over each map."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from mmcv.cnn import ConvModule
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fold_batch_norm(network: nn.Module) -> nn.Module:
    """The same function, up to rounding. A convolution is copied first, since several layers may share it."""
    for module in list(network.modules()):
        for first, second in list(_in_a_row(module)):
            conv, norm = getattr(module, first), getattr(module, second)
            plain = type(conv) is nn.Conv2d and "weight" in conv._parameters  # spectral norm computes its weight
            if plain and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                setattr(module, first, fuse_conv_bn_eval(conv, norm))
                setattr(module, second, nn.Identity())
    return network


def _in_a_row(module: nn.Module) -> Iterator[tuple[str, str]]:
    """The names of children of which the second is known to take the first one's output, and nothing else does."""
    if type(module) is nn.Sequential:
        yield from pairwise(module._modules)
    elif type(module) is ConvModule:
        block: Any = module
        if block.with_norm and block.order[:2] == ("conv", "norm"):
            yield "conv", block.norm_name
