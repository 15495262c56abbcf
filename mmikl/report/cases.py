"""Picks a model's worst cases and cuts each out of its image, with the labels and both models' marks on it."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmikl.annotations.records import CONFIDENT, Box, ImageRecord
from mmikl.core.examination import Inspection, Mistake
from mmikl.core.pixels import read_image

_CASES = 8
#: The most cases of one image and of one label. The second pair holds once the first has let too few through.
_LIMITS = ((1, 3), (3, _CASES))
_SIDE, _INSET_SIDE = 400, 96
_LEAST_VIEW = 48
#: How far a view goes beyond the image for a mark's sake, as a share of the image's longer side.
_REACH = 0.25
_NEAR = 0.3
_MOST_MARKS = 3


class Mark(NamedTuple):
    """A box, or a point as a box of no size. A ``faint`` one is under its threshold."""

    place: Box
    text: str
    faint: bool = False


class Case(NamedTuple):
    """``crop`` shows ``view``, and ``inset`` the whole ``frame``; both are JPEG files in base 64."""

    title: str
    file: str
    view: Box
    frame: Box
    crop: str
    inset: str
    layers: dict[str, list[Mark]]


def galleries(inspection: Inspection, new: Collection[str]) -> dict[str, list[Case]]:
    """The cases to show, by heading. None is shown twice."""
    mistakes = inspection.now.mistakes() if inspection.now else []
    worse = _chosen(_regressions(mistakes, inspection))
    shown = {(each.image, each.subject) for each in worse}
    old = [each for each in mistakes if each.label not in new and (each.image, each.subject) not in shown]
    headed = {
        "Where the new model is worse than the old one": worse,
        "The largest errors" + " on the new labels" * bool(old or worse): _chosen(
            m for m in mistakes if m.label in new
        ),
        "The largest errors on the old labels": _chosen(old),
        "Where the old labels moved most": _chosen(inspection.moves),
    }
    return {heading: [_case(each, inspection) for each in own] for heading, own in headed.items() if own}


def _regressions(mistakes: Iterable[Mistake], inspection: Inspection) -> list[Mistake]:
    """Those that the old model did not make, or made by less than half as much, sized by the difference."""
    compared, before = set(inspection.measured.compared), defaultdict[object, float](float)
    for each in inspection.then.mistakes() if inspection.then else ():
        before[each.image, each.subject] = max(before[each.image, each.subject], each.size)
    pairs = ((each, before[each.image, each.subject]) for each in mistakes if each.label in compared)
    return [each._replace(size=each.size - size) for each, size in pairs if each.size > 2 * size]


def _chosen(mistakes: Iterable[Mistake]) -> list[Mistake]:
    """The worst of each kind in turn, spread over images and labels."""
    kinds: Counter[str] = Counter()
    ranked = []
    for each in sorted(mistakes, key=lambda each: -each.size):
        kinds[each.kind] += 1
        ranked.append((kinds[each.kind], each))
    ranked.sort(key=lambda pair: pair[0])
    chosen: dict[int, Mistake] = {}
    seen: Counter[int | str] = Counter()
    for per_image, per_label in _LIMITS:
        for place, (_, each) in enumerate(ranked):
            if len(chosen) == _CASES:
                break
            if place not in chosen and seen[each.image] < per_image and seen[each.label] < per_label:
                chosen[place] = each
                seen.update((each.image, each.label))
    return [chosen[place] for place in sorted(chosen)]


def _marks(mistake: Mistake, image: ImageRecord, thresholds: Mapping[str, float]) -> list[Mark]:
    """The keypoint in question; or the boxes near the place that count, and the surest of the class in question."""

    def mark(place: Box, name: str, score: float | None) -> Mark:
        if score is None:
            return Mark(place, name)
        return Mark(place, f"{name} {score:.2f}", score < thresholds.get(name, CONFIDENT))

    if mistake.instance is not None:
        point = image.instances[mistake.instance].points.get(mistake.label)
        return [mark(Box(point.x, point.y, 0, 0), mistake.label, point.score)] if point else []
    ordered = sorted(image.instances, key=lambda each: (each.category != mistake.label, -(each.score or 0)))
    near = [(i, mark(i.box, i.category, i.score)) for i in ordered if i.box and i.box.overlap(mistake.place) >= _NEAR]
    kept = [own for k, (i, own) in enumerate(near) if not own.faint or (k == 0 and i.category == mistake.label)]
    return sorted(kept, key=lambda each: -each.place.overlap(mistake.place))[:_MOST_MARKS]


def _view(mistake: Mistake, marks: Sequence[Mark], image: ImageRecord) -> Box:
    """A square round the marks, moved into the image as far as it fits.

    Sub-pixel decoding of a nearly flat heatmap can put a keypoint far outside. The view does not follow it there.
    """
    places, reach = [mistake.place, *(each.place for each in marks)], _REACH * max(image.frame[2:])
    corners = np.reshape([each.corners for each in places], (-1, 2))
    x, y, width, height = Box.around(np.clip(corners, -reach, np.add(image.frame[2:], reach)).tolist())
    subject = None if mistake.instance is None else image.instances[mistake.instance].box
    side = max(1.8 * max(width, height), _LEAST_VIEW, 0.2 * max(subject[2:]) if subject else 0)
    side = round(min(side, max(*image.frame[2:], 1.1 * width, 1.1 * height)))

    def start(low: float, extent: float, whole: float) -> int:
        if side >= whole and low >= 0 and low + extent <= whole:
            return round((whole - side) / 2)
        centred = low + (extent - side) / 2
        return round(min(max(centred, min(0, low)), max(whole, low + extent) - side))

    return Box(start(x, width, image.frame.width), start(y, height, image.frame.height), side, side)


def _cut_out(picture: Image.Image, view: Box) -> Image.Image:
    """Black outside the picture. Only the part inside is read, since a square on a panorama is far the larger."""
    inside = np.clip(np.reshape(view.corners, (2, 2)), 0, picture.size)
    (left, top), (right, bottom) = np.rint((inside - view[:2]) * _SIDE / view.width).astype(int).tolist()
    crop = Image.new("RGB", (_SIDE, _SIDE))
    if right > left and bottom > top:
        size = right - left, bottom - top
        crop.paste(picture.resize(size, Image.Resampling.BICUBIC, tuple(inside.ravel().tolist())), (left, top))
    return crop


def _jpeg(picture: Image.Image) -> str:
    picture.save(file := BytesIO(), "JPEG", quality=82)
    return b64encode(file.getvalue()).decode()


def _case(mistake: Mistake, inspection: Inspection) -> Case:
    image = inspection.truth.images[mistake.image]
    sources = dict(label=inspection.truth, old=inspection.before, new=inspection.after)
    layers = {
        key: _marks(mistake, each.images[mistake.image], inspection.thresholds) for key, each in sources.items() if each
    }
    if not layers["label"] and not (mistake.label in inspection.truth.names and image.was_searched_for(mistake.label)):
        del layers["label"]  # nobody has said that nothing is there
    view = _view(mistake, [each for marks in layers.values() for each in marks], image)
    picture = Image.fromarray(read_image(image.path, image.video_frame)[..., ::-1])
    crop = _cut_out(picture, view)
    picture.thumbnail((_INSET_SIDE, _INSET_SIDE))
    return Case(f"{mistake.label} {mistake.text}", image.name, view, image.frame, _jpeg(crop), _jpeg(picture), layers)
