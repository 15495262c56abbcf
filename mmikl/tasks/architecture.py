"""The part of a task that knows its networks and their configs. A step is planned and exported through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.tasks.data import StepData
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Parts, Recipe, Situation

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
class Draft:
    """What a task makes a step's config from.

    Attributes:
        base: The stock config that the step starts from.
        step: Goes into the model's config as it is.
        flip: False if the images must not be mirrored.
        train, val: The COCO files that the step will read.
    """

    base: ConfigData
    data: StepData
    step: ConfigData
    flip: bool
    train: Path
    val: Path | None
    options: StepOptions


@dataclass(frozen=True)
class ArchitecturePart:
    #: The host's default scope.
    scope: str
    #: What each ``--method`` name stands for.
    methods: Mapping[str, Parts]
    default_method: str
    #: Refuses, by name, a model of the host that cannot even be run. It takes the config and its name.
    check_config: Callable[[ConfigData, str], None]
    #: What methods may rely on in a config's model. One that cannot be taught is refused by name.
    abilities: Callable[[ConfigData], Sequence[str]]
    #: The labels of a model that was trained outside mmikl, from its config, its checkpoint and its name.
    stock_manifest: Callable[[ConfigData, Mapping[str, Any], str], Manifest]
    #: The stock config of a named architecture, or with no name of the one that suits the device.
    preset: Callable[[str | None, Labels, torch.device], ConfigData]
    #: The config at another (width, height) of input. The last argument says if trained weights must still fit.
    resized: Callable[[ConfigData, tuple[int, int], bool], ConfigData]
    #: How to train this model on this data, where the user has not said.
    recipe: Callable[[Situation], Recipe]
    #: A step's ``model``, the datasets of its data loaders, and its evaluator.
    step_config: Callable[[Draft], ConfigData]
    #: The stock config of the result, from the stock config that the step started from and the step's own.
    export_config: Callable[[ConfigData, ConfigData, Manifest], ConfigData]
    #: What the task has chosen for the step, in words, from the same two configs.
    describe: Callable[[ConfigData, ConfigData, LabelSpace], list[str]]
    #: The part that the default method gains where some images were not searched for a new label.
    filling: str | None = None
    #: What a ``--method`` name, or none, means for this model. None stands for the default.
    method_for: Callable[[str | None, ConfigData], str | None] = lambda name, config: name
    #: The parts of its named methods that are meant for other models than this one, or with None than a preset.
    unused_parts: Callable[[ConfigData | None], tuple[type, ...]] = lambda config: ()
    #: What the host expects in a checkpoint's ``meta``.
    export_meta: Callable[[LabelSpace], ConfigData] = lambda labels: {}
    #: The type of its models that have several branches, and the branch that a further one is copied from.
    branched_type: str = ""
    origin: int = 0
    #: What a new branch needs of a locked student's stock config, its step's model config and its weights.
    own_branch: Callable[[ConfigData, ConfigData, dict[str, Tensor]], tuple[ConfigData, dict[str, Tensor]]] = (
        lambda model, student, weights: (model, weights)
    )
