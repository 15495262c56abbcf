"""A plain CSV file: long, with a row for each point as ImageJ writes it, or wide, with a row for each instance."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mmikl.annotations.files import IMAGE_SUFFIXES
from mmikl.annotations.naming import with_one_spelling
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.annotations.skeletons import are_numbers, numbered
from mmikl.annotations.values import positive, stated_size
from mmikl.errors import InputError
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format
from mmikl.formats.composing.text import Cell, csv_row, decimal
from mmikl.formats.parsing.collecting import OBJECT, Collector, Hints, check_equal_counts
from mmikl.formats.parsing.csv_columns import Columns, checked_columns, video_frames_in
from mmikl.formats.parsing.tables import Table

# ImageJ's Label column has the image, before a colon its sequence, and after one the selection or slice.
_IMAGE = re.compile(
    rf"(?:[^:./\\]{{2,}}:(?![/\\]))?(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(:.*)?", re.IGNORECASE
)
_ROUNDING = 2
_WORDS = {"true": 2, "yes": 2, "visible": 2, "occluded": 1, "hidden": 1, "false": 0, "no": 0}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# The columns that are written ahead of the keypoints.
_FRONT = (
    "image",
    "video",
    "frame",
    "time",
    "image_width",
    "image_height",
    "spacing",
    "track",
    "class",
    "score",
    *_CORNERS,
)


@dataclass(slots=True)
class _Draft:
    """An instance whose rows are still coming. Points with no name carry the number that orders them."""

    category: str
    box: Box | None
    origin: str
    classless: bool = False
    track: int | None = None
    named: list[tuple[str, Point]] = field(default_factory=list)
    unnamed: list[tuple[float, Point | None]] = field(default_factory=list)


@dataclass(slots=True)
class _Image:
    name: str
    spacing: float | None = None
    drafts: dict[object, _Draft] = field(default_factory=dict)
    #: The sizes that its rows state, each with whether the heading says that it is the image's.
    sizes: dict[tuple[int, int] | None, bool] = field(default_factory=dict)


def from_plain_csv(tables: Iterable[Table], source: Path, hints: Hints) -> Labels:
    """A table with no column of images is about the image that has the file's name."""
    reader = _Reader(source, hints)
    for table in tables:
        reader.read(table)
    return reader.labels()


class _Reader:
    def __init__(self, source: Path, hints: Hints) -> None:
        self.source, self.collector = source, Collector(source, hints)
        self.folder = source if source.is_dir() else source.parent
        self.images: dict[str, _Image] = {}
        self.keypoints: dict[str, str] = {}
        self.first_with: dict[int, str] = {}
        self.has_classes = False
        #: Whether the table at hand heads its images as such. ImageJ's labels have more in them than a name.
        self.plain_names = False

    def read(self, table: Table) -> None:
        columns = self._columns(table)
        roles, long = columns.roles, columns.has("x", "y")
        file = table.path.relative_to(self.folder)
        prefix, own_image = "" if table.path == self.source else f"{file} ", file.with_suffix("").as_posix()
        self.keypoints |= {name: name for name in columns.points}
        image, last_name, beside = None, None, self._folder_of_images(table, roles)
        for line, cells in table.records(table.rows(), self.collector):
            row = {role: cells[column] for role, column in roles.items()}
            name = row.get("image", own_image)
            if image is None or name != last_name:
                image, last_name = self._image(name, beside, table, line), name
            if row.get("spacing") and (spacing := table.number(row["spacing"], "spacing", line)) is not None:
                image.spacing = positive(spacing, "the spacing", f"{table.path}, line {line}")
            box = _box(row, table, line, columns.centred) if "left" in row else None
            if "image width" in row and "image height" in row:
                image.sizes[_size(row["image width"], row["image height"], table, line)] = True
            elif columns.maybe_size:
                with suppress(InputError):  # then they are some other measurement
                    size = _size(cells[columns.maybe_size[0]], cells[columns.maybe_size[1]], table, line)
                    if not (size and box and math.dist(size, (abs(box.width), abs(box.height))) <= _ROUNDING):
                        image.sizes.setdefault(size, False)
            if box and columns.if_points:
                if min(box.width, box.height) < 0:
                    raise InputError(f"{table.path}, line {line} is no box. If these are points, {columns.if_points}.")
                self.collector.remark(
                    f"taking {{}} row[ for a box|s for boxes] (if points are meant, {columns.if_points})",
                    f"line {line}",
                )
            category = row.get("class") or OBJECT
            self.has_classes |= bool(row.get("class"))
            key = (category, row.get("instance"), box) if long else (prefix, line)
            if key not in image.drafts:
                track = "" if columns.track is None else cells[columns.track]
                number = int(track) if are_numbers([track]) else None
                image.drafts[key] = _Draft(category, box, f"{prefix}line {line}", row.get("class") == "", number)
            draft = image.drafts[key]
            if long:
                self._read_long(row, draft, table, line)
            for point_name, at in columns.points.items():
                point = table.point(cells[at["x"]], cells[at["y"]], point_name, line)
                if point and "v" in at:
                    point = self._seen(point, cells[at["v"]], table, line)
                if point:
                    draft.named.append((point_name, point))

    def _columns(self, table: Table) -> Columns:
        """The headings' roles, with what the first row adds: a column of image files is one under any heading."""
        columns = checked_columns(table.header, str(table.path))
        roles, (_, first) = columns.roles, next(table.rows(), (0, table.header))
        files = [column for column, cell in enumerate(first) if _IMAGE.fullmatch(cell)]
        self.plain_names = "image" in roles and table.header[roles["image"]] == "image"
        if files and roles.get("image") not in files:
            columns.roles = roles = {role: at for role, at in roles.items() if at != files[0]} | {"image": files[0]}
        long = columns.has("x", "y")
        if "image" not in roles and video_frames_in(table.header):
            raise InputError(
                f"{table.path} has the frame numbers of a video, as SLEAP's and other trackers' tables do, and names "
                "no images. Add a column 'image' with each frame's file, or export the labels as COCO JSON."
            )
        if columns.points and "image" not in roles and table.path == self.source:
            raise InputError(f"{table.path} has no column of images. Head it 'image'.")
        if "label" in roles and (meaning := "point" if long and "point" not in roles else "class") not in roles:
            roles[meaning] = roles.pop("label")
        if long and "point" not in roles and "index" in roles and first[roles["index"]][:1].isalpha():
            roles["point"] = roles.pop("index")
        read = {*columns.used, columns.track, *(columns.maybe_size or ())}
        for column, heading in enumerate(table.header):
            if heading and (column not in read or column == roles.get("label")):
                self.collector.remark("not reading {} column[|s]", heading, once=True)
        return columns

    def _folder_of_images(self, table: Table, roles: dict[str, int]) -> str:
        """The table's own, with a slash, if it is one of several that have their images beside them."""
        folder = table.path.parent
        if folder == self.folder or "image" not in roles:
            return ""
        names = {cells[roles["image"]].replace("\\", "/") for _, cells in table.rows()}
        for place in (folder, folder / "images"):
            if any(os.path.isfile(f"{place}/{name}") for name in names):  # noqa: PTH113 - a name may be too long
                self.collector.remark("reading the tables of {} folders together", folder.name, once=True)
                return f"{place.relative_to(self.folder).as_posix()}/"
        return ""

    def _image(self, name: str, folder: str, table: Table, line: int) -> _Image:
        if not name:
            raise InputError(f"{table.path}, line {line} names no image. Fill it in, or remove the row.")
        match = None if self.plain_names and name.lower().endswith(IMAGE_SUFFIXES) else _IMAGE.fullmatch(name)
        name = folder + (match[1] if match else name).replace("\\", "/")
        return self.images.setdefault(name.casefold(), _Image(name))

    def _read_long(self, row: dict[str, str], draft: _Draft, table: Table, line: int) -> None:
        name = row.get("point")
        point = table.point(row["x"], row["y"], name or "the point", line)
        if point and "visibility" in row:
            point = self._seen(point, row["visibility"], table, line)
        if name is None:
            order = table.number(row["index"], "index", line) if "index" in row else line
            if order is None:
                raise InputError(f"{table.path}, line {line}: the point has no number. Fill it in, or remove the row.")
            draft.unnamed.append((order, point))
        elif name:
            name = self.keypoints.setdefault(name, name)  # one string for all the rows
            if point:
                draft.named.append((name, point))
        elif point:
            raise InputError(f"{table.path}, line {line}: the point has no name. Fill it in, or remove the row.")

    def _seen(self, point: Point, cell: str, table: Table, line: int) -> Point | None:
        flag = _WORDS[cell.lower()] if cell.lower() in _WORDS else table.number(cell, "visibility", line)
        if flag is not None and flag <= 0:
            if point.x or point.y:
                self.collector.remark("taking {} point[|s] with a visibility of 0 for unlabelled", f"line {line}")
            return None
        return Point(point.x, point.y, 1) if flag == 1 else point

    def _instance(self, draft: _Draft) -> Instance:
        marked = draft.named or any(point for _, point in draft.unnamed) or (draft.box and any(draft.box[2:]))
        if draft.classless and self.has_classes and marked:
            raise InputError(f"{self.source}, {draft.origin}: the class is empty. Fill it in, or remove the row.")
        if any(point for _, point in draft.unnamed):
            in_order = dict(sorted(draft.unnamed, key=lambda entry: entry[0]))
            if len(in_order) < len(draft.unnamed):
                raise InputError(
                    f"{self.source}, {draft.origin}: an image's points have no names, and their numbers repeat. "
                    "Add the columns 'image' and 'instance' to tell whose they are."
                )
            self.first_with.setdefault(len(in_order), draft.origin)
            draft.named += [(name, p) for name, p in zip(numbered(len(in_order)), in_order.values(), strict=True) if p]
        points = self.collector.points(draft.named, draft.origin)
        return Instance(draft.category, draft.box, points, origin=draft.origin, track=draft.track)

    def labels(self) -> Labels:
        for image in self.images.values():
            instances = [
                instance for instance in map(self._instance, image.drafts.values()) if instance.box or instance.points
            ]
            image.drafts.clear()
            self.collector.add(image.name, instances, self._stated_size(image, instances), spacing=image.spacing)
        check_equal_counts(self.first_with, self.source, "Add a column 'keypoint' that names them.")
        keypoints = [*self.keypoints, *numbered(max(self.first_with, default=0))]
        labels = self.collector.labels(keypoints=keypoints, near=self.folder.absolute())
        return with_one_spelling(labels)

    def _stated_size(self, image: _Image, instances: list[Instance]) -> tuple[int, int] | None:
        """A bare width and height are the image's if its rows agree on them, and its labels begin within them."""
        sizes = [size for size in image.sizes if size]
        if any(image.sizes.values()):
            if len(sizes) > 1:
                raise InputError(f"{self.source} gives {image.name} several sizes. Correct them.")
            return sizes[0] if sizes else None
        places = [place for each in instances for place in (*each.points.values(), *filter(None, [each.box]))]
        if len(sizes) == 1 and all(x <= sizes[0][0] and y <= sizes[0][1] for x, y, *_ in places):
            return sizes[0]
        if sizes:
            self.collector.remark(
                "not taking the width and height beside {} image[ for its size|s for their sizes]", image.name
            )
        return None


def _size(width: str, height: str, table: Table, line: int) -> tuple[int, int] | None:
    sides = table.number(width, "the width", line), table.number(height, "the height", line)
    return stated_size(*sides, f"{table.path}, line {line}")


def _box(row: dict[str, str], table: Table, line: int, centred: bool) -> Box | None:
    sides = ("left", "top", "right", "bottom") if "right" in row else ("left", "top", "width", "height")
    values = [value for side in sides if (value := table.number(row[side], side, line)) is not None]
    if not values:
        return None
    if len(values) < len(sides):
        raise InputError(f"{table.path}, line {line}: the box has {len(values)} of its 4 numbers. Fill them in.")
    left, top, third, fourth = values
    if centred:
        left, top = left - third / 2, top - fourth / 2
    return Box(left, top, third - left, fourth - top) if "right" in row else Box(left, top, third, fourth)


def _write(export: Export) -> Iterator[File]:
    yield export.file, map(csv_row, _rows(export))


def _rows(export: Export) -> Iterator[list[Cell]]:
    """One for each instance, or for each point if the names of those would be misread as headings.

    An image with no instance has a row too. There are columns only for what the labels have.
    """
    parts, keypoints = export.contents.parts, export.labels.keypoints
    wanted = {
        **dict.fromkeys(("video", "frame"), bool(export.contents.videos)),
        **dict(time=Part.TIMES in parts, spacing=Part.SPACING in parts, track=Part.TRACKS in parts),
        **dict(score=Part.SCORES in parts, v=Part.HIDDEN in parts),
        **dict.fromkeys(_CORNERS, Part.BOXES in parts or not keypoints),
    }
    front = [heading for heading in _FRONT if wanted.get(heading, True)]
    axes = ["x", "y", *["v"] * wanted["v"], *["score"] * (Part.POINT_SCORES in parts)]
    fields = [("x", "y", "v", "score").index(axis) for axis in axes]
    header = [*front, *(f"{name}_{axis}" for name in keypoints for axis in axes)]
    if long := not _reads_back(header, keypoints):
        export.remark("writing a row for each point, since some names would be misread in a heading")
        header = [
            *front,
            "instance",
            "keypoint",
            *({"v": "visibility", "score": "point_score"}.get(a, a) for a in axes),
        ]
    yield [*header]
    for image in export.images():
        for number, instance in enumerate(image.instances, 1):
            known = _cells(image, instance)
            row = [known.get(heading) for heading in front]
            points = [[p[at] if p else None for at in fields] for p in map(instance.points.get, keypoints)]
            if long:
                yield from ([*row, number, name, *cells] for name, cells in zip(keypoints, points, strict=True))
            else:
                yield [*row, *(cell for cells in points for cell in cells)]
        if not image.instances:
            known = _cells(image, None)
            yield [*(known.get(heading) for heading in front), *[None] * (len(header) - len(front))]


def _cells(image: ImageRecord, instance: Instance | None) -> dict[str, Cell]:
    cells: dict[str, Cell] = dict(image=image.name, time=image.time, frame=image.video_frame)
    cells |= zip(("image_width", "image_height"), image.size or (), strict=False)
    cells |= dict(video=None if image.video_frame is None else image.video)
    cells |= dict(spacing=image.spacing and decimal(image.spacing, 9))
    if instance:
        cells |= {"track": instance.track, "class": instance.category, "score": instance.score}
        cells |= zip(_CORNERS, instance.box.corners if instance.box else (), strict=False)
    return cells


def _reads_back(header: list[str], keypoints: tuple[str, ...]) -> bool:
    try:
        columns = checked_columns([heading.strip() for heading in header], "")
    except InputError:
        return False
    own = {name: {a: header.index(f"{name}_{a}") for a in "xyv" if f"{name}_{a}" in header} for name in keypoints}
    return columns.points == own and all(header[at] in _FRONT for at in columns.roles.values())


_HOLDS = {*Part} - {
    Part.MASKS,
    Part.CROWDS,
    Part.HEAD_SIZES,
    Part.SEARCHED,
    Part.UNUSED_CLASSES,
    Part.LINKS,
    Part.FLIP_PAIRS,
}

FORMAT = Format("csv", "CSV", _write, _HOLDS, "labels.csv", ".csv")
