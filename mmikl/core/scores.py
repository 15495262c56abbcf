"""Scores for each label, and the transfer metrics of a sequence of steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

Bounds = tuple[float, float]
#: Among an earlier model's intervals: the later model's main measure minus its own.
CHANGE = "change"
#: What a detector gives at its working threshold.
PRECISION, RECALL, BOXES = "precision", "recall", "boxes"
#: How many predictions reach the threshold, of the old model and of the new one.
SURE_BEFORE, SURE_AFTER = "count before", "count after"
#: The columns that count, and so add up over labels.
TALLIES = (BOXES, SURE_BEFORE, SURE_AFTER)


@dataclass(frozen=True)
class Intervals:
    """For one label or the mean over several: where each measure would lie on other images of the same kind."""

    labels: tuple[str, ...]
    bounds: dict[str, Bounds]


@dataclass(frozen=True)
class Scores:
    """Several measures for each label that could be scored.

    Attributes:
        measure: The measure that summaries use, such as ``'MRE (mm)'``.
        higher_is_better: The direction of that measure.
        values: ``values[label][measure]``.
        counts: How many true points or boxes each label's values rest on.
        intervals: Of those labels and means that have enough images; see :mod:`mmikl.core.bootstrap`.
    """

    measure: str
    higher_is_better: bool
    values: dict[str, dict[str, float]]
    counts: dict[str, int]
    intervals: tuple[Intervals, ...] = ()

    @property
    def measures(self) -> list[str]:
        """Every measure, the main one first."""
        return list(dict.fromkeys([self.measure, *(name for row in self.values.values() for name in row)]))

    @property
    def main(self) -> dict[str, float]:
        """Each label's value of the main measure."""
        return {label: row[self.measure] for label, row in self.values.items()}

    def mean(self, labels: Iterable[str] | None = None, measure: str | None = None) -> float | None:
        """The mean over those of ``labels`` that have a score, or None if none has."""
        rows = [self.values.get(label, {}) for label in (self.values if labels is None else labels)]
        values = [row[measure or self.measure] for row in rows if (measure or self.measure) in row]
        return fmean(values) if values else None

    def total(self, labels: Iterable[str], tally: str | None = None) -> int:
        """The sum of one of the ``TALLIES`` over scored labels, or of their counts."""
        return sum(round(self.values[label].get(tally, 0)) if tally else self.counts[label] for label in labels)

    def scored(self, labels: Iterable[str]) -> list[str]:
        """Those of ``labels`` that have a score."""
        return [label for label in labels if label in self.values]

    def interval(self, labels: Iterable[str], measure: str | None = None) -> Bounds | None:
        """Of the mean over those of ``labels`` that have a score."""
        wanted = set(self.scored(labels))
        bounds = next((each.bounds for each in self.intervals if set(each.labels) == wanted), {})
        return bounds.get(measure or self.measure)

    def relabelled(self, names: Mapping[str, str]) -> "Scores":
        """Each label under the name that ``names`` gives it. One that gets none goes, and so do its means."""
        kept = (each for each in self.intervals if names.keys() >= set(each.labels))
        return replace(
            self,
            values={names[label]: row for label, row in self.values.items() if label in names},
            counts={names[label]: count for label, count in self.counts.items() if label in names},
            intervals=tuple(replace(each, labels=tuple(names[label] for label in each.labels)) for each in kept),
        )


@dataclass(frozen=True)
class Measured:
    """All that is known of a model from one set of images.

    Attributes:
        scores: Against the images' labels.
        earlier: The old model's, against the same labels.
        agreement: Against the old model's predictions.
        confidences: How the confidences differ from the old model's.
    """

    scores: Scores | None = None
    earlier: Scores | None = None
    agreement: Scores | None = None
    confidences: Scores | None = None

    @property
    def compared(self) -> list[str]:
        """The labels on which both models have a score."""
        return self.earlier.scored(self.scores.values) if self.scores and self.earlier else []

    def change(self, labels: Iterable[str]) -> float:
        """In the main measure, the mean over some ``compared`` labels of the new score minus the old."""
        assert self.scores and self.earlier
        now, then, measure = self.scores.values, self.earlier.values, self.scores.measure
        return fmean(now[label][measure] - then[label][measure] for label in labels)

    def drop(self, labels: Iterable[str]) -> float:
        """The same, but positive where they got worse, whichever way the measure runs."""
        assert self.scores
        return -self.change(labels) if self.scores.higher_is_better else self.change(labels)

    def is_beyond_noise(self, labels: Iterable[str]) -> bool:
        """Whether the interval of their change leaves out 0."""
        assert self.earlier
        return excludes_zero(self.earlier.interval(labels, CHANGE))


def excludes_zero(bounds: Bounds | None) -> bool:
    return bounds is not None and (bounds[0] > 0 or bounds[1] < 0)


@dataclass(frozen=True)
class ScoreMatrix:
    """``rows[i][label]`` is a label's score after step ``i``; ``steps[j]`` are the labels that step ``j`` brought.

    A transfer is positive where the model improved, whichever way the measure runs. It is None where no
    earlier label has a score both then and now.
    """

    steps: Sequence[Sequence[str]]
    rows: Sequence[Mapping[str, float]]
    measure: str
    higher_is_better: bool

    def group_score(self, after: int, group: int) -> float | None:
        """The mean score, after one step, of the labels that another brought."""
        return self._mean(after, self.steps[group])

    def average(self, after: int) -> float | None:
        """AAA: the mean over every label learned so far. It averages labels, not steps."""
        return self._mean(after, [label for step in self.steps[: after + 1] for label in step])

    def average_transfer(self, after: int) -> float | None:
        """AT: the mean over the earlier steps of how far their labels have improved since they were learned."""
        gains = self.gains(after)
        groups = ([gains[label] for label in step if label in gains] for step in self.steps)
        return fmean(map(fmean, filter(None, groups))) if gains else None

    def maximal_transfer(self, after: int) -> float | None:
        """MT: the largest improvement of any one old label."""
        return max(self.gains(after).values(), default=None)

    def _mean(self, after: int, labels: Sequence[str]) -> float | None:
        values = [self.rows[after][label] for label in labels if label in self.rows[after]]
        return fmean(values) if values else None

    def gains(self, after: int) -> dict[str, float]:
        """How far each old label has improved since it was learned."""
        sign, now = (1 if self.higher_is_better else -1), self.rows[after]
        return {
            label: sign * (now[label] - then[label])
            for step, then in zip(self.steps[:after], self.rows, strict=False)
            for label in step
            if label in now and label in then
        }
