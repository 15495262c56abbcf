"""CVAT's own XML, version 1.1: "CVAT for images" and "CVAT for video"."""

import re
import shlex
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from mmikl.annotations.files import xml_children
from mmikl.annotations.masks import Mask, Size
from mmikl.annotations.records import Box, Labels, Point
from mmikl.annotations.skeletons import Skeleton, numbered
from mmikl.annotations.values import MOST_PIXELS, number, required, stated_size
from mmikl.errors import InputError
from mmikl.formats.parsing.collecting import Collector, Hints, check_equal_counts
from mmikl.formats.parsing.grouping import Marks, Region, instances_of, turned

Shapes = tuple[list[Region], list[Marks]]

_MOST_EMPTY_FRAMES = 2_000_000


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
        self.declared: list[str] = []
        self.tasks: dict[str, Element] = {}
        self.meta = Element("meta")
        self.frames: dict[tuple[str, str, int], Shapes] = defaultdict(lambda: ([], []))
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
                self.declared.append(name)
                drawings[name] = label.findtext("svg", "")
        for parent, names in parts.items():
            self.collector.skeletons[parent] = Skeleton(tuple(names), _links(drawings.get(parent, ""), names))

    def read_image(self, image: Element) -> None:
        name = required(image.attrib, "name", f"{self.path}, image {image.get('id')}")
        shapes: Shapes = [], []
        size = stated_size(image.get("width"), image.get("height"), f"{self.path}, {name}")
        for count, shape in enumerate(image, 1):
            self._read_shape(shape, shape, f"{name} shape {count}", shapes, size)
        name = f"{image.get('subset')}/{name}" if image.get("subset") else name  # as in a project's export
        self.collector.add(name, instances_of(*shapes, self.collector), size)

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
                self.collector.remark("reading {} shapes that CVAT interpolated between keyframes", origin)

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
        tag = next((each.text for each in shape.findall("attribute") if each.get("name") == "id"), None)
        if shape.tag == "box":
            shapes[0].append(Region(label, _corners(shape, where), origin, group, tag))
        elif shape.tag == "polygon":
            shapes[0].append(Region.of_polygon(label, [point[:2] for point in _points(shape, where)], origin, group))
            shapes[0][-1].tag = tag
        elif shape.tag == "mask" and size and shape.get("rle"):
            shapes[0].append(Region.of_mask(label, _mask(shape, size, where), origin, group))
            shapes[0][-1].tag = tag
        elif shape.tag == "skeleton":
            named = [_part(part, where) for part in shape.findall("points") if part.get("outside") != "1"]
            if not named:
                return False
            self.collector.skeletons.setdefault(label, Skeleton(()))
            shapes[1].append(Marks(named, origin, group, tag, label))
        elif shape.tag == "points":
            points = _points(shape, where)
            self.counts[label].setdefault(len(points), origin)
            if len(points) == 1:
                shapes[1].append(Marks([(label, points[0])], origin, group, tag))
            else:
                self.collector.skeletons.setdefault(label, Skeleton(()))
                shapes[1].append(
                    Marks(list(zip(numbered(len(points)), points, strict=True)), origin, group, tag, label)
                )
        else:
            self.collector.remark(f"leaving out {{}} shapes of the kind <{shape.tag}>", origin)
            return False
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
            if any(shapes) or (subset, key, frame) in empty:
                task = self.tasks.get(key, self.meta)
                # A project numbers the frames of a subset straight through its tasks.
                folder = subset or (task.findtext("name", key) if several else "")
                name = f"{folder}/frame_{frame:06}" if folder else f"frame_{frame:06}"
                instances = instances_of(*shapes, self.collector)
                self.collector.add(name, instances, self._frame_size(key), implied=not any(shapes))
        single = [label for label in self.declared if 1 in self.counts.get(label, ())]
        labels = self.collector.labels(keypoints=single)
        stated = sum(len(_frame_numbers(task)) for task in self.tasks.values() or self.meta.findall("job"))
        if self.frames and stated > len(labels.images):
            return labels.noting(f"leaving out {stated - len(labels.images)} frames that have no shape.")
        return labels

    def _empty_frames(self) -> set[tuple[str, str, int]]:
        """Those of the tracks' tasks that have no shape, where the tasks' frame numbers are the ones in the tracks."""
        used: dict[tuple[str, str], set[int]] = defaultdict(set)
        for (subset, key, frame), shapes in self.frames.items():
            used[subset, key].update([frame] if any(shapes) else ())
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
    nodes = {shape["node-id"]: shape["label-name"] for shape in shapes if {"node-id", "label-name"} <= shape.keys()}
    ends = [(nodes.get(shape.get("node-from"), ""), nodes.get(shape.get("node-to"), "")) for shape in shapes]
    return tuple((a, b) for a, b in ends if a and b and a in names and b in names)
