"""What every student for detection has."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from mmengine.config import ConfigDict
from torch import Tensor, nn

from mmikl.det.searched import searched_for
from mmikl.errors import InputError
from mmikl.methods.passes import Batch
from mmikl.registry import MODELS, type_name
from mmikl.step.student import IncrementalModel

_PREFIX = "Incremental"
#: A logit whose probability is nothing beside any other's, and that every loss still takes.
NO_CHANCE = -50.0


def wrong_part(*parts: tuple[Any, Sequence[str]]) -> str | None:
    """Names the first part whose type is not among those given with it."""
    faults = (
        f"has a {type_name(part)} where mmikl needs a {kinds[0]}"
        for part, kinds in parts
        if type_name(part) not in kinds
    )
    return next(faults, None)


class IncrementalDetector(IncrementalModel):
    """Mixed in ahead of a stock detector, whose heads get a row for every label of the step.

    A sample's ``ignored_instances`` are never background, and nor is an object of a new class that its
    image was not ``searched`` for. Such an object of an old class is the business of the step's methods.

    Args:
        step: The arguments of :meth:`IncrementalModel.begin_step`.
        detector: The old model's stock arguments.
    """

    task = "det"

    def __init__(self, step: Mapping[str, Any], **detector: Any) -> None:
        super().__init__(**ConfigDict(self.for_classes(detector, sum(map(len, step["labels"])))))
        if self.train_cfg:
            self.wrap_assigners()
        self.begin_step(**step)

    @classmethod
    @abstractmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        """Why this configuration of the detector cannot be taught, if it cannot."""

    @classmethod
    @abstractmethod
    def class_heads(cls, model: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The parts of a model's config that hold ``num_classes``."""

    @classmethod
    def for_classes(cls, model: Mapping[str, Any], count: int) -> dict[str, Any]:
        """The model's config for ``count`` classes."""
        grown = deepcopy(dict(model))
        for head in cls.class_heads(grown):
            head["num_classes"] = count
        return grown

    @classmethod
    def rate_factors(cls) -> dict[str, float]:
        """In a later step, the learning rate's factor for the parameters whose names contain a key."""
        return {}

    def unsearched(self, batch: Batch) -> Tensor:
        """(B, K): the new classes that nobody has looked for in each image."""
        labels, device = self.step.labels, batch.inputs.device
        new = torch.arange(len(labels.old), len(labels.names), device=device)
        unknown = torch.stack([~searched_for(sample, new, are_new=True) for sample in batch.samples])
        return nn.functional.pad(unknown, (len(labels.old), 0))

    @abstractmethod
    def wrap_assigners(self) -> None:
        """Make the assigners leave a sample's ``ignored_instances`` out of the background."""


def student_for(model: Mapping[str, Any]) -> type[IncrementalDetector]:
    """The student for a model's config, whether that names the stock detector or the student itself."""
    MODELS.import_from_location()
    students = {
        name.removeprefix(_PREFIX): student
        for name, student in MODELS.module_dict.items()
        if isinstance(student, type) and issubclass(student, IncrementalDetector)
    }
    name = type_name(model).removeprefix(_PREFIX)
    if name not in students:
        fault: str | None = f"is a {name}, and mmikl can teach: {', '.join(sorted(students))}"
    else:
        fault = students[name].fault(model)
    if fault:
        raise InputError(f"The model {fault}. docs/models.md shows how to register an adapter for another.")
    return students[name]
