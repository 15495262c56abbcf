"""The part of a task that runs a trained model, and scores and shows its predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from mmikl.annotations.records import Labels
from mmikl.core.examination import Agreement, Examination
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.core.point_scoring import KeypointExamination
from mmikl.core.scores import Scores
from mmikl.core.video import Picture
from mmikl.tasks.data import Framing

#: The first line of a snippet for a host.
HOST_IMPORT = "import mmikl  # first, so that OpenMMLab imports with current PyTorch and NumPy"


def image_expression(path: Path, converted: bool) -> str:
    return f"mmikl.read_image({str(path)!r})" if converted else repr(str(path))


@dataclass(frozen=True)
class EvaluationPart:
    #: The model's predictions for the same images, in the same order.
    predict: Callable[[Model, Labels, torch.device], Labels]
    #: From the truth, the predictions and a measure or none: scores for each predicted label that the truth has.
    score: Callable[[Labels, Labels, str | None], Scores]
    #: Refuses a measure that these labels cannot give.
    check_measure: Callable[[Labels, str | None], object]
    #: How far the first predictions have moved in the second, given each label's threshold and the images' labels.
    agreement: Callable[[Labels, Labels, Mapping[str, float], Labels], Agreement]
    #: The picture in RGB, with those of its predictions that score above a threshold.
    draw: Callable[[Picture, LabelSpace, float], np.ndarray]
    #: Lines of Python that run the model on an image. The last argument says if the host cannot read that file.
    snippet: Callable[[Model, Framing, Path, bool], list[str]]
    #: As ``score``, given each label's threshold too, and with all that lies behind the scores.
    examine: Callable[[Labels, Labels, str | None, Mapping[str, float]], Examination] = KeypointExamination
