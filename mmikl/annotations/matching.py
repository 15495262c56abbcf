"""Tells which instances of two label files are one object."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from mmikl.annotations.records import Box, Instance, Point

# Formats round to whole pixels, and some count them from 1.
_SAME_PLACE = 1.01
_LEAST_AFFINITY = 0.5
# Points match within an eighth of their extent. With this much, those at the same place always do.
_LEAST_EXTENT = 12 * _SAME_PLACE
# How far a subject may reach past a box that only wraps its points, as a share of the longer side.
_REACH = 0.15


def alike(one: Instance | Point, other: Instance | Point) -> bool:
    """Whether two points, or two boxes of one class, are the same mark."""
    if isinstance(one, Point) and isinstance(other, Point):
        return _near(one[:2], other[:2])
    assert isinstance(one, Instance) and isinstance(other, Instance)
    same_kind = (one.category, one.crowd) == (other.category, other.crowd)
    return bool(same_kind and one.box and other.box and _near(one.box.corners, other.box.corners))


def _near(one: Sequence[float], other: Sequence[float]) -> bool:
    return all(abs(a - b) <= _SAME_PLACE for a, b in zip(one, other, strict=True))


def joined_instance(earlier: Instance, later: Instance) -> Instance:
    """The later one's marks, and whatever only the earlier one has."""
    box = _whole_box(later, earlier) or _whole_box(earlier, later)
    if box is None and (hugging := [each.box.corners for each in (earlier, later) if each.box]):
        points = [*earlier.points.values(), *later.points.values()]
        box = Box.around([*(corners[:2] for corners in hugging), *(corners[2:] for corners in hugging), *points])
    return replace(
        later,
        category=earlier.category,
        box=box,
        points={**earlier.points, **later.points},
        head_size=later.head_size or earlier.head_size,
        mask=later.mask or earlier.mask,
        files=earlier.files + later.files,
    )


def could_be_one(one: Instance, other: Instance) -> bool:
    """Whether two that :func:`partners` has left apart are apart only for lack of a box round their subject."""
    unrelated = set(one.files).isdisjoint(other.files) and one.points.keys().isdisjoint(other.points)
    return unrelated and one.category == other.category and not (_drawn_box(one) or _drawn_box(other))


def _drawn_box(instance: Instance) -> Box | None:
    """A box that only wraps the points says nothing of where the rest of the object is."""
    return None if instance.hugs_points else instance.box


def _whole_box(instance: Instance, other: Instance) -> Box | None:
    """Its drawn box, unless that is round a part, such as a face: it is the smaller, and misses the other's points."""
    box = _drawn_box(instance)
    if box and other.box and other.points and _share_inside(other, box) < _LEAST_AFFINITY:
        return box if 2 * math.prod(box[2:]) > math.prod(other.box[2:]) else None
    return box


def partners(old: Sequence[Instance], new: Sequence[Instance], any_category: bool) -> list[int | None]:
    """For each of ``new``, which of ``old`` is the same subject. Where two fit equally well, neither is taken."""
    alone = len(old) == len(new) == 1
    suitors = defaultdict(list)
    for j, later in enumerate(new):
        fits = [_affinity(each, later, alone) if any_category or each.category == later.category else 0 for each in old]
        best = max(fits, default=0)
        if best >= _LEAST_AFFINITY and fits.count(best) == 1:
            suitors[fits.index(best)].append((best, j))
    places: list[int | None] = [None] * len(new)
    for i, offers in suitors.items():
        best, j = max(offers)
        if sum(fit == best for fit, _ in offers) == 1:
            places[j] = i
    return places


def _affinity(one: Instance, other: Instance, alone: bool) -> float:
    """By the best evidence there is: two boxes, which score above 1, points of one name, or points within a box."""
    if one.crowd != other.crowd:
        return 0
    boxes = _drawn_box(one), _drawn_box(other)
    overlap = one.box.overlap(other.box) if one.box and other.box else 0.0
    if overlap >= _LEAST_AFFINITY:
        return 1 + overlap
    if all(boxes) and not alone:
        return 0
    if (shared := one.points.keys() & other.points.keys()) and not (alone and one.category == other.category):
        extent = Box.around([*one.points.values(), *other.points.values()])
        gap = fmean(math.dist(one.points[name][:2], other.points[name][:2]) for name in shared)
        return 1 - 4 * gap / max(*extent[2:], _LEAST_EXTENT)
    if not alone and not any(boxes):
        boxes = _reach(one), _reach(other)
    inside = [_share_inside(each, box) for each, box in zip((other, one), boxes, strict=True) if box and each.points]
    return max(inside, default=float(alone))


def _reach(instance: Instance) -> Box | None:
    if instance.box is None:
        return None
    x, y, width, height = instance.box
    margin = _REACH * max(width, height)
    return Box(x - margin, y - margin, width + 2 * margin, height + 2 * margin)


def _share_inside(instance: Instance, box: Box) -> float:
    left, top, right, bottom = box.corners
    return fmean(left <= point.x <= right and top <= point.y <= bottom for point in instance.points.values())
