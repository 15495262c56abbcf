"""Lets the teacher borrow the outputs of the student's frozen modules."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn


def _has_a_row_per_image(output: Any, images: int) -> bool:
    """Inside an attention block the rows may be windows or tokens."""
    if isinstance(output, list | tuple):
        return all(_has_a_row_per_image(each, images) for each in output)
    return isinstance(output, int) or (isinstance(output, Tensor) and output.shape[:1] == (images,))


def _first_rows(output: Any, count: int) -> Any:
    """A copy, since the next layer may work in place."""
    if isinstance(output, list | tuple):
        return type(output)(_first_rows(each, count) for each in output)
    return output[:count].clone() if isinstance(output, Tensor) else output


def _borrowed(outputs: list[Any], forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    output = outputs.pop(0)
    return forward(*arguments, **options) if output is None else output


class SharedOutputs:
    """Carries what the student's modules gave for a batch's first images over to the teacher's same modules."""

    def __init__(self, student: nn.Module, names: Sequence[str]) -> None:
        self._outputs: dict[str, list[Any]] = defaultdict(list)
        self._count = self._images = 0
        for name in names:
            student.get_submodule(name).register_forward_hook(partial(self._keep, name))

    def record(self, count: int, images: int) -> None:
        """In the student's next pass, over that many ``images``, keep the outputs for the first ``count``."""
        self._outputs.clear()
        self._count, self._images = count, images

    @contextmanager
    def lent_to(self, teacher: nn.Module) -> Iterator[None]:
        """Within the block, the teacher may run once, on those images."""
        self._count = 0
        modules = [teacher.get_submodule(name) for name in self._outputs]
        for module, outputs in zip(modules, self._outputs.values(), strict=True):
            module.forward = partial(_borrowed, outputs, module.forward)
        try:
            yield
        finally:
            for module in modules:
                del module.forward

    def _keep(self, name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if self._count:
            divisible = _has_a_row_per_image(output, self._images)
            self._outputs[name].append(_first_rows(output, self._count) if divisible else None)
