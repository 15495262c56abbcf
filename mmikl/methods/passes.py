"""A batch, and what a forward pass makes of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple

from mmengine.structures import BaseDataElement
from torch import Tensor, nn
from typing_extensions import TypeVar

Head = TypeVar("Head", default=object, covariant=True)
#: Tensors, alone or in nested sequences.
Tensors = Tensor | Sequence["Tensors"]


class Batch(NamedTuple):
    """Normalised images (B, 3, H, W) on the model's device, and the host's data sample for each."""

    inputs: Tensor
    samples: list[BaseDataElement]


class Tap(NamedTuple):
    """A module's first input and its output in one forward pass."""

    input: Tensor
    output: Tensor


@dataclass
class Outputs(Generic[Head]):
    """One forward pass of the student or the teacher.

    Attributes:
        features: The maps that enter the head.
        head: The head's result, whose type the task defines. For keypoints, the head's adapter does.
        raw: For keypoints, what the stock head returned.
        taps: By module name, for the modules that the methods declared.
    """

    features: tuple[Tensor, ...]
    head: Head
    taps: dict[str, Tap] = field(default_factory=dict)
    raw: Tensors = ()


@contextmanager
def tapping(network: nn.Module, names: Iterable[str]) -> Iterator[dict[str, Tap]]:
    """Record the named modules while the block runs."""
    taps: dict[str, Tap] = {}

    def record(name: str, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        taps[name] = Tap(inputs[0], output)

    handles = [network.get_submodule(name).register_forward_hook(partial(record, name)) for name in names]
    try:
        yield taps
    finally:
        for handle in handles:
            handle.remove()
