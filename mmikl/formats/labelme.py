"""LabelMe: one JSON file per image."""

import math
import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmikl.annotations.naming import with_one_spelling
from mmikl.annotations.records import Labels, Point
from mmikl.annotations.values import numbers, required, sequence, stated_size
from mmikl.errors import InputError
from mmikl.formats.parsing.collecting import Collector, Hints
from mmikl.formats.parsing.grouping import Marks, Region, instances_of

# X-AnyLabeling calls an oriented rectangle a rotation.
_KINDS = ("point", "rectangle", "oriented_rectangle", "rotation", "polygon", "circle", "mask")


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def from_labelme(files: Iterable[tuple[Path, Any]], source: Path, hints: Hints) -> Labels:
    """Read the parsed ``files`` of a folder, or the one that ``source`` names."""
    collector = Collector(source, hints)
    folder = source if source.is_dir() else source.parent
    for file, content in files:
        name = file.relative_to(folder).as_posix()
        if not is_labelme(content):
            collector.remark("passing over {} JSON files that are not LabelMe's", name)
            continue
        regions: list[Region] = []
        marks: list[Marks] = []
        for count, entry in enumerate(sequence(content["shapes"], "'shapes'", str(file)), 1):
            shape = _shape(entry, f"{name} shape {count}", f"{file}, shape {count}", collector)
            if isinstance(shape, Region):
                regions.append(shape)
            elif shape:
                marks.append(shape)
        image = str(content.get("imagePath") or file.stem).replace("\\", "/")
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"), str(file))
        image = posixpath.normpath(posixpath.join(posixpath.dirname(name), image))
        collector.add(image, instances_of(regions, marks, collector), size)
    return with_one_spelling(collector.labels(near=folder.absolute()))


def _shape(entry: Any, origin: str, where: str, collector: Collector) -> Region | Marks | None:
    label = str(required(entry, "label", where)).strip()
    kind = str(entry.get("shape_type") or "polygon").strip().lower()
    group = None if entry.get("group_id") is None else str(entry["group_id"])
    places = [numbers(xy, 2, "a point", where) for xy in sequence(required(entry, "points", where), "'points'", where)]
    if kind not in _KINDS:
        collector.remark(f"leaving out {{}} shapes of the kind {kind!r}", origin)
        return None
    if not places or (len(places) == 1) != (kind == "point"):
        raise InputError(f"{where} is a {kind} with {len(places)} points. Draw it again.")
    if kind == "point":
        return Marks([(label, Point(places[0][0], places[0][1]))], origin, group)
    if kind != "rectangle":
        collector.remark(f"reading {{}} {kind}s as the boxes round them", origin)
    if kind == "circle":
        (x, y), radius = places[0], math.dist(places[0], places[1])
        places = [[x - radius, y - radius], [x + radius, y + radius]]
    return Region(label, places, origin, group, is_polygon=kind in ("polygon", "mask"))
