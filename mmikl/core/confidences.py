"""Whether a model is more or less sure than an old one, to which its users have tuned their thresholds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mmikl.core.bootstrap import Sample, sample_of_means, tallied
from mmikl.core.scores import SURE_AFTER, SURE_BEFORE, Scores, excludes_zero

_SHIFT = "change in confidence"
_NOTABLE_SHIFT = 0.1
_NOTABLE_SHARE = 0.25
_FEWEST_WITHOUT_INTERVAL = 10


class Sighting(NamedTuple):
    """One object or point, and each model's confidence in it."""

    image: int
    label: str
    before: float
    after: float


def confidence_shift(sightings: Iterable[Sighting], images: int, thresholds: Mapping[str, float]) -> Sample:
    """For each label, the mean change over what either model is sure of, and how much of that each model is sure of.

    Taking only what the old model is sure of would show a fall where there is nothing but scatter.
    """
    sure = [each for each in sightings if max(each.before, each.after) >= thresholds[each.label]]
    present = {each.label for each in sure}
    rows = {name: row for row, name in enumerate(name for name in thresholds if name in present)}
    where = np.array([(rows[each.label], each.image) for each in sure], int).reshape(-1, 2).T
    before, after, least = np.array([(*each[2:], thresholds[each.label]) for each in sure]).reshape(-1, 3).T
    counts, shifts, sure_before, sure_after = (
        tallied(where[0], where[1], (len(rows), images), values)
        for values in (None, after - before, before >= least, after >= least)
    )
    values = {
        name: {
            _SHIFT: float(shifts[row].sum() / counts[row].sum()),
            SURE_BEFORE: float(sure_before[row].sum()),
            SURE_AFTER: float(sure_after[row].sum()),
        }
        for name, row in rows.items()
    }
    scores = Scores(_SHIFT, True, values, {name: int(counts[row].sum()) for name, row in rows.items()})
    return sample_of_means(scores, counts, {_SHIFT: shifts})


def has_shifted(confidences: Scores, labels: Sequence[str]) -> bool:
    """Whether these labels' confidence has moved beyond noise, and by enough to upset a threshold."""
    before, after = confidences.total(labels, SURE_BEFORE), confidences.total(labels, SURE_AFTER)
    far = abs(confidences.mean(labels) or 0) >= _NOTABLE_SHIFT
    if (interval := confidences.interval(labels)) is None:
        return far and confidences.total(labels) >= _FEWEST_WITHOUT_INTERVAL
    return excludes_zero(interval) and (far or abs(after - before) >= _NOTABLE_SHARE * max(before, after))


def shifted_labels(confidences: Scores) -> list[list[str]]:
    """All labels together if that shows a shift, and each that shows one alone, from the largest change in count."""

    def upset(name: str) -> int:
        return abs(confidences.total([name], SURE_AFTER) - confidences.total([name], SURE_BEFORE))

    names = sorted(confidences.values, key=upset, reverse=True)
    groups = [*([names] if names[1:] else []), *([name] for name in names)]
    return [group for group in groups if has_shifted(confidences, group)]
