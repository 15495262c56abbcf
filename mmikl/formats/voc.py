"""PASCAL VOC: one XML file per image."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from mmikl.annotations.files import IMAGE_SUFFIXES, read_lines, xml_children, xml_tag
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.annotations.units import LARGEST_FRACTION
from mmikl.annotations.values import number, stated_size
from mmikl.errors import InputError
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format
from mmikl.formats.composing.places import stem
from mmikl.formats.composing.text import add_texts, xml_text
from mmikl.formats.parsing.collecting import Collector, Hints

_FLAGS = re.compile(r"(\s+-?\d+){1,2}$")


def read_voc(files: list[Path], source: Path, hints: Hints, folder: Path | None = None) -> Labels:
    """Classes come in alphabetical order, and a difficult object counts as a crowd: neither learned nor scored.

    The images are named as the files are from ``folder``, by default the one that has them all.
    """
    collector = Collector(source, hints)
    folder = folder or (files[0].parent if all(file.parent == files[0].parent for file in files) else source)
    for file in files:
        if xml_tag(file) != "annotation":
            raise InputError(f"{file} is not a VOC annotation: it does not start with <annotation>. Move it away.")
        root = Element("annotation")
        root.extend(list(xml_children(file)))
        # Files are often renamed after labelling. The image then shares the XML file's name, not the one inside it.
        suffix = Path(_text(root, "filename")).suffix
        name = file.relative_to(folder).with_suffix(suffix if suffix.lower() in IMAGE_SUFFIXES else "").as_posix()
        size = stated_size(_text(root, "size/width"), _text(root, "size/height"), str(file))
        instances = [_instance(item, file, index, collector) for index, item in enumerate(root.findall("object"), 1)]
        collector.add(name, instances, size)
    labels = collector.labels(near=folder.absolute())
    return replace(labels, categories=tuple(sorted(labels.categories)))


def listed_files(path: Path) -> list[Path]:
    """The files of a list such as ``ImageSets/Main/trainval.txt``, or none if no ``Annotations`` lies above it."""
    folders = [parent / "Annotations" for parent in path.absolute().parents[:3] if (parent / "Annotations").is_dir()]
    lines = [line for _, line in read_lines(path)] if folders else []
    # The list for one class has 1, 0 or -1 after each name. A name itself may end in a number too.
    names = dict.fromkeys(line if (folders[0] / f"{line}.xml").exists() else _FLAGS.sub("", line) for line in lines)
    if nested := [name for name in names if "/" in name]:
        raise InputError(f"{path} lists {nested[0]!r}, and a VOC list has names without folders. Correct it.")
    return [folders[0] / f"{name}.xml" for name in names]


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _instance(item: Element, file: Path, index: int, collector: Collector) -> Instance:
    where, origin = f"{file}, object {index}", f"{file.name} object {index}"
    if not _text(item, "name"):
        raise InputError(f"{where} has no <name>.")
    if item.find("part") is not None:
        collector.remark("leaving out the parts of {} object[|s]", origin)
    left, top, right, bottom = (number(_text(item, f"bndbox/{k}"), k, where) for k in ("xmin", "ymin", "xmax", "ymax"))
    difficult = _text(item, "difficult").lower() in ("1", "true")
    if left > right or top > bottom:
        collector.remark("sorting the swapped corners of {} box[|es]", origin)
    box = Box.around([(left, top), (right, bottom)])
    if max(box.corners) > LARGEST_FRACTION:  # VOC counts pixels from 1, and a box includes its last row and column
        box = Box(box.x - 1, box.y - 1, box.width + 1, box.height + 1)
    return Instance(_text(item, "name"), box, crowd=difficult, origin=origin)


def _write(export: Export) -> Iterator[File]:
    """``dataset_meta.json`` is where CVAT and Datumaro look for classes other than VOC's twenty."""
    yield "dataset_meta.json", [json.dumps({"labels": export.labels.categories}), "\n"]
    yield "ImageSets/Main/default.txt", (f"{stem(image.name)}\n" for image in export.images())
    for image in export.images():
        yield f"Annotations/{stem(image.name)}.xml", [xml_text(_annotation(image, export))]


def _annotation(image: ImageRecord, export: Export) -> Element:
    root = add_texts(Element("annotation"), folder="JPEGImages", filename=image.name)
    width, height = image.size or (0, 0)
    add_texts(SubElement(root, "size"), width=width, height=height, depth=3)
    for instance in image.instances:
        assert instance.box is not None
        left, top, right, bottom = map(round, instance.box.corners)
        right, bottom = max(right, left + 1), max(bottom, top + 1)
        if math.dist((left, top, right, bottom), instance.box.corners) > 0.01:
            export.remark("rounding {} box[|es] to whole pixels", instance.origin or image.name)
        item = add_texts(SubElement(root, "object"), name=instance.category, difficult=int(instance.crowd))
        add_texts(SubElement(item, "bndbox"), xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
    return root


_HOLDS = {Part.BOXES, Part.CROWDS, Part.UNUSED_CLASSES}

FORMAT = Format("voc", "VOC", _write, _HOLDS, image_folder="JPEGImages/", needs_boxes=True)
