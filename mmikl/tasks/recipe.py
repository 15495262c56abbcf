"""What a step chooses by itself: its method's parts, its schedule and its flips, each with a reason."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from mmikl.annotations.records import ImageRecord
from mmikl.core.model_dir import Model
from mmikl.networks import measures
from mmikl.registry import METHODS, type_name
from mmikl.tasks.data import StepData
from mmikl.tasks.options import StepOptions
from mmikl.tasks.schedule import Schedule

Parts = Sequence[Mapping[str, Any]]

_ROUND = (1, 1.5, 2, 3, 5, 7, 10)
_LEAST_RATE = 1e-5
# The share of their size by which one update may move the features. BatchNorm undoes much of it if it is updating.
_MOVEMENT = dict(freeze=1.0, update=3.0)
_RIVAL = 0.25
#: A backbone of at most this many layers stands a high learning rate when it starts from ImageNet weights.
SHALLOW = 24


@dataclass(frozen=True)
class Recipe:
    """``reasons`` has a sentence for each choice, under the name of the option that overrides it.

    Attributes:
        flip: False if the images must not be mirrored, although the labels' names would allow it.
        branches: Whether the result is a further branch of the old model, and not a stock model.
        joining: The unlabelled images that are trained on in each epoch, among the labelled ones.
        photos: Those that the methods may draw from.
    """

    schedule: Schedule
    parts: Sequence[Mapping[str, Any]]
    flip: bool = True
    branches: bool = False
    reasons: Mapping[str, str] = field(default_factory=dict)
    joining: tuple[ImageRecord, ...] = ()
    photos: tuple[ImageRecord, ...] = ()


@dataclass(frozen=True)
class Situation:
    """All that a recipe may go by.

    Attributes:
        base: The stock config that the step starts from.
        load: Gives that config's network, with the old model's weights if there is one.
        method: Its name.
        parts: Of the method, with the user's options.
    """

    base: dict[str, Any]
    load: Callable[[], Any]
    old: Model | None
    data: StepData
    method: str
    parts: Sequence[Mapping[str, Any]]
    options: StepOptions

    @property
    def device(self) -> torch.device:
        return self.data.framing.device

    @cached_property
    def network(self) -> Any:
        return self.load()

    def has(self, kind: type) -> bool:
        return any(is_part(part, kind) for part in self.parts)

    @property
    def adjusted(self) -> set[str]:
        """The parts that are as the user wants them: those that they have listed, or given an option."""
        if not isinstance(self.options.method, str | None) or self.options.method in METHODS.module_dict:
            return set(map(type_name, self.parts))
        named = {key.partition(".")[0].lower() for key in self.options.method_options}
        return {name for name in map(type_name, self.parts) if name.lower() in named}

    def without(self, *kinds: type) -> list[Mapping[str, Any]]:
        """The method's parts less these, unless they are adjusted."""
        return [part for part in self.parts if type_name(part) in self.adjusted or not is_part(part, kinds)]

    @cached_property
    def images_behind(self) -> float:
        """The most images that any step of the old model has learned from. A stock model's are unknown, so many."""
        history = self.old.manifest.history if self.old else ()
        return max((record.settings.get("images", math.inf) for record in history), default=0)

    def rivalled_by(self, images: int) -> bool:
        """Whether so many images are enough to train on what the old model learned from its own."""
        return images >= _RIVAL * self.images_behind

    def epochs(self, samples: int, on_cpu: int, on_gpu: int, fewest: int, most: int) -> int:
        """Time grows with the square root of the data: a small set needs more epochs, a large one more updates."""
        plain = max((on_gpu if self.device.type == "cuda" else on_cpu) / math.sqrt(samples), fewest)
        return min(round(plain * math.sqrt(self.data.thinning)), most)

    def measured_rate(self, inputs: Tensor, batch_norm: str, most: float) -> tuple[float, str]:
        """The learning rate that the old model tolerates, up to ``most``, and the reason for it."""
        moved = measures.sensitivity(self.network, inputs, batch_statistics=batch_norm == "update")
        rate = rounded(min(max(_MOVEMENT[batch_norm] / max(moved, 1), _LEAST_RATE), most))
        return (
            rate,
            f"The learning rate fits the old model: an update at 0.0001 moves its features by {moved / 1e4:.0%}.",
        )


def is_part(part: Mapping[str, Any], kinds: type | tuple[type, ...]) -> bool:
    """Whether a part's config names one of these methods, or a subclass."""
    return issubclass(METHODS.get(type_name(part)) or object, kinds)


def rounded(value: float) -> float:
    """The nearest round number, so that the same model gets the same figure on every processor."""
    power = math.floor(math.log10(value))
    return float(f"{min(_ROUND, key=lambda step: abs(math.log(step * 10**power / value)))}e{power}")
