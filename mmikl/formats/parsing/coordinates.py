"""One check of a file's numbers, whatever its format: first by themselves, and then against the images' sizes."""

from collections import defaultdict
from dataclasses import replace

from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.annotations.units import LARGEST_FRACTION
from mmikl.errors import InputError

#: What tools and people write where there is no point.
_NO_PLACES = ((0, 0), (-1, -1))
_SLACK = 2
_NOTABLE_SHARE = 0.2
_FEWEST_FOR_A_PATTERN = 4


def as_meant(labels: Labels) -> Labels:
    """The labels without placeholders and repeats, with corners in order, and in the units that they really have."""
    remarks: dict[str, list[str]] = defaultdict(list)
    labels = replace(labels, images=tuple(_mended_image(image, remarks) for image in labels.images))
    for what, origins in remarks.items():
        labels = labels.noting_each(origins, what)
    return in_their_units(labels)


def _mended_image(image: ImageRecord, remarks: dict[str, list[str]]) -> ImageRecord:
    kept = []
    by_place: dict[object, list[Instance]] = defaultdict(list)
    for given in image.instances:
        instance = _mended_box(_without_placeholders(given, remarks), remarks)
        if instance.mask and instance.box and _in_other_units(instance.mask, instance.box):
            remarks["leaving out {} mask[ that looks|s that look] like fractions, beside boxes in pixels"].append(
                instance.origin
            )
            instance = replace(instance, mask=None)
        if instance.box or instance.points:
            alike = by_place[instance.box, next(iter(instance.points.values()), None)]
            if instance in alike:
                remarks["leaving out {} instance[ that repeats|s that repeat] another exactly"].append(instance.origin)
                continue
            alike.append(instance)
        elif instance is not given:
            continue
        kept.append(instance)
    return replace(image, instances=tuple(kept))


def _in_other_units(mask: Mask, box: Box) -> bool:
    reach = max(map(max, mask.polygons), default=None)
    return reach is not None and reach <= LARGEST_FRACTION < max(box.corners) / 2


def _without_placeholders(instance: Instance, remarks: dict[str, list[str]]) -> Instance:
    absent = [name for name, p in instance.points.items() if p[0] <= 0 and p[:2] in _NO_PLACES and p.score is None]
    if not absent:
        return instance
    remarks["taking {} point[|s] at 0, 0 or -1, -1 for unlabelled"] += [
        f"{name} of {instance.origin}" for name in absent
    ]
    return replace(instance, points={name: p for name, p in instance.points.items() if name not in absent})


def _mended_box(instance: Instance, remarks: dict[str, list[str]]) -> Instance:
    box = instance.box
    if box is None or (box.width > 0 and box.height > 0):
        return instance
    if box.width == box.height == 0 or box == (-1, -1, -1, -1) or (0 in box[2:] and instance.hugs_points):
        what = (
            "taking {} box[|es] with no area for missing" if instance.points else "leaving out {} box[|es] with no area"
        )
        remarks[what].append(instance.origin)
        return replace(instance, box=None)
    if 0 in box[2:]:
        remarks["{} box[ has|es have] no area"].append(instance.origin)
        return instance
    remarks["sorting the swapped corners of {} box[|es]"].append(instance.origin)
    return replace(instance, box=Box.around((box.corners[:2], box.corners[2:])))


def in_their_units(labels: Labels) -> Labels:
    """Labels that all lie within a pixel or so of the corner are not in pixels."""
    small: dict[str, list[str]] = defaultdict(list)
    large, seen = set(), False
    for image, each in labels.instances():
        sides = (each.box[:2], each.box[2:]) if each.box else ()
        for part, places in (("boxes", sides), ("points", each.points.values())):
            if places and image.units != "fractions":
                seen = True
                if any(abs(place[0]) > LARGEST_FRACTION or abs(place[1]) > LARGEST_FRACTION for place in places):
                    large.add(part)
                elif any(x % 1 or y % 1 for x, y, *_ in places):
                    small[part].append(each.origin)
    if seen and not large and all(image.units == "pixels" for image in labels.images):
        images = tuple(replace(image, units="fractions") for image in labels.images)
        note = "no coordinate is much above 1, so they are fractions of the image."
        return replace(labels, images=images).noting(note)
    if parts := small.keys() - large:
        raise InputError(
            f"{labels.source}: no coordinate of its {min(parts)} is much above 1, and it cannot be told what they are "
            "fractions of. Give every coordinate in pixels."
        )
    origins = list(dict.fromkeys(origin for part in small.values() for origin in part))
    what = "{} instance[ looks|s look] like fractions, and [is|are] read as pixels like the others"
    return labels.noting_each(origins, what)


def doubts(labels: Labels) -> tuple[str, ...]:
    """Notes on labels, in pixels, that do not fit their images."""
    outside, loose, boxes = [], [], []
    reach_x = reach_y = marks = 0.0
    for image, instance in labels.instances():
        if image.size is None:
            continue
        width, height = image.size
        low, right, bottom = -_SLACK, width + _SLACK, height + _SLACK
        for name, point in instance.points.items():
            if not (low <= point[0] <= right and low <= point[1] <= bottom):
                outside.append(f"{name} of {instance.origin}")
        if instance.box:
            boxes.append((instance.box, image.size))
            area = instance.box.width * instance.box.height
            if not instance.points and area and instance.box.shared_area(image.frame) / area < 0.5:
                loose.append(instance.origin)
        if min(reach_x, reach_y) < 1 / 4:
            for x, y, *_ in (*instance.points.values(), *([instance.box.corners[2:]] if instance.box else ())):
                reach_x, reach_y, marks = max(reach_x, x / width), max(reach_y, y / height), marks + 1
    found = replace(labels, notes=()).noting_each(outside, "{} point[ lies outside its|s lie outside their] image")
    found = found.noting_each(loose, "{} box[ lies mostly outside its|es lie mostly outside their] image")
    if marks >= _FEWEST_FOR_A_PATTERN and max(reach_x, reach_y) < 1 / 4:
        found = found.noting(
            f"every label lies in the top left {max(reach_x, reach_y):.0%} of its image. Check that they are pixels of "
            "these images, and not percentages, millimetres or pixels of smaller copies."
        )
    if form := _other_form(boxes):
        found = found.noting(f"many boxes reach outside their image, and none would if their numbers were {form}.")
    return found.notes


def _other_form(boxes: list[tuple[Box, tuple[int, int]]]) -> str | None:
    """The convention in which every box would fit its image, where many do not as they were read."""

    def fits(left: float, top: float, right: float, bottom: float, size: tuple[int, int]) -> bool:
        return -_SLACK <= left < right <= size[0] + _SLACK and -_SLACK <= top < bottom <= size[1] + _SLACK

    if sum(not fits(*box.corners, size) for box, size in boxes) <= _NOTABLE_SHARE * len(boxes):
        return None
    if all(fits(x, y, right, bottom, size) for (x, y, right, bottom), size in boxes):
        return "two corners, and not a corner and a size"
    if all(fits(x - w / 2, y - h / 2, x + w / 2, y + h / 2, size) for (x, y, w, h), size in boxes):
        return "a centre and a size, and not a corner and a size"
    return None
