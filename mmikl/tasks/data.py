"""The part of a task that knows its labels, and the data of one step."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.config_text import ConfigData
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.core.trained_images import TrainedImages
from mmikl.labelling.job import Labelled, Labelling
from mmikl.tasks.options import StepOptions

_MOST_THINNING = 4


@dataclass(frozen=True)
class Framing:
    """Where the boxes of a keypoint model's instances come from, if not simply from the labels."""

    detector: Model | None = None
    detector_class: str | None = None
    trust_boxes: bool = False
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    #: Those of ``--boxes``, for the labelled instances that have none of their own.
    boxes: Labels | None = None


@dataclass(frozen=True)
class StepData:
    """What a step learns from and is scored on.

    Attributes:
        space: The new model's labels.
        traits: What the new model remembers about its data.
        train: With the instances that ``labelling`` is to mark, still without their points.
        held_out: The images that ``val`` took from the step's own labels.
        photos: The unlabelled images that no labeller marks. They were searched for nothing.
        seen_before: The images that trained the models which the step starts from.
    """

    space: LabelSpace
    traits: dict[str, Any]
    train: Labels
    val: Labels | None
    held_out: tuple[ImageRecord, ...]
    photos: tuple[ImageRecord, ...]
    labelling: Labelling | None
    framing: Framing
    seen_before: TrainedImages

    @property
    def refined(self) -> tuple[str, ...]:
        """The old labels that some of the images were searched for."""
        return tuple(name for name in self.train.names if name in self.space.old)

    @property
    def flatters_old_model(self) -> bool:
        """Whether the old labels are scored on images that trained the old model, or on held-out ones that may have."""
        if self.val is None:
            return False
        old = set(self.space.old).intersection(self.val.names)
        scoring = [image for image in self.val.images if any(map(image.was_searched_for, old))]
        return self.seen_before.flatter(scoring) or bool(self.held_out and scoring and not self.seen_before.complete)

    @property
    def partly_searched(self) -> tuple[str, ...]:
        """The new labels that some of the labelled images were not searched for."""
        sets = {image.searched for image in self.train.images if image.searched}
        return tuple(name for name in self.space.new if any(name not in searched for searched in sets))

    @property
    def thinning(self) -> float:
        """That of the new labels. Each batch holds that much less of them, so the schedule is longer."""
        return self.thinning_of(self.space.new) if self.partly_searched else 1

    def thinning_of(self, names: Collection[str]) -> float:
        """How many training images there are for each that was searched for one of these, on average and up to 4."""
        sets = Counter(image.searched for image in self.train.images)
        searched = sum(count for own, count in sets.items() for name in names if own is None or name in own)
        return min(len(self.train.images) * len(names) / searched, _MOST_THINNING) if searched else 1


@dataclass(frozen=True)
class Labellers:
    #: The configs of those that mark ``--unlabelled`` images, or with True of those that learn to in a first step.
    chosen: Callable[[StepOptions, bool], list[ConfigData]]
    run: Callable[[Labelling, Model | None, torch.device], Labelled]


@dataclass(frozen=True)
class DataPart:
    #: Whether these are labels for this task.
    fits: Callable[[Labels], bool]
    #: The instances that a model, or a first one, can be trained on or scored on. What is left out is reported.
    usable: Callable[[Labels, Model | None, Framing], Labels]
    #: Where a model should look in unlabelled images, given the user's boxes for them if there are any.
    regions: Callable[[Model, Labels, Labels | None, Framing], Labels]
    #: How many samples an epoch has, given the labels and the step's dataset config.
    sample_count: Callable[[Labels, ConfigData], int]
    #: What a first model should remember about its data, and the type of each of those traits.
    traits: Callable[[Labels], dict[str, Any]] = lambda labels: {}
    trait_forms: Mapping[str, Any] = field(default_factory=dict)
    #: What the old model makes of a step's images, to tell the user before training. It may refuse them.
    survey: Callable[[Model, Labels, Framing], list[str]] = lambda old, labels, framing: []
    labellers: Labellers | None = None
    #: Another task's labels as this one's, where those can be made of them.
    recast: Callable[[Labels], Labels] = lambda labels: labels
    #: As ``usable``, but it keeps these labels although nothing is marked as one. None if absence teaches nothing.
    usable_with_negatives: Callable[[Labels, Collection[str]], Labels] | None = None
