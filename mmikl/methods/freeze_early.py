"""Leaves the start of the backbone as it is, and lets the teacher borrow its outputs from the student."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmikl.methods.base import Method
from mmikl.methods.step import Step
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
    with torch.no_grad():
        backbone(first.weight.new_zeros(1, first.in_channels, _PROBE_SIDE, _PROBE_SIDE))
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
        model.frozen = [f"backbone.{name}" for name in early_modules(model.backbone, self.share)]
        for name, parameter in model.named_parameters():
            owner = name.rpartition(".")[0]
            # One that belongs to an enclosing module, such as a position embedding, may enter before the frozen ones.
            if any(name.startswith(f"{early}.") or early.startswith(f"{owner}.") for early in model.frozen):
                parameter.requires_grad_(False)


def _first_rows(output: Any, count: int) -> Any:
    """A copy, since the next layer may work in place."""
    if isinstance(output, list | tuple):
        return type(output)(_first_rows(each, count) for each in output)
    return output[:count].clone() if isinstance(output, Tensor) else output


class SharedOutputs:
    """Carries what the student's frozen modules gave for a batch's first images over to the teacher's same modules."""

    def __init__(self, student: nn.Module, names: Sequence[str]) -> None:
        self._outputs: dict[str, list[Any]] = defaultdict(list)
        self._count = 0
        for name in names:
            student.get_submodule(name).register_forward_hook(partial(self._keep, name))

    def record(self, count: int) -> None:
        """Keep that many images' outputs from the student's next pass."""
        self._outputs.clear()
        self._count = count

    @contextmanager
    def lent_to(self, teacher: nn.Module) -> Iterator[None]:
        """Within the block, the teacher may run once, on those images."""
        self._count = 0
        modules = [teacher.get_submodule(name) for name in self._outputs]
        for module, outputs in zip(modules, self._outputs.values(), strict=True):
            module.forward = lambda *_, outputs=outputs, **__: outputs.pop(0)
        try:
            yield
        finally:
            for module in modules:
                del module.forward

    def _keep(self, name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if self._count:
            self._outputs[name].append(_first_rows(output, self._count))
