"""TPS, the landmark files of tpsDig and geometric morphometrics. Their y runs up from the bottom of the image."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mmikl.annotations.files import not_utf8, read_lines
from mmikl.annotations.records import Instance, Labels, Point
from mmikl.annotations.skeletons import numbered
from mmikl.annotations.values import number
from mmikl.errors import InputError, counted
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format
from mmikl.formats.composing.text import decimal
from mmikl.formats.parsing.collecting import OBJECT, Collector, Hints, check_equal_counts


@dataclass
class _Specimen:
    line: int
    fields: dict[str, str] = field(default_factory=dict)
    rows: list[tuple[int, str]] = field(default_factory=list)


def read_tps(path: Path, hints: Hints) -> Labels:
    collector = Collector(path, hints)
    images: dict[str, list[Instance]] = defaultdict(list)
    first_with: dict[int, str] = {}
    for specimen in _specimens(path):
        origin, fields = f"line {specimen.line}", specimen.fields
        where, count = f"{path}, {origin}", len(specimen.rows)
        if number(fields["LM"], "LM", where) != count:
            raise InputError(
                f"{where} says LM={fields['LM']}, but {counted(count, 'landmark[ follows|s follow]')}. Correct it."
            )
        if not fields.get("IMAGE") and fields.get("ID") and not fields["ID"].isdecimal():  # a number only counts them
            if "\ufffd" in fields["ID"]:
                raise InputError(f"{where}: the specimen's ID is not UTF-8 text. Save the file as UTF-8.")
            collector.remark("taking the ID of {} specimen[|s] with no IMAGE for [its|their] image's name", origin)
            fields["IMAGE"] = fields["ID"]
        if not fields.get("IMAGE"):
            raise InputError(f"{where}: the specimen has no IMAGE= line. Add the name of its image.")
        if "POINTS" in fields:
            collector.remark("leaving out the curves and outlines of {} specimen[|s]", origin)
        if "SCALE" in fields:
            collector.remark("not using the SCALE of {} specimen[|s], as it has no unit (pass --spacing MM)", origin)
        if count:
            first_with.setdefault(count, origin)
        places = {name: _point(*row, path) for name, row in zip(numbered(count), specimen.rows, strict=True)}
        points = {name: point for name, point in places.items() if point}
        if len(points) < count:
            collector.remark("taking negative or NA landmarks of {} specimen[|s] for unlabelled", origin)
        images[fields["IMAGE"]] += [Instance(OBJECT, None, points, origin=origin)] if points else []
    check_equal_counts(first_with, path, "Write -1 -1 for a missing landmark.")
    for name, instances in images.items():
        collector.add(name, instances, units="pixels from the bottom")
    return collector.labels(keypoints=numbered(max(first_with, default=0)))


def _specimens(path: Path) -> list[_Specimen]:
    specimens: list[_Specimen] = []
    for count, line in read_lines(path, "replace"):  # tpsDig writes comments in the code page of Windows
        key, equals, value = (part.strip() for part in line.partition("="))
        key = key.upper()
        if "\ufffd" in line and (key == "IMAGE" or not equals or not specimens):
            raise not_utf8(path, count)
        if key == "LM3":
            raise InputError(f"{path}, line {count} has 3D landmarks (LM3=). Export the 2D ones of each image.")
        if key == "LM" and equals:
            specimens.append(_Specimen(count))
        if not specimens:
            raise InputError(f"{path}, line {count} is not LM=, with which a TPS file starts. Remove it.")
        if equals:
            specimens[-1].fields[key] = value
        elif "POINTS" not in specimens[-1].fields:
            specimens[-1].rows.append((count, line))
    return specimens


def _point(count: int, line: str, path: Path) -> Point | None:
    where = f"{path}, line {count}"
    words = line.replace(",", ".").split()  # tpsDig writes the decimal mark of the computer's language
    if len(words) != 2:
        raise InputError(f"{where} has {counted(words, 'value[|s]')}, expected x and y. Correct it.")
    x, y = (-1 if word.upper() in ("NA", "NAN") else number(word, "a landmark", where) for word in words)
    return Point(x, y) if min(x, y) >= 0 else None


def _write(export: Export) -> Iterator[File]:
    labels = export.labels
    if labels.keypoints != numbered(len(labels.keypoints)):
        for _ in labels.keypoints:
            export.lose(
                f"the name[|s] of {{}} keypoint[|s]. Read it with --names {shlex.quote(','.join(labels.keypoints))}"
            )
    for category in labels.categories:
        if category in export.contents.used and category != OBJECT:
            export.lose("the name[|s] of {} class[|es]", category)
    yield export.file, _lines(export)


def _lines(export: Export) -> Iterator[str]:
    """A specimen for each instance. ``SCALE`` is millimetres per pixel."""
    count = 0
    for image in export.images():
        if not image.instances:
            export.remark("leaving out {} image[ that has|s that have] no specimen", image.name)
            continue
        if re.search("[\r\n]", image.name):
            export.remark("leaving out {} image[|s] whose name[ holds|s hold] a line break", image.name)
            continue
        for instance in image.instances:
            yield f"LM={len(export.labels.keypoints)}\n"
            for name in export.labels.keypoints:
                point = instance.points.get(name)
                if point and (point.x < 0 or point.y > image.frame.height):  # a negative number means none
                    origin = f"{name} of {instance.origin or image.name}"
                    export.remark(
                        "leaving out {} point[ that lies|s that lie] left of [its|their] image or below it", origin
                    )
                    point = None
                yield f"{decimal(point.x)} {decimal(image.frame.height - point.y)}\n" if point else "-1 -1\n"
            yield f"IMAGE={image.name}\nID={count}\n" + (
                f"SCALE={decimal(image.spacing, 9)}\n" if image.spacing else ""
            )
            count += 1


FORMAT = Format("tps", "TPS", _write, {Part.POINTS, Part.SPACING}, "landmarks.tps", ".tps", needs_sizes=True)
