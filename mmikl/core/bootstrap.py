"""Intervals for scores and their changes, from drawing the images again with replacement."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from mmikl.core.scores import CHANGE, Bounds, Intervals, Scores, excludes_zero

RESAMPLES = 1000
#: With fewer, even a change on every image is more likely than 5% to be chance.
FEWEST_IMAGES = 5
_TAIL = 0.025
_MOST_WEIGHTS_AT_ONCE = 2_000_000
_DIGITS = 4


@dataclass(frozen=True)
class Sample:
    """Scores for K labels on N images, which can be worked out again with each image counted any number of times.

    Attributes:
        seen: (K, N) whether an image has the label. Labels come in the order of ``scores.values``.
        weighted: From (N, B) weights, each measure's (K, B) values, with NaN where there is nothing to measure.
    """

    scores: Scores
    seen: np.ndarray
    weighted: Callable[[np.ndarray], Mapping[str, np.ndarray]]

    @cached_property
    def _resampled(self) -> dict[str, np.ndarray]:
        blocks = [self.weighted(weights) for weights in _resamples(self.seen.shape[1])]
        return {measure: np.hstack([block[measure] for block in blocks]) for measure in blocks[0]}

    def _rows(self, labels: Sequence[str]) -> np.ndarray:
        return np.isin(list(self.scores.values), labels)

    def image_count(self, labels: Sequence[str]) -> int:
        return int(self.seen[self._rows(labels)].any(0).sum())

    def means(self, labels: Sequence[str]) -> dict[str, np.ndarray]:
        """Each measure's mean over the labels in every resample. Those of two samples of the same images pair up."""
        rows = self._rows(labels)
        own = {measure: values[rows] for measure, values in self._resampled.items()}
        return {
            measure: ratio(np.nan_to_num(v).sum(0, np.float64), (~np.isnan(v)).sum(0)) for measure, v in own.items()
        }


def _resamples(images: int) -> Iterator[np.ndarray]:
    """How often each image is drawn, in blocks of (N, B). It depends on nothing but their number."""
    rng, size = np.random.default_rng(0), max(1, _MOST_WEIGHTS_AT_ONCE // images)
    for start in range(0, RESAMPLES, size):
        drawn = rng.integers(images, size=(min(size, RESAMPLES - start), images))
        yield np.stack([np.bincount(each, minlength=images) for each in drawn], 1, dtype=np.float32)


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where ``below`` is 0."""
    return above / np.where(below > 0, below, np.nan)


def tallied(
    labels: np.ndarray, images: np.ndarray, shape: tuple[int, int], values: np.ndarray | None = None
) -> np.ndarray:
    """(K, N) how many things each label has in each image, or the sum of their ``values``."""
    return np.bincount(labels * shape[1] + images, values, math.prod(shape)).reshape(shape).astype(np.float64)


def sample_of_means(scores: Scores, counts: np.ndarray, sums: Mapping[str, np.ndarray]) -> Sample:
    """For measures that are plain means, from their (K, N) sums and the number of things in each of those."""

    def weighted(weights: np.ndarray) -> dict[str, np.ndarray]:
        total = counts @ weights
        return {measure: ratio(each @ weights, total) for measure, each in sums.items()}

    return Sample(scores, counts > 0, weighted)


def _bounds(low: float, high: float) -> Bounds:
    return round(float(low), _DIGITS) + 0.0, round(float(high), _DIGITS) + 0.0


def _reach(images: int, tail: float) -> float:
    """How many of the resamples' deviations leave ``tail`` outside. On few images they are too small and unsure."""
    return math.sqrt(images / (images - 1)) * float(stdtrit(images - 1, 1 - tail))


def _groups(labels: Sequence[str], means: Iterable[Sequence[str]]) -> list[tuple[str, ...]]:
    """Each of the labels alone, and the part that they have in each mean."""
    parts = (tuple(label for label in labels if label in members) for members in map(set, means))
    return [group for group in dict.fromkeys([*((label,) for label in labels), *parts]) if group]


def with_intervals(sample: Sample, means: Iterable[Sequence[str]] = ()) -> Scores:
    """The scores with a 95% interval for each measure of each label, and of each of the ``means`` over labels.

    These are percentiles of the resamples, moved outwards by Student's t to make up for few images.
    """
    intervals = []
    for group in _groups(list(sample.scores.values), means):
        if (images := sample.image_count(group)) >= FEWEST_IMAGES:
            tail = ndtr(-_reach(images, _TAIL))
            known = {measure: each[~np.isnan(each)] for measure, each in sample.means(group).items()}
            bounds = {key: _bounds(*np.quantile(each, [tail, 1 - tail])) for key, each in known.items() if len(each)}
            intervals.append(Intervals(group, bounds))
    return replace(sample.scores, intervals=tuple(intervals))


class _Change(NamedTuple):
    """A change in the main measure, its deviation over the resamples, and how many images it rests on."""

    size: float
    deviation: float
    images: int

    def bounds(self, tail: float, most: float = math.inf) -> Bounds:
        margin = self.deviation * _reach(self.images, tail)
        return _bounds(max(self.size - margin, -most), min(self.size + margin, most))


def _shared_tail(changes: Sequence[_Change]) -> float:
    """Benjamini and Hochberg's rule: the widest tail, r/K of the usual one, at which r of K changes stand out."""
    tail = _TAIL
    while changes:
        standing_out = sum(excludes_zero(each.bounds(tail)) for each in changes)
        if (allowed := _TAIL * max(standing_out, 1) / len(changes)) >= tail:
            break
        tail = allowed
    return tail


def with_changes(earlier: Sample, later: Sample, means: Sequence[Sequence[str]] = ()) -> Scores:
    """The earlier scores with their intervals, and those of the change, for which both models get the same resamples.

    The intervals of single labels allow for their number, or one label in forty would seem to have got worse by chance
    alone. That can lie too far out for percentiles, so these are the change plus and minus a multiple of its deviation.
    """
    scores, changes = with_intervals(earlier, means), {}
    now, then = later.scores.main, scores.main
    for group in _groups(scores.scored(now), means):
        if (images := later.image_count(group)) >= FEWEST_IMAGES:
            deviation = np.nanstd(later.means(group)[scores.measure] - earlier.means(group)[scores.measure])
            changes[group] = _Change(fmean(now[label] - then[label] for label in group), float(deviation), images)
    tail = _shared_tail([change for group, change in changes.items() if len(group) == 1])
    most = 100 if scores.higher_is_better else math.inf  # all such measures are in percent
    intervals = {frozenset(each.labels): each for each in scores.intervals}
    for group, change in changes.items():
        own = intervals.get(frozenset(group), Intervals(group, {}))
        bounds = change.bounds(tail if len(group) == 1 else _TAIL, most)
        intervals[frozenset(group)] = replace(own, bounds=own.bounds | {CHANGE: bounds})
    return replace(scores, intervals=tuple(intervals.values()))
