"""LabelMe: one JSON file per image."""

import base64
import io
import math
import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmikl.annotations.masks import Mask, Size
from mmikl.annotations.naming import with_one_spelling
from mmikl.annotations.records import Labels, Point
from mmikl.annotations.values import MOST_PIXELS, numbers, required, sequence, stated_size
from mmikl.errors import InputError, first_line
from mmikl.formats.parsing.collecting import Collector, Hints
from mmikl.formats.parsing.grouping import Marks, Region, instances_of

# X-AnyLabeling calls an oriented rectangle a rotation.
_KINDS = ("point", "rectangle", "oriented_rectangle", "rotation", "polygon", "circle", "mask")
_CIRCLE = [(math.cos(step * math.tau / 32), math.sin(step * math.tau / 32)) for step in range(32)]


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
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"), str(file))
        regions: list[Region] = []
        marks: list[Marks] = []
        for count, entry in enumerate(sequence(content["shapes"], "'shapes'", str(file)), 1):
            shape = _shape(entry, size, f"{name} shape {count}", f"{file}, shape {count}", collector)
            if isinstance(shape, Region):
                regions.append(shape)
            elif shape:
                marks.append(shape)
        image = str(content.get("imagePath") or file.stem).replace("\\", "/")
        image = posixpath.normpath(posixpath.join(posixpath.dirname(name), image))
        collector.add(image, instances_of(regions, marks, collector), size)
    return with_one_spelling(collector.labels(near=folder.absolute()))


def _shape(entry: Any, size: Size | None, origin: str, where: str, collector: Collector) -> Region | Marks | None:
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
    if kind == "polygon":
        return Region.of_polygon(label, places, origin, group)
    if kind == "circle":
        (x, y), radius = places[0], math.dist(places[0], places[1])
        outline = [(x + radius * cos, y + radius * sin) for cos, sin in _CIRCLE]
        return Region(label, outline, origin, group, mask=Mask.of_outlines([outline]))
    if kind == "mask" and size and entry.get("mask"):
        return Region.of_mask(label, _mask(entry["mask"], places, size, where), origin, group)
    if kind != "rectangle":
        collector.remark(f"reading {{}} {kind}s as the boxes round them", origin)
    return Region(label, places, origin, group, is_polygon=kind == "mask")


def _mask(text: Any, corners: list[list[float]], size: Size, where: str) -> Mask:
    """LabelMe keeps the part of a mask between its two corners, as a PNG file in Base64."""
    import numpy as np
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as picture:
            if max(math.prod(picture.size), math.prod(size)) > MOST_PIXELS:
                raise ValueError(f"it or its image has more than {MOST_PIXELS:,} pixels")
            patch = np.asarray(picture.convert("L"))
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{where}: its 'mask' cannot be read ({first_line(error)}). Draw it again.") from error
    left, top = (int(min(values)) for values in zip(*corners, strict=True))
    return Mask.of_patch(patch, left, top, size)
