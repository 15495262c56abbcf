"""Compares predicted keypoints with labels, or with an earlier model's predictions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from mmikl.annotations.records import Box, Labels
from mmikl.core.bootstrap import Sample, sample_of_means, tallied
from mmikl.core.confidences import Sighting, confidence_shift
from mmikl.core.examination import Agreement, Columns, Curve, Curves, Examination, Mistake
from mmikl.core.point_metrics import PointErrors, per_point, score_points
from mmikl.core.scores import Scores

#: Where the curves of error end: in millimetres, or else as a share of the box's longest side.
_FURTHEST_MM, _FURTHEST_SHARE = 8, 0.2
_POINTS_PER_CURVE = 81


def _point_errors(truth: Labels, predicted: Labels) -> list[PointErrors]:
    errors = []
    for (image, true), (_, guess) in zip(truth.instances(), predicted.instances(), strict=True):
        assert true.box is not None
        pixels = [
            math.dist(true.points[name][:2], guess.points[name][:2]) if name in true.points else math.nan
            for name in predicted.keypoints
        ]
        errors.append(PointErrors(np.array(pixels), max(true.box[2:]), true.head_size, image.spacing))
    return errors


def score_keypoints(truth: Labels, predicted: Labels, measure: str | None = None) -> Scores:
    """``predicted`` has the same instances as ``truth``, in the same order. A point that is not marked is unknown."""
    return score_points(predicted.keypoints, _point_errors(truth, predicted), measure)


class KeypointExamination(Examination):
    """As :func:`score_keypoints`. Every point is scored however unsure the model is, so ``thresholds`` play no part."""

    def __init__(
        self, truth: Labels, predicted: Labels, measure: str | None = None, thresholds: Mapping[str, float] = {}
    ) -> None:
        errors = _point_errors(truth, predicted)
        scores = score_points(predicted.keypoints, errors, measure)
        columns = [predicted.keypoints.index(name) for name in scores.values]
        self._truth, self._predicted, self._names = truth, predicted, list(scores.values)
        self._places = [(index, own) for index, i in enumerate(truth.images) for own in range(len(i.instances))]
        self._unit = "mm" if all(image.spacing for image in truth.images) else "px"
        #: (instances, K) in that unit, and on the scale on which errors of different instances compare.
        self._distances = per_point(errors, f"MRE ({self._unit})")[:, columns]
        sides = np.array([[each.box_side] for each in errors])
        self._sizes = self._distances / (_FURTHEST_MM if self._unit == "mm" else _FURTHEST_SHARE * sides)

        instances, labels = np.nonzero(~np.isnan(self._distances))
        where = labels, np.array(self._places)[instances, 0], (len(columns), len(truth.images))
        sums = {
            each: tallied(*where, per_point(errors, each)[:, columns][instances, labels]) for each in scores.measures
        }
        self.sample = sample_of_means(scores, tallied(*where), sums)

    def mistakes(self, wording: str = "is {} off") -> list[Mistake]:
        found = []
        for row, column in np.argwhere(self._distances > 0).tolist():
            (image, own), name = self._places[row], self._names[column]
            ends = (each.images[image].instances[own].points[name] for each in (self._truth, self._predicted))
            text = wording.format(f"{self._distances[row, column]:.1f} {self._unit}")
            size = float(self._sizes[row, column])
            found.append(Mistake(image, name, "distance", text, size, Box.around(ends), (own, name), own))
        return found

    def curves(self) -> Curves:
        steps, curves = np.linspace(0, 1, _POINTS_PER_CURVE), {}
        for name, sizes in zip(self._names, self._sizes.T, strict=True):
            known = np.sort(sizes[~np.isnan(sizes)])
            curves[name] = Curve(np.column_stack([steps, np.searchsorted(known, steps, "right") / len(known)]))
        across, end = ("error (mm)", _FURTHEST_MM) if self._unit == "mm" else ("error / box side", _FURTHEST_SHARE)
        return Curves("The share of points within each distance", across, str(end), "points", curves)

    def errors(self) -> tuple[Columns, Columns]:
        images = [self._truth.images[index] for index, _ in self._places]
        which: Columns = dict(image=[each.name for each in images], path=[str(each.path) for each in images])
        which["instance"] = [own + 1 for _, own in self._places]
        rows = [[None if math.isnan(each) else each for each in row] for row in self._distances.tolist()]
        known = [{n: each for n, each in zip(self._names, row, strict=True) if each is not None} for row in rows]
        wrong: Columns = {
            "points": [len(each) for each in known],
            f"mean error in {self._unit}": [fmean(each.values()) if each else None for each in known],
            "worst point": [max(each, key=each.__getitem__, default=None) for each in known],
        }
        return which, wrong | {f"{name} ({self._unit})": [row[k] for row in rows] for k, name in enumerate(self._names)}


def keypoint_agreement(
    before: Labels, after: Labels, thresholds: Mapping[str, float], truth: Labels | None = None
) -> Agreement:
    """How far each old keypoint has moved, the share that has stayed close, and its confidence before and after."""
    unit, close = ("mm", "SDR@2mm") if all(image.spacing for image in before.images) else ("px", "PCK@0.1")
    examined = KeypointExamination(before, after, f"MRE ({unit})")
    sample, moved = examined.sample, f"moved ({unit})"
    headings = {sample.scores.measure: moved, close: f"{close} on the old points"}
    sightings = {
        name: [
            Sighting(index, name, old.points[name].score or 0.0, new.points[name].score or 0.0)
            for index, (first, second) in enumerate(zip(before.images, after.images, strict=True))
            for old, new in zip(first.instances, second.instances, strict=True)
        ]
        for name in sample.scores.values
    }
    values = {
        name: {heading: row[measure] for measure, heading in headings.items()}
        | {"confidence before": fmean(each.before for each in sightings[name])}
        | {"confidence after": fmean(each.after for each in sightings[name])}
        for name, row in sample.scores.values.items()
    }

    def weighted(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {headings[measure]: each for measure, each in sample.weighted(weights).items() if measure in headings}

    return Agreement(
        Sample(replace(sample.scores, measure=moved, values=values), sample.seen, weighted),
        confidence_shift((each for own in sightings.values() for each in own), len(before.images), thresholds),
        examined.mistakes("moved by {}"),
    )
