"""The one object that knows a kind of model, so that nothing above it asks which kind it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.core.scores import Scores
from mmikl.errors import InputError
from mmikl.labelling.job import Labelled, Labelling
from mmikl.registry import TASKS
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Recipe, Situation

ConfigData = dict[str, Any]

#: The ``--method`` names that mean the same for every task.
COMMON_METHODS: dict[str, list[dict[str, Any]]] = {
    "ewc": [dict(type="mmikl.EWC")],
    "rw": [dict(type="mmikl.RW")],
    "mas": [dict(type="mmikl.MAS")],
    "afec": [dict(type="mmikl.EWC"), dict(type="mmikl.AFEC")],
    "freeze": [dict(type="mmikl.Freeze")],
    "finetune": [],
}


@dataclass(frozen=True)
class Model:
    """A trained model on disk: a model directory, or a stock config with its weights."""

    task: Task
    config: Path
    weights: Path
    manifest: Manifest
    method_state: Path | None = None
    trusted: bool = False

    @property
    def labels(self) -> LabelSpace:
        return self.manifest.labels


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
class Demo:
    """A drawn data set: label files for two steps and for testing, and the options that train on it quickly."""

    first: Path
    second: Path
    test: Path
    arch: str
    first_options: Mapping[str, Any]
    second_options: Mapping[str, Any]
    method: str


class Task(ABC):
    """Builds a step's config for one kind of model, and exports, runs and scores the result."""

    name: ClassVar[str]
    #: The host's default scope.
    scope: ClassVar[str]
    #: What one label is called in messages, and what several are.
    noun: ClassVar[str]
    nouns: ClassVar[str]
    #: What each ``--method`` name stands for.
    methods: ClassVar[Mapping[str, Sequence[Mapping[str, Any]]]]
    default_method: ClassVar[str]
    #: The type of each trait that it needs in a manifest.
    trait_forms: ClassVar[Mapping[str, Any]] = {}
    #: Whether its models can serve as a ``--detector``.
    finds_boxes: ClassVar[bool] = False
    #: Whether ``--unlabelled`` images serve to keep the old labels. If not, :meth:`labellers` give them the new ones.
    rehearses: ClassVar[bool] = False
    #: Whether labels that fit another task too come to this one only through its name or one of its own methods.
    on_request: ClassVar[bool] = False
    #: The type of its models that have several branches, and the branch that a further one is copied from.
    branched_type: ClassVar[str]
    origin: ClassVar[int] = 0

    @abstractmethod
    def fits_labels(self, labels: Labels) -> bool:
        """Whether these are labels for this task."""

    @abstractmethod
    def check_config(self, config: ConfigData, source: str) -> None:
        """Refuse, by name, a model of the host that cannot even be run."""

    @abstractmethod
    def abilities(self, config: ConfigData) -> tuple[str, ...]:
        """What methods may rely on in this model. One that cannot be taught is refused by name."""

    @abstractmethod
    def method_for(self, name: str | None, config: ConfigData) -> str:
        """What a ``--method`` name, or none, means for this model."""

    def unused_parts(self, config: ConfigData | None) -> tuple[type, ...]:
        """The parts of its named methods that are meant for other models than this one, or with None than a preset."""
        return ()

    @abstractmethod
    def stock_manifest(self, config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
        """The labels of a model that was trained outside mmikl."""

    @abstractmethod
    def usable(self, labels: Labels, model: Model | None, framing: Framing | None = None) -> Labels:
        """The instances that can be trained on or scored. Whatever is left out is reported."""

    @abstractmethod
    def sample_count(self, labels: Labels) -> int:
        """How many training samples these labels make."""

    @abstractmethod
    def check_measure(self, labels: Labels, measure: str | None) -> None:
        """Refuse a measure that these labels cannot give."""

    @abstractmethod
    def traits(self, labels: Labels, old: Model | None) -> dict[str, Any]:
        """What the model should remember about its data."""

    @abstractmethod
    def preset(self, name: str | None, labels: Labels, device: torch.device) -> ConfigData:
        """The stock config of a named architecture, or of the one that suits the device."""

    @abstractmethod
    def resized(self, config: ConfigData, size: tuple[int, int], trained: bool) -> ConfigData:
        """The config at another (width, height) of input. If it is ``trained``, its weights must still fit."""

    @abstractmethod
    def recipe(self, given: Situation) -> Recipe:
        """How to train this model on this data, where the user has not said."""

    @abstractmethod
    def step_config(
        self,
        base: ConfigData,
        manifest: Manifest,
        step: ConfigData,
        train: Path,
        val: Path | None,
        options: StepOptions,
    ) -> ConfigData:
        """``model``, the data loaders' datasets and the evaluator of a step. ``step`` goes into the model."""

    @abstractmethod
    def export_config(self, base: ConfigData, trained: ConfigData, manifest: Manifest) -> ConfigData:
        """The stock config of the model that the step config ``trained`` has trained."""

    @abstractmethod
    def describe(self, base: ConfigData, config: ConfigData, manifest: Manifest) -> list[str]:
        """What the task has chosen for the step, to tell the user before training."""

    def labellers(self, options: StepOptions, first: bool) -> list[dict[str, Any]]:
        """The configs of those that mark ``--unlabelled`` images, or in a ``first`` step of those that learn to."""
        raise InputError(f"No labeller can mark --unlabelled images for a {self.name} model. Leave that out.")

    def label(self, job: Labelling, old: Model | None, device: torch.device) -> Labelled:
        """Run those labellers."""
        raise NotImplementedError

    def trains_on_unlabelled(self, parts: Sequence[Mapping[str, Any]]) -> bool:
        """Whether these methods want rehearsed images among those of each epoch. They may refuse them altogether."""
        raise NotImplementedError

    def rehearsing(self, config: ConfigData, unlabelled: int) -> ConfigData:
        """A step's config, changed so that the new labels are unknown in its last ``unlabelled`` images."""
        raise NotImplementedError

    def weighing_confidences(self, config: ConfigData) -> ConfigData:
        """A step's config, changed so that a model-labelled point weighs less than a true one."""
        return config

    def survey(self, old: Model, labels: Labels, framing: Framing) -> list[str]:
        """What the old model makes of the step's images, to tell the user before training. It may refuse them."""
        return []

    def findings(
        self, old: Model, new: Model, state: Mapping[str, Any], truth: Labels, measure: str, device: torch.device
    ) -> dict[str, Scores]:
        """Scores of the methods' own parts by title, from the ``state`` that they ended the step with."""
        return {}

    def own_branch(
        self, model: ConfigData, student: ConfigData, weights: dict[str, torch.Tensor]
    ) -> tuple[ConfigData, dict[str, torch.Tensor]]:
        """What a branch for the new labels needs of a locked student's stock config and weights."""
        return model, weights

    def export_meta(self, manifest: Manifest) -> dict[str, Any]:
        """What the host expects in a checkpoint's ``meta``."""
        return {}

    @abstractmethod
    def regions(self, model: Model, images: Labels, boxes: Labels | None, framing: Framing) -> Labels:
        """Where ``predict`` should look in unlabelled images, given the user's boxes if there are any."""

    @abstractmethod
    def predict(self, model: Model, labels: Labels, device: torch.device) -> Labels:
        """The model's predictions for the same images, in the same order."""

    @abstractmethod
    def score(self, truth: Labels, predicted: Labels, measure: str | None) -> Scores:
        """Scores for each predicted label that ``truth`` has."""

    @abstractmethod
    def agreement(self, before: Labels, after: Labels) -> Scores:
        """How far the predictions for the labels in ``before`` have moved."""

    @abstractmethod
    def draw(self, image: ImageRecord, labels: LabelSpace, threshold: float) -> np.ndarray:
        """The image in RGB, with those of its predictions that score above ``threshold``."""

    @abstractmethod
    def snippet(self, model: Model, framing: Framing, example: Path, converted: bool) -> list[str]:
        """Lines of Python that run the model on an image, which is ``converted`` if the host cannot read it."""

    @abstractmethod
    def to_onnx(self, model: Model) -> tuple[bytes, float]:
        """The contents of an ONNX file, and the largest gap between its outputs and PyTorch's."""

    def demo(self, folder: Path) -> Demo:
        """Draw a small data set into ``folder``. A task that is ``on_request`` has none."""
        raise NotImplementedError


#: The first line of a snippet for a host.
HOST_IMPORT = "import mmikl  # lets the host import on a current stack"


def image_expression(path: Path, converted: bool) -> str:
    return f"mmikl.read_image({str(path)!r})" if converted else repr(str(path))


def all_tasks() -> dict[str, Task]:
    """One instance of each registered task, by name."""
    TASKS.import_from_location()
    return {task.name: task() for task in TASKS.module_dict.values()}
