"""What every student for detection has."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from mmengine.config import ConfigDict

from mmikl.errors import InputError
from mmikl.registry import MODELS
from mmikl.step.student import IncrementalModel

_PREFIX = "Incremental"
#: A logit whose probability is nothing beside any other's, and that every loss still takes.
NO_CHANCE = -50.0


def kind(config: Any) -> str:
    """The ``type`` of a part of a config, without the host's scope."""
    return str(config.get("type")).removeprefix("mmdet.") if isinstance(config, dict) else type(config).__name__


def is_unlabelled(sample: Any) -> bool:
    """Whether nobody has looked for the step's new classes in this image."""
    return bool(sample.get("unlabelled"))


def wrong_part(*parts: tuple[Any, Sequence[str]]) -> str | None:
    """Names the first part whose type is not among those given with it."""
    faults = (f"has a {kind(part)} where mmikl needs a {kinds[0]}" for part, kinds in parts if kind(part) not in kinds)
    return next(faults, None)


class IncrementalDetector(IncrementalModel):
    """Mixed in ahead of a stock detector, whose heads get a row for every label of the step.

    A sample's ``ignored_instances`` are never background, and nor is a new object in a sample that is
    ``unlabelled``.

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
    name = kind(model).removeprefix(f"mmikl.{_PREFIX}")
    if name not in students:
        fault: str | None = f"is a {name}, and mmikl can teach: {', '.join(sorted(students))}"
    else:
        fault = students[name].fault(model)
    if fault:
        raise InputError(f"The model {fault}. docs/models.md shows how to register an adapter for another.")
    return students[name]
