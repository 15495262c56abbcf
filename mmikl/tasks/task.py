"""A kind of model, in three parts by who calls them, so that nothing above it asks which kind it has."""

import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmikl.annotations.records import Labels
from mmikl.core.model_dir import Model
from mmikl.core.thresholds import Threshold
from mmikl.networks.onnx_files import OnnxFile
from mmikl.openmmlab.output import WithoutHosts
from mmikl.registry import TASKS
from mmikl.tasks.architecture import ArchitecturePart
from mmikl.tasks.data import DataPart, Framing
from mmikl.tasks.editing import EditingPart
from mmikl.tasks.evaluation import EvaluationPart
from mmikl.tasks.prediction import Predictor
from mmikl.tasks.scenes import SampleData


@dataclass(frozen=True)
class Demo:
    """A drawn data set: label files for two steps and for testing, and the options that train on it quickly."""

    first: Path
    second: Path
    test: Path
    arch: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Task:
    name: str
    #: What one label is called in messages, and what several are.
    noun: str
    nouns: str
    architecture: ArchitecturePart
    data: DataPart
    evaluation: EvaluationPart
    #: Loads a model to mark a stream of pictures.
    predictor: Callable[[Model, Framing, Threshold | None], Predictor] = field(kw_only=True)
    #: If its labels fit another task too: the ``--arch`` and ``--method`` names that ask for this one.
    requested_by: Collection[str] = ()
    #: Finds the subjects of a keypoint model, as ``--detector``.
    find_boxes: Callable[[Model, Labels, torch.device], Labels] | None = None
    #: Makes an ONNX file and checks it against PyTorch, on the image if there is one.
    to_onnx: Callable[[Model, np.ndarray | None], OnnxFile] | None = None
    #: Draws a small data set into a folder.
    demo: Callable[[Path], Demo] | None = None
    editing: EditingPart = field(kw_only=True)
    #: The data sets of its tutorials, by name.
    sample_data: Mapping[str, SampleData] = field(default_factory=dict, kw_only=True)


def all_tasks() -> dict[str, Task]:
    with redirect_stdout(WithoutHosts(sys.stdout)):  # the OneDL fork of MMDetection prints as it is imported
        TASKS.import_from_location()
    return {task.name: task for task in (make() for make in TASKS.module_dict.values())}


def task_of(model: Model) -> Task:
    return all_tasks()[model.manifest.task]
