"""Leaves the start of the backbone as it is."""

from functools import partial
from typing import Any

import torch
from torch import nn

from mmikl.methods.contract import Method, Step
from mmikl.registry import METHODS

_PROBE_SIDE = 256


def early_modules(backbone: nn.Module, share: float) -> list[str]:
    """The outermost modules that have finished once that share of the backbone's multiplications is done."""
    work, finished = 0, {}

    def count(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal work
        if isinstance(module, nn.Conv2d | nn.Linear):
            work += output.numel() * module.weight[0].numel()
        finished[name] = work

    first = next(module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    handles = [module.register_forward_hook(partial(count, name)) for name, module in backbone.named_modules() if name]
    backbone.eval()
    with torch.no_grad():  # YOLOX's first layer has more channels than the image, whose pixels it regroups
        backbone(first.weight.new_zeros(1, 1 if first.in_channels == 1 else 3, _PROBE_SIDE, _PROBE_SIDE))
    for handle in handles:
        handle.remove()
    early = [name for name, done in finished.items() if done <= share * work]
    return [name for name in early if not any(name.startswith(f"{outer}.") for outer in early)]


@METHODS.register_module()
class FreezeEarly(Method):
    """Freezes the first layers of the backbone, BatchNorm statistics included. They then need no backward pass.

    Args:
        share: Of the backbone's multiplications, from 0 to 1.
    """

    def __init__(self, share: float = 0.33) -> None:
        if not 0 <= share <= 1:
            raise ValueError(f"share is {share}, and must lie between 0 and 1.")
        self.share = share

    def configure(self, step: Step) -> None:
        model = step.model
        model.freeze([f"backbone.{name}" for name in early_modules(model.backbone, self.share)])
        for name, parameter in model.named_parameters():
            # One that belongs to an enclosing module, such as a position embedding, may enter before the frozen ones.
            if any(early.startswith(f"{name.rpartition('.')[0]}.") for early in model.frozen):
                parameter.requires_grad_(False)
