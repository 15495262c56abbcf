"""CVAT's own XML, version 1.1: "CVAT for images" and "CVAT for video"."""

import html
import math
import re
import shlex
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement
from xml.sax.saxutils import quoteattr

from mmikl.annotations.files import xml_children
from mmikl.annotations.masks import Mask, Size
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.annotations.skeletons import Skeleton, are_numbers, numbered
from mmikl.annotations.values import MOST_PIXELS, number, required, stated_size
from mmikl.errors import InputError, counted
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format, box_adds_nothing, outlines
from mmikl.formats.composing.text import XML_START, add_texts, decimal, xml_text
from mmikl.formats.parsing.collecting import Collector, Hints, check_equal_counts
from mmikl.formats.parsing.grouping import Marks, Region, instances_of, turned

Shapes = list[Region | Marks]

_MOST_EMPTY_FRAMES = 2_000_000
#: A skeleton's label takes no other shapes in CVAT, so its boxes and masks have one with this ending.
_OF_SKELETON = " (box)"
_REGION_TYPES = ("any", "rectangle", "polygon", "mask")


def read_cvat(path: Path, hints: Hints) -> Labels:
    """A track's frames are the images ``frame_000000`` and so on, as CVAT exports them."""
    reader = _Reader(path, hints)
    for element in xml_children(path):
        if element.tag == "meta":
            reader.read_meta(element)
        elif element.tag == "image":
            reader.read_image(element)
        elif element.tag == "track":
            reader.read_track(element)
    return reader.labels()


class _Reader:
    def __init__(self, path: Path, hints: Hints) -> None:
        self.path, self.collector = path, Collector(path, hints)
        #: Each label's type, and the labels that have a shape that is no box or mask.
        self.declared: dict[str, str] = {}
        self.not_classes: set[str] = set()
        self.tasks: dict[str, Element] = {}
        self.meta = Element("meta")
        self.frames: dict[tuple[str, str, int], Shapes] = defaultdict(list)
        self.counts: dict[str, dict[int, str]] = defaultdict(dict)

    def read_meta(self, meta: Element) -> None:
        self.meta = meta
        self.tasks = {task.findtext("id", ""): task for task in meta.iter("task")}
        parts, drawings = defaultdict(list), {}
        for label in meta.iterfind(".//labels/label"):
            name, parent = label.findtext("name", "").strip(), label.findtext("parent", "").strip()
            if parent:
                parts[parent].append(name)
            else:
                self.declared[name] = label.findtext("type", "any")
                drawings[name] = label.findtext("svg", "")
        for parent, names in parts.items():
            self.collector.skeletons[parent] = Skeleton(tuple(names), _links(drawings.get(parent, ""), names))

    def read_image(self, image: Element) -> None:
        name = required(image.attrib, "name", f"{self.path}, image {image.get('id')}")
        shapes: Shapes = []
        size = stated_size(image.get("width"), image.get("height"), f"{self.path}, {name}")
        for count, shape in enumerate(image, 1):
            self._read_shape(shape, shape, f"{name} shape {count}", shapes, size)
        name = f"{image.get('subset')}/{name}" if image.get("subset") else name  # as in a project's export
        self.collector.add(name, instances_of(shapes, self.collector), size)

    def read_track(self, track: Element) -> None:
        subset, key = track.get("subset", ""), track.get("task_id", "")
        size = self._frame_size(key)
        for shape in track:
            if shape.tag == "attribute":
                continue
            frame = int(number(shape.get("frame"), "'frame'", f"{self.path}, track {track.get('id')}"))
            origin = f"track {track.get('id')} frame {frame}"
            read = self._read_shape(shape, track, origin, self.frames[subset, key, frame], size)
            if read and all(part.get("keyframe", "0") == "0" for part in shape.iter()) and "keyframe" in shape.attrib:
                self.collector.remark("reading {} shape[|s] that CVAT interpolated between keyframes", origin)

    def _frame_size(self, key: str) -> Size | None:
        task = self.tasks.get(key, self.meta)
        width, height = (task.findtext(f".//original_size/{side}") for side in ("width", "height"))
        return stated_size(width, height, f"{self.path}, <original_size>")

    def _read_shape(self, shape: Element, owner: Element, origin: str, shapes: Shapes, size: Size | None) -> bool:
        """Add a shape, unless it marks nothing. Its ``owner``, a track or itself, has the label and the group."""
        if shape.get("outside") == "1":
            return False
        where = f"{self.path}, {origin}"
        label = required(owner.attrib, "label", where).strip()
        group = None if owner.get("group_id", "0") == "0" else owner.get("group_id")
        if self.declared.get(label.removesuffix(_OF_SKELETON)) == "skeleton":
            label = label.removesuffix(_OF_SKELETON)
        read: Region | Marks
        if shape.tag == "box":
            read = Region(label, _corners(shape, where), origin)
        elif shape.tag == "polygon":
            read = Region.of_polygon(label, [point[:2] for point in _points(shape, where)], origin)
        elif shape.tag == "mask" and size and shape.get("rle"):
            read = Region.of_mask(label, _mask(shape, size, where), origin)
        elif shape.tag == "skeleton":
            named = [_part(part, where) for part in shape.findall("points") if part.get("outside") != "1"]
            if not named:
                return False
            self.collector.skeletons.setdefault(label, Skeleton(()))
            read = Marks(named, origin, label=label)
        elif shape.tag == "points":
            points = _points(shape, where)
            self.counts[label].setdefault(len(points), origin)
            if len(points) == 1:
                read = Marks([(label, points[0])], origin)
            else:
                self.collector.skeletons.setdefault(label, Skeleton(()))
                read = Marks(list(zip(numbered(len(points)), points, strict=True)), origin, label=label)
        else:
            self.not_classes.add(label)
            self.collector.remark(f"leaving out {{}} shape[|s] of the kind <{shape.tag}>", origin)
            return False
        attributes = {each.get("name"): each.text for each in shape.findall("attribute")}
        track = attributes.get("track_id") or ("" if owner is shape else owner.get("id", ""))
        read.group, read.tag, read.crowd = group, attributes.get("id"), attributes.get("is_crowd") == "true"
        read.track = int(track) if are_numbers([track]) else None
        shapes.append(read)
        return True

    def labels(self) -> Labels:
        hints = self.collector.hints
        for label, first_with in self.counts.items():
            if label not in hints.ignore and not hints.boxes_only:
                remedy = f"Label them as a skeleton, or pass --ignore {shlex.quote(label)}."
                check_equal_counts(first_with, self.path, remedy)
        several = len({task for _, task, _ in self.frames}) > 1
        empty = self._empty_frames()
        for subset, key, frame in sorted({*self.frames, *empty}):
            shapes = self.frames[subset, key, frame]
            if shapes or (subset, key, frame) in empty:
                task = self.tasks.get(key, self.meta)
                # A project numbers the frames of a subset straight through its tasks.
                folder = subset or (task.findtext("name", key) if several else "")
                name = f"{folder}/frame_{frame:06}" if folder else f"frame_{frame:06}"
                instances = instances_of(shapes, self.collector)
                self.collector.add(name, instances, self._frame_size(key), implied=not shapes)
        single = [label for label in self.declared if 1 in self.counts.get(label, ())]
        boxed = [
            label for label, kind in self.declared.items() if kind in _REGION_TYPES and label not in self.not_classes
        ]
        labels = self.collector.labels(() if self.counts or self.collector.skeletons else boxed, single)
        stated = sum(len(_frame_numbers(task)) for task in self.tasks.values() or self.meta.findall("job"))
        if self.frames and stated > len(labels.images):
            return labels.noting(
                f"leaving out {counted(stated - len(labels.images), 'frame[ that has|s that have]')} no shape."
            )
        return labels

    def _empty_frames(self) -> set[tuple[str, str, int]]:
        """Those of the tracks' tasks that have no shape, where the tasks' frame numbers are the ones in the tracks."""
        used: dict[tuple[str, str], set[int]] = defaultdict(set)
        for (subset, key, frame), shapes in self.frames.items():
            used[subset, key].update([frame] if shapes else ())
        empty: set[tuple[str, str, int]] = set()
        for (subset, key), frames in used.items():
            own = _frame_numbers(self.tasks.get(key, self.meta.find("*[stop_frame]")))
            earlier = list(self.tasks.items())[: list(self.tasks).index(key)] if key in self.tasks else []
            shift = sum(len(_frame_numbers(task)) for _, task in earlier if task.findtext("subset", "") == subset)
            plain = len(self.tasks) < 2 or all(_frame_numbers(t)[:2] == range(2) for t in self.tasks.values())
            if plain and len(own) <= _MOST_EMPTY_FRAMES and all(frame - shift in own for frame in frames):
                empty |= {(subset, key, frame + shift) for frame in own if frame + shift not in frames}
        return empty


def _frame_numbers(task: Element | None) -> range:
    """Of a task or a job, or none if it does not say."""
    if task is None:
        return range(0)
    start, stop = (task.findtext(key, "").strip() for key in ("start_frame", "stop_frame"))
    step = re.search(r"step\s*=\s*([1-9]\d{0,8})", task.findtext("frame_filter", ""))
    if not (start.isdecimal() and stop.isdecimal() and len(start + stop) < 18):
        return range(0)
    return range(int(start), int(stop) + 1, int(step[1]) if step else 1)


def _part(part: Element, where: str) -> tuple[str, Point]:
    """A skeleton's point, with its name."""
    x, _, y = part.get("points", "").partition(",")
    point = Point(number(x, "'points'", where), number(y, "'points'", where), 1 if part.get("occluded") == "1" else 2)
    return sys.intern(required(part.attrib, "label", where).strip()), point


def _points(shape: Element, where: str) -> list[Point]:
    visibility = 1 if shape.get("occluded") == "1" else 2
    points = []
    for pair in shape.get("points", "").split(";"):
        x, _, y = pair.partition(",")
        points.append(Point(number(x, "'points'", where), number(y, "'points'", where), visibility))
    return points


def _mask(shape: Element, size: Size, where: str) -> Mask:
    """CVAT's run lengths go row by row through the mask's own box, and start with the background."""
    import numpy as np

    left, top, width, height = (int(number(shape.get(k), repr(k), where)) for k in ("left", "top", "width", "height"))
    runs = [int(number(run, "'rle'", where)) for run in shape.get("rle", "").split(",")]
    if min(*runs, width - 1, height - 1) < 0 or sum(runs) != width * height:
        raise InputError(f"{where}: 'rle' does not cover the mask's {width}x{height} pixels. Export it again.")
    if max(sum(runs), size[0] * size[1]) > MOST_PIXELS:
        raise InputError(f"{where}: the mask or its image has more than {MOST_PIXELS:,} pixels. Correct its size.")
    return Mask.of_patch(np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top, size)


def _corners(shape: Element, where: str) -> list[tuple[float, ...]]:
    left, top, right, bottom = (number(shape.get(key), repr(key), where) for key in ("xtl", "ytl", "xbr", "ybr"))
    degrees = number(shape.get("rotation", 0), "'rotation'", where)
    if not degrees:
        return [(left, top), (right, bottom)]
    centre = (left + right) / 2, (top + bottom) / 2
    return [tuple(corner) for corner in turned(Box(left, top, right - left, bottom - top), degrees, centre)]


def _links(svg: str, names: list[str]) -> tuple[tuple[str, str], ...]:
    """The edges in the drawing of a skeleton."""
    shapes = [dict(re.findall(r'data-([a-z-]{1,20})="([^"]*)"', shape)) for shape in svg.split("<")]
    named = (shape for shape in shapes if {"node-id", "label-name"} <= shape.keys())
    nodes = {shape["node-id"]: html.unescape(shape["label-name"]) for shape in named}
    ends = [(nodes.get(shape.get("node-from"), ""), nodes.get(shape.get("node-to"), "")) for shape in shapes]
    return tuple((a, b) for a, b in ends if a and b and a in names and b in names)


class _Writer:
    """Frames of a video become tracks, unless they are saved as images. An instance's shapes share a group."""

    def __init__(self, export: Export) -> None:
        self.export, self.skeletons = export, export.skeletons()
        self.videos = {} if export.with_images else export.contents.videos
        #: The attributes that some instance needs, with their input types and defaults.
        self.attributes = {name: spec for part, (name, *spec) in _ATTRIBUTES.items() if part in export.contents.parts}

    def text(self) -> Iterator[str]:
        yield f"{XML_START}<annotations>\n  <version>1.1</version>\n{xml_text(self._meta(), 1)}"
        if not self.videos or self.export.contents.stills:
            stills = (image for image in self.export.images() if not self._is_frame(image))
            yield from (xml_text(self._image(number, image), 1) for number, image in enumerate(stills))
        if self.videos:
            try:
                yield from self._tracks()
            except sqlite3.OperationalError as error:  # such as a full disk
                raise OSError(f"{self.export.scratch}: {error}") from error
        yield "</annotations>\n"

    def _is_frame(self, image: ImageRecord) -> bool:
        return bool(self.videos) and image.video_frame is not None

    def _meta(self) -> Element:
        meta, several = Element("meta"), len(self.videos) > 1
        owner = SubElement(meta, "project" if several else "task")
        if several:
            self.export.remark("these are several videos, and a CVAT task is one. To import one, save it by itself")
            tasks = SubElement(add_texts(owner, name="mmikl"), "tasks")
        elif not self.videos:
            add_texts(owner, name="mmikl", size=self.export.contents.images, mode="annotation")
        for count, (name, video) in enumerate(self.videos.items(), 1):
            task = add_texts(SubElement(tasks, "task"), subset=name) if several else owner
            add_texts(task, id=count, name=name, size=video.last_frame + 1, mode="interpolation")
            add_texts(task, start_frame=0, stop_frame=video.last_frame)
            if video.size:
                add_texts(SubElement(task, "original_size"), width=video.size[0], height=video.size[1])
        SubElement(owner, "labels").extend([*self._labels()])
        return meta

    def _labels(self) -> Iterator[Element]:
        labels, parts = self.export.labels, self.export.contents.parts
        for category in labels.categories:
            names = self.skeletons.get(category)
            if names:
                links = [(names[a], names[b]) for a, b in labels.skeleton if a in names and b in names]
                yield add_texts(self._label(category, "skeleton"), svg=_drawing(list(names.values()), links))
                for name in names.values():
                    yield add_texts(Element("label"), name=name, type="points", attributes="", parent=category)
            if not names or Part.BOXES in parts or Part.MASKS in parts:
                yield self._label(self._region_label(category), "any" if Part.MASKS in parts else "rectangle")

    def _region_label(self, category: str) -> str:
        return category + _OF_SKELETON if category in self.skeletons else category

    def _label(self, name: str, kind: str) -> Element:
        label = add_texts(Element("label"), name=name, type=kind)
        attributes = SubElement(label, "attributes")
        for key, (input_type, default) in self.attributes.items():
            attribute = add_texts(SubElement(attributes, "attribute"), name=key, mutable=True, input_type=input_type)
            add_texts(attribute, default_value=default, values=default)
        return label

    def _image(self, number: int, image: ImageRecord) -> Element:
        element = Element("image", id=str(number), name=image.name)
        element.attrib |= zip(("width", "height"), map(str, image.size or ()), strict=False)
        for group, instance in enumerate(image.instances, 1):
            shapes = list(self._shapes(instance, image))
            for label, shape in shapes:
                grouped = {"group_id": str(group)} if len(shapes) > 1 or self.skeletons else {}
                shape.attrib = {"label": label, "source": self._source, **shape.attrib, **grouped}
                element.append(shape)
        return element

    @property
    def _source(self) -> str:
        return "auto" if self.export.contents.predicted else "manual"

    def _shapes(self, instance: Instance, image: ImageRecord) -> Iterator[tuple[str, Element]]:
        """Each with its label. CVAT has no tracks of masks, so in a video those are polygons."""
        shapes, as_frame = [], self._is_frame(image)
        if instance.box and (as_frame or not box_adds_nothing(instance)):
            corners = zip(("xtl", "ytl", "xbr", "ybr"), map(decimal, instance.box.corners), strict=True)
            shapes.append(Element("box", dict(corners)))
        if instance.mask and instance.mask.size and not as_frame:
            shapes += _mask_shapes(instance.mask, instance.mask.size)
        else:
            for outline in outlines(instance, image, self.export):
                shapes.append(Element("polygon", points=";".join(f"{decimal(x)},{decimal(y)}" for x, y in outline)))
        if instance.points:
            shapes.append(_skeleton(instance, self.skeletons[instance.category]))
        score = None if instance.score is None else decimal(instance.score)
        values = dict(score=score, is_crowd=str(instance.crowd).lower(), track_id=instance.track)
        for shape in shapes:
            shape.attrib |= {"occluded": "0", "z_order": "0"}
            for name in self.attributes:
                if values[name] is not None:
                    SubElement(shape, "attribute", name=name).text = str(values[name])
            yield instance.category if shape.tag == "skeleton" else self._region_label(instance.category), shape

    def _tracks(self) -> Iterator[str]:
        """The frames give the shapes in the order of time, and a table on disk sorts them by track."""
        tasks = {name: number for number, name in enumerate(self.videos, 1)}
        with closing(sqlite3.connect(self.export.scratch / "shapes.db")) as table:
            table.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE shapes (video, subject, label, kind, frame, xml);"
                "CREATE INDEX by_track ON shapes (video, subject, label, kind, frame);"
            )
            table.executemany("INSERT INTO shapes VALUES (?, ?, ?, ?, ?, ?)", self._track_shapes())
            rows = table.execute("SELECT * FROM shapes ORDER BY video, subject, label, kind, frame")
            number = 0
            for group, ((video, _), own) in enumerate(groupby(rows, lambda row: row[:2]), 1):
                task = f' task_id="{tasks[video]}" subset={quoteattr(video)}' if len(tasks) > 1 else ""
                for (label, _), shapes in groupby(own, lambda row: row[2:4]):
                    yield f'  <track id="{number}" label={quoteattr(label)} source="{self._source}"'
                    yield from chain([f' group_id="{group}"{task}>\n'], (row[5] for row in shapes), ["  </track>\n"])
                    number += 1

    def _track_shapes(self) -> Iterator[tuple[str, int, str, str, int, str]]:
        """CVAT carries a shape on until it is ``outside``. A subject with no track gets a negative number."""
        before: dict[tuple[str, int, str, str], Element] = {}
        last_frame = untracked = 0
        for image in filter(self._is_frame, self.export.images()):
            assert image.video_frame is not None
            now: dict[tuple[str, int, str, str], Element] = {}
            seen: set[int] = set()
            for instance in image.instances:
                if (subject := instance.track) is None or subject in seen:
                    subject = untracked = untracked - 1
                seen.add(subject)
                for position, (label, shape) in enumerate(self._shapes(instance, image)):
                    kind = f"polygon {position}" if shape.tag == "polygon" else shape.tag
                    now[image.video, subject, label, kind] = shape
            yield from self._ends({key: shape for key, shape in before.items() if key not in now}, last_frame)
            before, last_frame = now, image.video_frame
            yield from ((*key, last_frame, _in_frame(shape, last_frame, False)) for key, shape in now.items())

    def _ends(
        self, gone: dict[tuple[str, int, str, str], Element], frame: int
    ) -> Iterator[tuple[str, int, str, str, int, str]]:
        for key, shape in gone.items():
            if frame < self.videos[key[0]].last_frame:
                yield *key, frame + 1, _in_frame(shape, frame + 1, True)


def _in_frame(shape: Element, frame: int, outside: bool) -> str:
    for element in (shape, *shape.findall("points")):
        absent = outside or element.get("outside") == "1"
        element.attrib |= {"frame": str(frame), "keyframe": "1", "outside": str(int(absent))}
    return xml_text(shape, 2)


def _skeleton(instance: Instance, names: dict[str, str]) -> Element:
    """A point that is not labelled is ``outside``. It waits in the middle, where it can be switched on."""
    skeleton, extent = Element("skeleton"), Box.around(instance.points.values())
    for name, written in names.items():
        x, y, visibility, _ = instance.points.get(name) or Point(
            extent.x + extent.width / 2, extent.y + extent.height / 2, 0
        )
        flags = {"outside": str(int(visibility == 0)), "occluded": str(int(visibility == 1))}
        SubElement(skeleton, "points", {"label": written, **flags, "points": f"{decimal(x)},{decimal(y)}"})
    return skeleton


def _mask_shapes(mask: Mask, size: Size) -> list[Element]:
    """None for a mask that covers nothing."""
    import numpy as np

    left, top, right, bottom = map(int, mask.corners)
    if right == left:
        return []
    flat = mask.pixels(size)[top:bottom, left:right].ravel()
    runs = np.diff([0, *np.flatnonzero(np.diff(flat, prepend=False)), flat.size])
    place = dict(left=left, top=top, width=right - left, height=bottom - top)
    return [Element("mask", {"rle": ", ".join(map(str, runs))} | {key: str(value) for key, value in place.items()})]


def _drawing(names: list[str], links: list[tuple[str, str]]) -> str:
    """The skeleton as CVAT shows it for drawing a new one, with its points on a ring."""
    nodes = {name: number for number, name in enumerate(names, 1)}
    angles = {name: math.tau * number / len(names) for name, number in nodes.items()}
    at = {name: (decimal(50 + 40 * math.sin(a), 2), decimal(50 - 40 * math.cos(a), 2)) for name, a in angles.items()}
    lines = (
        f'<line x1="{at[a][0]}" y1="{at[a][1]}" x2="{at[b][0]}" y2="{at[b][1]}" stroke="black" stroke-width="0.5" '
        f'data-type="edge" data-node-from="{nodes[a]}" data-node-to="{nodes[b]}"></line>'
        for a, b in links
    )
    circles = (
        f'<circle r="1.5" cx="{at[name][0]}" cy="{at[name][1]}" data-type="element node" data-element-id="{number}" '
        f'data-node-id="{number}" data-label-name="{html.escape(name)}"></circle>'
        for name, number in nodes.items()
    )
    return "\n".join([*lines, *circles])


def _write(export: Export) -> Iterator[File]:
    yield export.file, _Writer(export).text()


_ATTRIBUTES = {
    Part.SCORES: ("score", "text", ""),
    Part.CROWDS: ("is_crowd", "checkbox", "false"),
    Part.TRACKS: ("track_id", "text", ""),
}
_HOLDS = {Part.BOXES, Part.POINTS, Part.MASKS, Part.HIDDEN, Part.UNUSED_CLASSES, Part.LINKS, *_ATTRIBUTES}

FORMAT = Format("cvat", "CVAT", _write, _HOLDS, "annotations.xml", ".xml")
