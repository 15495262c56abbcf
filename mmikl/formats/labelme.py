"""LabelMe: one JSON file per image."""

import base64
import io
import json
import math
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mmikl.annotations.masks import Mask, Size
from mmikl.annotations.naming import with_one_spelling
from mmikl.annotations.records import ImageRecord, Instance, Labels, Point
from mmikl.annotations.values import MOST_PIXELS, numbers, required, sequence, stated_size
from mmikl.errors import InputError, counted, first_line
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format, box_adds_nothing
from mmikl.formats.composing.places import stem
from mmikl.formats.parsing.collecting import OBJECT, Collector, Hints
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
            collector.remark("passing over {} JSON file[ that is|s that are] not LabelMe's", name)
            continue
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"), str(file))
        shapes = [
            _shape(entry, size, f"{name} shape {count}", f"{file}, shape {count}", collector)
            for count, entry in enumerate(sequence(content["shapes"], "'shapes'", str(file)), 1)
        ]
        image = str(content.get("imagePath") or file.stem).replace("\\", "/")
        image = posixpath.normpath(posixpath.join(posixpath.dirname(name), image))
        collector.add(image, instances_of(shapes, collector), size)
    return with_one_spelling(collector.labels(near=folder.absolute()))


def _shape(entry: Any, size: Size | None, origin: str, where: str, collector: Collector) -> Region | Marks | None:
    label = str(required(entry, "label", where)).strip()
    kind = str(entry.get("shape_type") or "polygon").strip().lower()
    group = None if entry.get("group_id") is None else str(entry["group_id"])
    places = [numbers(xy, 2, "a point", where) for xy in sequence(required(entry, "points", where), "'points'", where)]
    if kind not in _KINDS:
        collector.remark(f"leaving out {{}} shape[|s] of the kind {kind!r}", origin)
        return None
    if not places or (len(places) == 1) != (kind == "point"):
        raise InputError(f"{where} is a {kind} with {counted(places, 'point[|s]')}. Draw it again.")
    if kind == "point":
        hidden = isinstance(entry.get("flags"), dict) and entry["flags"].get("occluded") is True
        return Marks([(label, Point(places[0][0], places[0][1], 1 if hidden else 2))], origin, group)
    if kind == "polygon":
        return Region.of_polygon(label, places, origin, group)
    if kind == "circle":
        (x, y), radius = places[0], math.dist(places[0], places[1])
        outline = [(x + radius * cos, y + radius * sin) for cos, sin in _CIRCLE]
        return Region(label, outline, origin, group, mask=Mask.of_outlines([outline]))
    if kind == "mask" and size and entry.get("mask"):
        return Region.of_mask(label, _mask(entry["mask"], places, size, where), origin, group)
    if kind != "rectangle":
        collector.remark(f"reading {{}} {kind}[ as the box round it|s as the boxes round them]", origin)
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


def _write(export: Export) -> Iterator[File]:
    """Each file lies beside its image. ``labels.txt`` is the list for LabelMe's ``--labels``."""
    names = dict.fromkeys(export.labels.categories + export.labels.keypoints)
    yield "labels.txt", (f"{name}\n" for name in names)
    for image in export.images():
        shapes = []
        for group, instance in enumerate(image.instances, 1):
            own = list(_shapes(instance, image, export))
            shapes += [
                shape | {"group_id": group if len(own) > 1 or export.labels.keypoints else None} for shape in own
            ]
        width, height = image.size or (None, None)
        content: dict[str, Any] = dict(
            version="5.4.1", flags={}, shapes=shapes, imagePath=posixpath.basename(image.name)
        )
        content |= dict(imageData=None, imageHeight=height, imageWidth=width)
        yield f"{stem(image.name)}.json", [json.dumps(content, indent=2), "\n"]


def _shapes(instance: Instance, image: ImageRecord, export: Export) -> Iterator[dict[str, Any]]:
    def shape(kind: str, places: Iterable[Iterable[float]], label: str = instance.category) -> dict[str, Any]:
        points = [[round(value, 4) for value in place] for place in places]
        return dict(label=label, points=points, description="", shape_type=kind, flags={})

    box, mask = instance.box, instance.mask
    if not box and instance.category != OBJECT:
        export.lose("the class of {} instance[ that has|s that have] no box", instance.origin or image.name)
    if box and not box_adds_nothing(instance):
        yield shape("rectangle", (box.corners[:2], box.corners[2:]))
    if mask and mask.size and mask.area:
        left, top, right, bottom = map(int, mask.corners)
        patch = _png(mask.pixels(mask.size)[top:bottom, left:right])
        yield shape("mask", ((left, top), (right - 1, bottom - 1))) | {"mask": patch}
    elif mask:
        yield from (shape("polygon", outline) for outline in mask.outlines())
    for name, point in instance.points.items():
        yield shape("point", [point[:2]], name) | {"flags": {"occluded": True} if point.visibility == 1 else {}}


def _png(pixels: Any) -> str:
    from PIL import Image

    Image.fromarray(pixels.astype("uint8")).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


_HOLDS = {Part.BOXES, Part.POINTS, Part.MASKS, Part.HIDDEN, Part.UNUSED_CLASSES}

FORMAT = Format("labelme", "LabelMe", _write, _HOLDS, image_folder="")
