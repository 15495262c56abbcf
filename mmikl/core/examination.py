"""What a task finds when it sets predictions against labels, in terms that fit every task."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmikl.annotations.records import Box, Labels
from mmikl.core.bootstrap import Sample
from mmikl.core.scores import Measured

#: A table by columns. None is an empty cell.
Columns = dict[str, Sequence[str | float | None]]


class Mistake(NamedTuple):
    """One thing that went wrong in the image with the index ``image``.

    Attributes:
        text: What happened, in a few words that follow the label's name.
        size: How bad it is, for ranking it among those of its kind.
        place: The box, or the one round a keypoint and its prediction.
        subject: Equal where two models are wrong about the same thing.
        instance: For a keypoint, the index of its instance in the image.
    """

    image: int
    label: str
    kind: str
    text: str
    size: float
    place: Box
    subject: Hashable = None
    instance: int | None = None


class Curve(NamedTuple):
    """(n, 2) places from 0 to 1, and those of the working threshold and the best one."""

    places: np.ndarray
    working: tuple[float, float] | None = None
    best: tuple[float, float] | None = None


class Curves(NamedTuple):
    """Each label's curve. ``across`` and ``up`` name the axes, and the first ends at ``end``."""

    title: str
    across: str
    end: str
    up: str
    by_label: dict[str, Curve]


class Confusion(NamedTuple):
    """``counts[i, j]`` true boxes of ``names[i]`` were taken for ``names[j]``. The last row and column: background."""

    names: tuple[str, ...]
    counts: np.ndarray


class Best(NamedTuple):
    """The threshold at which a class has its highest F1, and what it gives there, in percent."""

    threshold: float
    precision: float
    recall: float
    f1: float


class Examination(ABC):
    """One model's predictions against the labels. All but the scores is worked out only when it is asked for."""

    sample: Sample

    @abstractmethod
    def mistakes(self) -> list[Mistake]: ...

    @abstractmethod
    def curves(self) -> Curves: ...

    @abstractmethod
    def errors(self) -> tuple[Columns, Columns]:
        """A row for each image or instance: the columns that say which it is, and those that say what went wrong."""

    def confusion(self) -> Confusion | None:
        return None

    def best_thresholds(self) -> dict[str, Best]:
        return {}


class Agreement(NamedTuple):
    """A model's predictions against an old model's: as scores, as the shift in confidence, and one by one."""

    sample: Sample
    confidences: Sample
    moves: Sequence[Mistake]


@dataclass(frozen=True)
class Inspection:
    """A model on one set of images, and an old model beside it if there is one.

    Attributes:
        truth: The images' labels.
        after: The model's predictions, and ``before`` the old model's.
        now: The first against the labels, and ``then`` the second, where that gave any score.
        moves: Where the two differ.
    """

    measured: Measured
    thresholds: Mapping[str, float]
    truth: Labels
    after: Labels
    now: Examination | None = None
    before: Labels | None = None
    then: Examination | None = None
    moves: Sequence[Mistake] = ()
