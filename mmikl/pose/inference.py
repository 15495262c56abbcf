"""Runs a stock keypoint model over labelled or boxed instances, in batches."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from torch.nn.functional import adaptive_avg_pool2d

from mmikl.annotations.records import ImageRecord, Instance, Labels, Point
from mmikl.core.console import track
from mmikl.core.model_dir import Model
from mmikl.core.thresholds import Threshold
from mmikl.core.video import Picture
from mmikl.networks.feeding import Feeder, Sample, backbone_maps, pictures_of
from mmikl.openmmlab.scope import host_scope
from mmikl.pose.dataset import sample_info
from mmikl.pose.drawing import draw_keypoints
from mmikl.pose.framing import chosen_subjects
from mmikl.pose.metainfo import to_metainfo
from mmikl.tasks.data import Framing
from mmikl.tasks.prediction import PointPredictor, with_instances
from mmikl.tasks.task import task_of

_FEATURES = 1024


def predict_keypoints(
    model: Model,
    labels: Labels,
    device: torch.device,
    run: Callable[[Model, Labels, torch.device], Iterator[Any]] | None = None,
) -> Labels:
    """One prediction for each instance, made from its box alone. ``run`` may take the place of the stock network."""
    given = [instance for _, instance in labels.instances()]
    if run:
        with host_scope("mmpose"):
            results = track(run(model, labels, device), "Predicting", len(given))
            found = [_predicted(model, *pair) for pair in zip(given, results, strict=True)]
    else:
        marked = KeypointPredictor(model, Framing(device=device)).mark(
            pictures_of(i for i in labels.images if i.instances)
        )
        found = list(track((each for image, _ in marked for each in image.instances), "Predicting", len(given)))
    category, space = model.manifest.traits["category"], model.labels
    return Labels(labels.source, labels.with_instances(found).images, (category,), space.names, space.skeleton)


def _predicted(model: Model, instance: Instance, result: Any) -> Instance:
    assert instance.box is not None
    centre = np.reshape(instance.box.corners, (2, 2)).mean(0)
    # Sub-pixel decoding divides by zero on a perfectly flat map.
    places = np.where(np.isfinite(result.keypoints[0]), result.keypoints[0], centre).tolist()
    scores = np.nan_to_num(result.keypoint_scores[0]).tolist()
    points = {name: Point(x, y, 2, s) for name, (x, y), s in zip(model.labels.names, places, scores, strict=True)}
    score = sum(scores) / len(scores)
    return Instance(model.manifest.traits["category"], instance.box, points, score=score, track=instance.track)


def _is_for_classes(threshold: Threshold | None, model: Model) -> bool:
    """A file of `eval` has a detector's thresholds. A number is for the points."""
    if isinstance(threshold, Mapping):
        return threshold.keys().isdisjoint(model.labels.names)
    return isinstance(threshold, str | Path) and Path(threshold).is_file()


class KeypointPredictor(PointPredictor):
    """A top-down model, behind the framing's detector if there is one."""

    def __init__(self, model: Model, framing: Framing, threshold: Threshold | None = None) -> None:
        per_class = threshold if framing.detector and _is_for_classes(threshold, model) else None
        super().__init__(model, framing, threshold if per_class is None else None)
        self._feeder = Feeder(model, "mmpose", framing.device)
        self._feeder.network.test_cfg.pop("output_keypoint_indices", None)  # it would hide some of the named keypoints
        self._flip = dict(flip_indices=parse_pose_metainfo(to_metainfo(model.labels))["flip_indices"])
        if detector := framing.detector:
            self.finds_subjects, self._classes = True, set(chosen_subjects(framing, model))
            self._finder = task_of(detector).predictor(detector, Framing(device=framing.device), per_class)

    def mark(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        return self._posed(self._sure(self._subjects(pictures)) if self.finds_subjects else pictures)

    def follow(self, frames: Iterable[Picture], rate: float) -> Iterator[Picture]:
        if not self.finds_subjects:
            return super().follow(frames, rate)
        from mmikl.openmmlab.tracking import tracked  # it imports MMDetection, which keypoints alone do not need

        # A detector may waver between two of the classes that it is asked for.
        return self._posed(self._sure(tracked(self._subjects(frames), rate, self._finder.trimmed, by_class=False)))

    def draw(self, picture: Picture, paths: bool = False) -> np.ndarray:
        return draw_keypoints(self.sure_points(picture), self.model.labels, 0.5)

    def features(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, np.ndarray]]:
        """The backbone's last map, on a grid that is the finer the fewer channels it has."""

        def pooled(batch: Any) -> np.ndarray:
            (*_, last), _ = backbone_maps(self._feeder.network, batch)
            return adaptive_avg_pool2d(last, math.ceil((_FEATURES / last.shape[1]) ** 0.5)).flatten(1).cpu().numpy()

        return ((picture, np.array(rows)) for picture, rows in self._feeder.results(pictures, self._infos, pooled))

    def _subjects(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        for picture in self._finder.mark(pictures):
            yield with_instances(picture, (each for each in picture.image.instances if each.category in self._classes))

    def _sure(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        return (Picture(self._finder.trimmed(image), pixels) for image, pixels in pictures)

    def _infos(self, image: ImageRecord) -> list[Sample]:
        return [sample_info(image, each, self.model.labels.names) | self._flip for each in image.instances]

    def _posed(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        def run(batch: Any) -> list[Any]:
            return [sample.pred_instances for sample in self._feeder.network.test_step(batch)]

        for picture, results in self._feeder.results(pictures, self._infos, run):
            pairs = zip(picture.image.instances, results, strict=True)
            yield with_instances(picture, (_predicted(self.model, *pair) for pair in pairs))
