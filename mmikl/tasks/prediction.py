"""The part of a task that marks a stream of pictures with a model that is loaded once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.model_dir import Model
from mmikl.core.thresholds import Threshold, open_thresholds
from mmikl.core.video import Picture
from mmikl.tasks.data import Framing

_THUMBNAIL = (16, 16)


class Predictor(ABC):
    """Its methods take pictures one by one and give them back in order, and hold only a batch of them meanwhile."""

    #: Whether it runs ``--detector`` itself. If not, its pictures come with the task's ``regions``.
    finds_subjects = False

    def __init__(self, model: Model, framing: Framing) -> None:
        self.model, self.framing = model, framing

    @property
    @abstractmethod
    def layout(self) -> Labels:
        """The categories and keypoints of its predictions, with no images."""

    @abstractmethod
    def mark(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        """With the predictions for instances, however unsure."""

    @abstractmethod
    def follow(self, frames: Iterable[Picture], rate: float) -> Iterator[Picture]:
        """The same for the frames of one video, with tracks."""

    @abstractmethod
    def trimmed(self, image: ImageRecord) -> ImageRecord:
        """Without what falls short of the threshold, or with none, without what nobody would want as a label."""

    @abstractmethod
    def draw(self, picture: Picture, paths: bool = False) -> np.ndarray:
        """A marked picture in RGB, with its sure predictions, and if asked the paths that led to them."""

    @abstractmethod
    def appearances(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, np.ndarray, np.ndarray]]:
        """Each picture marked, with (N, D) features for N things in it, and (N,) how unsure the model is of each."""


class PointPredictor(Predictor):
    """For labels that are points. Unless there is a threshold, every point is kept: it is easier moved than made."""

    def __init__(self, model: Model, framing: Framing, threshold: Threshold | None = None) -> None:
        super().__init__(model, framing)
        self._least, self._trims = open_thresholds(threshold, model.labels.names), threshold is not None

    @property
    def layout(self) -> Labels:
        labels, category = self.model.labels, self.model.manifest.traits["category"]
        return Labels("", (), (category,), labels.names, labels.skeleton)

    def sure_points(self, picture: Picture) -> Picture:
        """For drawing: each point's score is 1 if it reaches its threshold, and else 0."""

        def judged(each: Instance) -> Instance:
            sure = {
                name: p._replace(score=float((p.score or 0) >= self._least[name])) for name, p in each.points.items()
            }
            return replace(each, points=sure)

        return with_instances(picture, map(judged, picture.image.instances))

    def follow(self, frames: Iterable[Picture], rate: float) -> Iterator[Picture]:
        """A whole frame is always the same subject."""
        return (with_instances(p, (replace(each, track=1) for each in p.image.instances)) for p in self.mark(frames))

    def trimmed(self, image: ImageRecord) -> ImageRecord:
        if not self._trims:
            return image
        kept = (
            replace(each, points={name: p for name, p in each.points.items() if (p.score or 0) >= self._least[name]})
            for each in image.instances
        )
        return replace(image, instances=tuple(each for each in kept if each.points))

    def appearances(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, np.ndarray, np.ndarray]]:
        for picture, features in self.features(self.mark(pictures)):
            yield picture, features, np.array([1 - (each.score or 0) for each in picture.image.instances])

    def features(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, np.ndarray]]:
        """A row for each instance. With no backbone to ask, it is a thumbnail."""
        for picture in pictures:
            yield picture, np.array([_thumbnail(picture, each) for each in picture.image.instances])


def with_instances(picture: Picture, instances: Iterable[Instance]) -> Picture:
    return Picture(replace(picture.image, instances=tuple(instances)), picture.pixels)


def _thumbnail(picture: Picture, instance: Instance) -> np.ndarray:
    left, top, right, bottom = (max(int(edge), 0) for edge in (instance.box or picture.image.frame).corners)
    crop = picture.pixels[top : bottom + 1, left : right + 1]
    return cv2.resize(crop, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel().astype(np.float32)
