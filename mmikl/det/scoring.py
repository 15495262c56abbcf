"""Compares predicted boxes with labels, or with an earlier model's predictions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from mmikl.annotations.records import Box, ImageRecord, Labels
from mmikl.core.bootstrap import Sample
from mmikl.core.confidences import Sighting, confidence_shift
from mmikl.core.examination import Agreement, Mistake
from mmikl.core.scores import Scores
from mmikl.det.examination import MASK_MEASURES, MEASURES, BoxExamination
from mmikl.det.mask_scoring import MASK, has_masks
from mmikl.det.matching import SAME, overlaps
from mmikl.errors import InputError, listing

_CONFIDENT = 0.5
_AGREEMENT, _MASK_AGREEMENT = "AP50 on the old boxes", "AP50 on the old masks"
_NOTABLE_MOVE = 0.1


def check_measure(measure: str | None, truth: Labels | None = None) -> None:
    if measure not in (None, *MEASURES, *MASK_MEASURES):
        raise InputError(
            f"Unknown measure {measure!r}. For boxes there are: {listing(MEASURES)}. "
            f"For masks: {listing(MASK_MEASURES)}."
        )
    if measure in MASK_MEASURES and truth is not None and not has_masks(truth):
        raise InputError(f"{measure!r} needs polygons or run lengths, and {truth.source} has only boxes.")


def score_boxes(truth: Labels, predicted: Labels, measure: str | None = None) -> Scores:
    return BoxExamination(truth, predicted, measure).sample.scores


def _confident(predicted: Labels) -> Labels:
    """As labels, which are complete for every class of the model."""
    sure = predicted.keeping(lambda each: (each.score or 0) >= _CONFIDENT)
    return replace(sure, images=tuple(replace(image, searched=None) for image in sure.images))


def _sightings(before: Labels, after: Labels) -> Iterator[tuple[Sighting, Box]]:
    """Every box of either model, of the classes that both have. From the surest down, old and new boxes pair up."""
    classes = {name: index for index, name in enumerate(before.categories) if name in after.categories}
    for index, images in enumerate(zip(before.images, after.images, strict=True)):
        old, new = (
            sorted((i for i in image.instances if i.category in classes), key=lambda i: -(i.score or 0))
            for image in images
        )
        alike = np.equal.outer([classes[i.category] for i in old], [classes[i.category] for i in new])
        rows, columns = np.nonzero((overlaps(old, new) >= SAME) & alike)
        partners: dict[int, int] = {}
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            if row not in partners and column not in partners.values():
                partners[row] = column
        pairs = [(each, each.score, new[partners[k]].score if k in partners else 0) for k, each in enumerate(old)]
        pairs += [(new[k], 0, new[k].score) for k in sorted(set(range(len(new))).difference(partners.values()))]
        for each, then, now in pairs:
            assert each.box is not None
            yield Sighting(index, each.category, then or 0.0, now or 0.0), each.box


def _apart_from(objects: Labels, predicted: Labels) -> Labels:
    def apart(image: ImageRecord, result: ImageRecord) -> ImageRecord:
        clear = overlaps(result.instances, image.instances).max(1, initial=0) < SAME
        return replace(result, instances=tuple(compress(result.instances, clear)))

    pairs = zip(objects.images, predicted.images, strict=True)
    return replace(predicted, images=tuple(apart(one, other) if one.instances else other for one, other in pairs))


def box_agreement(
    before: Labels, after: Labels, thresholds: Mapping[str, float], truth: Labels | None = None
) -> Agreement:
    """AP50 of the new model with the old model's confident boxes as the truth, and both models' scores for those.

    Boxes on the labelled objects of new classes are left out. The old model was wrong there, and is not to be followed.
    """
    if truth:
        objects = truth.in_categories([name for name in after.categories if name not in before.categories])
        before, after = _apart_from(objects, before), _apart_from(objects, after)
    sample, sightings, confidences, moves = BoxExamination(_confident(before), after).sample, [], defaultdict(list), []
    for each, box in _sightings(before, after):
        if each.before >= _CONFIDENT:
            confidences[each.label].append((each.before, each.after))
        if max(each.before, each.after) >= thresholds[each.label]:
            sightings.append(each)
            if (size := abs(each.after - each.before)) >= _NOTABLE_MOVE:
                kind = "rose" if each.after > each.before else "fell"
                text = f"{kind} from {each.before:.2f} to {each.after:.2f}"
                moves.append(Mistake(each.image, each.label, kind, text, size, box))
    headings = _AGREEMENT, "confidence before", "confidence after"
    values = {
        name: dict(zip(headings, (value, *np.mean(confidences[name], 0).tolist()), strict=True))
        for name, value in sample.scores.main.items()
    }
    for name, row in sample.scores.values.items():
        if (of_masks := row.get(MASK + sample.scores.measure)) is not None:
            values[name][_MASK_AGREEMENT] = of_masks
    scores = replace(sample.scores, measure=_AGREEMENT, values=values)
    return Agreement(
        Sample(scores, sample.seen, lambda weights: {_AGREEMENT: sample.weighted(weights)[sample.scores.measure]}),
        confidence_shift(sightings, len(before.images), thresholds),
        moves,
    )


def confusions(truth: Labels, predicted: Labels) -> tuple[dict[str, Counter[str | None]], set[str]]:
    """What the old model takes each new class for, with None for nothing; and the classes that it sees elsewhere."""
    taken: dict[str, Counter[str | None]] = {name: Counter() for name in truth.labelled_names}
    seen = set()
    for image, result in zip(truth.images, _confident(predicted).images, strict=True):
        found = sorted(result.instances, key=lambda instance: -(instance.score or 0))
        matches = overlaps(image.instances, found) >= SAME
        for instance, row in zip(image.instances, matches, strict=True):
            taken[instance.category][found[row.argmax()].category if row.any() else None] += 1
        seen |= {instance.category for instance, column in zip(found, matches.T, strict=True) if not column.any()}
    return taken, seen
