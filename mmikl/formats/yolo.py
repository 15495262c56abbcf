"""YOLO boxes and poses: a text file per image and a line per object, in fractions of the image."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mmikl.annotations.files import read_lines
from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.annotations.skeletons import Skeleton, distinct, numbered
from mmikl.annotations.units import LARGEST_FRACTION
from mmikl.annotations.values import number, numbers, sequence
from mmikl.errors import InputError
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format, outlines
from mmikl.formats.composing.places import stem
from mmikl.formats.composing.text import decimal, yaml_text
from mmikl.formats.parsing.collecting import Collector, Hints
from mmikl.formats.parsing.yolo_layout import Layout, find_layout


class _Row(NamedTuple):
    file: Path
    line: int
    kind: int
    values: list[float]

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.line}"


def read_yolo(path: Path, hints: Hints) -> Labels:
    layout, collector = find_layout(path), Collector(path, hints)
    if not layout.files:
        raise InputError(f"{path}: there are no YOLO label files (.txt) below {layout.root}. Give their folder.")
    rows = {file: [_row(file, *line) for line in read_lines(file)] for file in layout.files}
    everything = [row for found in rows.values() for row in found]
    classes = _classes(layout, everything, hints)
    count, dimensions = _shape(layout, everything, hints)
    keypoints = {index: _keypoint_names(layout, index, name, count) for index, name in classes.items()}
    pairs = _flip_pairs(layout, count)
    for file, found in rows.items():
        instances = []
        for row in found:
            origin = f"{file.name} line {row.line}"
            mask = Mask((tuple(row.values),)) if not count and len(row.values) > 4 else None
            points = _points(row, keypoints[row.kind], dimensions)
            instances.append(Instance(classes[row.kind], _box(row, mask), points, origin=origin, mask=mask))
        collector.add(layout.image_name(file), instances, units="fractions")
    if len(set(keypoints.values())) > 1:
        for index, names in keypoints.items():
            own = tuple((names[a], names[b]) for a, b in pairs if b < len(names))
            collector.skeletons[classes[index]] = Skeleton(names, flip_pairs=own)
    shared = () if collector.skeletons else next(iter(keypoints.values()), ())
    labels = collector.labels(classes.values(), shared, layout.root)
    if labels.keypoints and shared:
        labels = replace(labels, flip_pairs=tuple((shared[a], shared[b]) for a, b in pairs if b < len(shared)))
    if layout.borrowed and not hints.names:
        labels = labels.noting(f"taking names from {layout.config}, which lists other folders. Else pass --names.")
    if len(folders := Counter(file.parent.relative_to(layout.root).as_posix() for file in rows)) > 1:
        parts = ", ".join(f"{folder} ({files})" for folder, files in folders.most_common(5))
        labels = labels.noting(f"reading {len(folders)} folders together: {parts}. To read one split, give its folder.")
    return labels


def _row(file: Path, line: int, text: str) -> _Row:
    where = f"{file}, line {line}"
    index, *values = (number(word, "the line", where) for word in text.split())
    if index < 0 or not index.is_integer() or len(values) < 4:
        raise InputError(f"{where} is not YOLO's class number, centre x and y, width and height. Correct it.")
    return _Row(file, line, int(index), values)


def _classes(layout: Layout, rows: list[_Row], hints: Hints) -> dict[int, str]:
    """By number. ``--names`` stands in for the list of classes where there is none, and no keypoints either."""
    where = str(layout.config or "--names")
    given = list(hints.names) if all(len(row.values) == 4 for row in rows) else []
    names = given if given and layout.borrowed else layout.settings.get("names") or given
    if not names:
        return {index: str(index) for index in sorted({row.kind for row in rows})}
    entries = names.items() if isinstance(names, dict) else enumerate(sequence(names, "'names'", where))
    classes = dict(sorted((int(number(index, "a key of 'names'", where)), str(name or "")) for index, name in entries))
    for row in rows:
        if row.kind not in classes:
            raise InputError(f"{row.where} is of class {row.kind}, which {where} does not name. Add it there.")
    return classes


def _shape(layout: Layout, rows: list[_Row], hints: Hints) -> tuple[int, int]:
    """How many keypoints a line has, and how many numbers each of them."""
    longer = [row for row in rows if len(row.values) > 4]
    extra = {len(row.values) - 4 for row in longer}
    if not longer:
        return 0, 2
    if layout.settings.get("kpt_shape"):
        count, dimensions = map(int, numbers(layout.settings["kpt_shape"], 2, "'kpt_shape'", str(layout.config)))
        for row in longer:
            if len(row.values) != 4 + count * dimensions or dimensions not in (2, 3):
                raise InputError(
                    f"{row.where} has {len(row.values) - 4} numbers after its box, but {layout.config} has kpt_shape "
                    f"[{count}, {dimensions}]: that many points, each of 2 or 3 numbers. Correct one of the two."
                )
        return count, dimensions
    size = len(longer[0].values) - 4
    if len(extra) == 1 and size % 3 == 0 and all(flag in (0, 1, 2) for row in longer for flag in row.values[6::3]):
        return size // 3, 3
    if odd := next((row for row in longer if len(row.values) % 2), None):
        raise InputError(
            f"{odd.where} has {len(odd.values)} numbers after its class, which is no box, polygon or pose like the "
            "other lines'. Correct it; if the last is a prediction's confidence, remove that."
        )
    if len(extra) == 1 and size == 2 * len(hints.names):
        return size // 2, 2
    if len(extra) == 1 and not (layout.config and layout.config.suffix.lower() in (".yaml", ".yml")):
        raise InputError(
            f"{longer[0].where} could be a box with {size // 2} keypoints, or a polygon. For keypoints, pass their "
            f"{size // 2} names with --names. For polygons, put the data set's YAML file beside the labels."
        )
    return 0, 2


def _keypoint_names(layout: Layout, index: int, category: str, count: int) -> tuple[str, ...]:
    """A class may name fewer points than a line has. The others are then padding."""
    given: Any = layout.settings.get("kpt_names")
    if isinstance(given, dict):
        given = given.get(index) or given.get(str(index)) or given.get(category)
    if not given or not count:
        return numbered(count)
    names = distinct(sequence(given, "'kpt_names'", str(layout.config)), f"{layout.config}: 'kpt_names'")
    if len(names) > count:
        raise InputError(f"{layout.config}: 'kpt_names' has {len(names)} names for {count} points. Correct it.")
    return names


def _flip_pairs(layout: Layout, count: int) -> list[tuple[int, int]]:
    if not layout.settings.get("flip_idx") or not count:
        return []
    mirror = [int(index) for index in numbers(layout.settings["flip_idx"], count, "'flip_idx'", str(layout.config))]
    if not all(0 <= b < count and mirror[b] == a for a, b in enumerate(mirror)):
        raise InputError(f"{layout.config}: 'flip_idx' does not swap points in pairs. Correct or remove it.")
    return [(a, b) for a, b in enumerate(mirror) if a < b]


def _box(row: _Row, mask: Mask | None) -> Box:
    x, y, width, height = row.values[:4]
    if max(row.values if mask else row.values[:4]) > LARGEST_FRACTION:
        raise InputError(f"{row.where} is not in fractions of the image. Divide by the image's width and height.")
    return Box.of_mask(mask) if mask else Box(x - width / 2, y - height / 2, width, height)


def _points(row: _Row, names: tuple[str, ...], dimensions: int) -> dict[str, Point]:
    points = {}
    for position, start in enumerate(range(4, len(row.values) if names else 0, dimensions)):
        x, y = row.values[start : start + 2]
        flag = row.values[start + 2] if dimensions == 3 else 2 * (min(x, y) >= 0 and max(x, y) > 0)
        if flag > 0:
            if position >= len(names):
                raise InputError(f"{row.where} marks point {position + 1}, which 'kpt_names' lacks. Add its name.")
            if max(x, y) > 2 * LARGEST_FRACTION:
                raise InputError(f"{row.where}: point {position + 1} is not in fractions of the image. Correct it.")
            points[names[position]] = Point(x, y, 1 if flag <= 1 else 2)
    return points


def _write(export: Export) -> Iterator[File]:
    """Ultralytics' layout. Its lines are poses if there are keypoints, else polygons if there are masks, else boxes."""
    labels = export.labels
    settings: dict[str, Any] = dict(train="images", val="images", names=dict(enumerate(labels.categories)))
    if labels.keypoints:
        names = list(labels.keypoints)
        settings |= dict(kpt_shape=[len(names), 3], kpt_names={index: [*names] for index in settings["names"]})
        if partners := dict(labels.flip_pairs) | {b: a for a, b in labels.flip_pairs}:
            settings["flip_idx"] = [names.index(partners.get(name, name)) for name in names]
    yield "data.yaml", ["# train and val are the same images. Split them before scoring.\n", yaml_text(settings)]
    classes = {name: str(index) for index, name in enumerate(labels.categories)}
    for image in export.images():
        rows = ((classes[instance.category], _values(instance, image, export)) for instance in image.instances)
        lines = (" ".join([kind, *(decimal(value, 8) for value in values)]) + "\n" for kind, values in rows if values)
        yield f"labels/{stem(image.name)}.txt", lines


def _values(instance: Instance, image: ImageRecord, export: Export) -> list[float]:
    """What follows the class on a line. Ultralytics refuses an image with a label that reaches outside it."""
    assert instance.box is not None
    (_, _, width, height), origin = image.frame, instance.origin or image.name

    def inside(x: float, y: float) -> list[float]:
        return [min(max(x / width, 0), 1), min(max(y / height, 0), 1)]

    corners = instance.box.corners
    left, top, right, bottom = *inside(*corners[:2]), *inside(*corners[2:])
    if left == right or top == bottom:
        export.remark("leaving out {} instance[|s] whose box has no area inside its image", origin)
        return []
    if math.dist(corners, (left * width, top * height, right * width, bottom * height)) > 0.01:
        export.remark("cutting {} box[|es] at the edge of [its|their] image", origin)
    if Part.MASKS in export.contents.parts and not export.labels.keypoints:
        if not (parts := outlines(instance, image, export)):
            export.remark(
                "writing {} box[ that has|es that have] no mask as polygons, since a data set has one kind", origin
            )
            return [left, top, right, top, right, bottom, left, bottom]
        outline = _bridged(parts)
        if len(parts) > 1:
            export.remark("joining the parts of {} mask[|s] by lines, since an object has one polygon", origin)
        if math.dist(Box.around(outline).corners, corners) > 1:
            export.lose("the box[|es] of {} instance[ beside its mask|s beside their masks]", origin)
        return [value for x, y in outline for value in inside(x, y)]
    if instance.mask:
        export.lose("the mask[|s] of {} instance[|s] beside keypoints", origin)
    values = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    for name in export.labels.keypoints:
        point = instance.points.get(name)
        if point and not (0 <= point.x <= width and 0 <= point.y <= height):
            export.remark(
                "leaving out {} point[ that lies|s that lie] outside [its|their] image", f"{name} of {origin}"
            )
            point = None
        values += [point.x / width, point.y / height, point.visibility] if point else [0, 0, 0]
    return values


def _bridged(parts: list[list[tuple[float, float]]]) -> list[tuple[float, float]]:
    """One outline that goes out to each further part and back along the same line, which encloses nothing."""
    whole = parts[0]
    for part in parts[1:]:
        start = min(range(len(whole)), key=lambda at: math.dist(whole[at], part[0]))
        end = min(range(len(part)), key=lambda at: math.dist(part[at], whole[start]))
        whole = [*whole[: start + 1], *part[end:], *part[: end + 1], *whole[start:]]
    return whole


def _folders(folders: list[str], image: ImageRecord) -> list[str]:
    """Ultralytics finds a label file by swapping the last ``images`` in a path, so there must be no other."""
    return [folder for folder in folders if folder not in ("images", "labels")]


_HOLDS = {Part.BOXES, Part.POINTS, Part.MASKS, Part.HIDDEN, Part.UNUSED_CLASSES, Part.FLIP_PAIRS}

FORMAT = Format("yolo", "YOLO", _write, _HOLDS, folders=_folders, needs_boxes=True, needs_sizes=True)
