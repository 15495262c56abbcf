"""DeepLabCut's ``CollectedData_*.csv``, for one animal or several. Lightning Pose uses the same layout."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from mmikl.annotations.files import VIDEO_SUFFIXES, read_yaml
from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.annotations.skeletons import Skeleton
from mmikl.errors import InputError
from mmikl.formats.composing.contents import MOST_TRACKS, Part
from mmikl.formats.composing.export import Export, File, Format
from mmikl.formats.composing.text import Cell, as_text, as_typed, csv_row, yaml_text
from mmikl.formats.parsing.collecting import OBJECT, Collector, Hints
from mmikl.formats.parsing.tables import Row, Table

_ANIMAL = "animal"
_SCENE = "single"  # the individual that holds a project's unique body parts
_SCORER = "mmikl"
_CONFIG = "config.yaml"


def is_deeplabcut(header: list[str]) -> bool:
    first, *others = filter(None, header)
    return first.lower() in ("scorer", "individuals", "bodyparts") and len(others) > 1


def from_deeplabcut(tables: Iterable[Table], source: Path, hints: Hints) -> Labels:
    collector = Collector(source, hints)
    keypoints: dict[str, None] = {}
    near = None
    tracks: dict[str, int] = {}
    for table in tables:
        rows = table.rows()
        first, animals = _columns(table, rows)
        keypoints |= {part: None for animal, parts in animals.items() if animal != _SCENE for part in parts}
        for animal in animals:
            if animal not in ("", _SCENE):
                tracks.setdefault(animal, len(tracks) + 1)
        if _SCENE in animals:
            collector.skeletons[_SCENE] = Skeleton(tuple(animals[_SCENE]))
        for line, cells in table.records(rows, collector):
            name = "/".join(filter(None, cells[:first]))
            if not name:
                raise InputError(f"{table.path}, line {line} names no image. Fill it in, or remove the row.")
            instances = []
            for animal, parts in animals.items():
                places = {part: table.point(cells[at["x"]], cells[at["y"]], part, line) for part, at in parts.items()}
                if points := {part: point for part, point in places.items() if point}:
                    category, origin = _SCENE if animal == _SCENE else _ANIMAL, f"{name} {animal}".strip()
                    instances.append(Instance(category, None, points, origin=origin, track=tracks.get(animal)))
            collector.add(name, instances)
        folder = table.path.absolute().parent
        near = folder.parent.parent if folder.parent.name == "labeled-data" else folder
    labels = collector.labels(keypoints=keypoints, near=near)
    return _with_links(labels, near / _CONFIG) if near and (near / _CONFIG).is_file() else labels


def _with_links(labels: Labels, config: Path) -> Labels:
    """Those of the project's skeleton. A new project's are placeholders, which name none of its body parts."""
    try:
        content = read_yaml(config)
    except InputError as error:
        return labels.noting(f"going on without the skeleton's links. {error}")
    stated = content.get("skeleton") if isinstance(content, dict) else None
    rows = stated if isinstance(stated, list) else []
    pairs = ((as_typed(str(row[0])), as_typed(str(row[1]))) for row in rows if isinstance(row, list) and len(row) == 2)
    links = dict.fromkeys((a, b) for a, b in pairs if a != b and a in labels.keypoints and b in labels.keypoints)
    return replace(labels, skeleton=tuple(links))


def _columns(table: Table, rows: Iterator[Row]) -> tuple[int, dict[str, dict[str, dict[str, int]]]]:
    """Reads the rest of the header. Gives the first column of numbers, and those by animal, body part and axis."""
    levels, cells = {}, table.header
    while (title := next(filter(None, cells), "").lower()) in ("scorer", "individuals", "bodyparts", "coords"):
        levels[title] = cells
        cells = [] if title == "coords" else next(rows, (0, cells[:0]))[1]
    axes = [axis.lower() for axis in levels.get("coords", ())]
    if "bodyparts" not in levels or "x" not in axes:
        raise InputError(f"{table.path} lacks DeepLabCut's 'bodyparts' and 'coords' rows. Export it again.")
    if "z" in axes:
        raise InputError(f"{table.path} has 3D points. Give the labels of one camera's images.")
    if "likelihood" in axes:
        raise InputError(f"{table.path} has DeepLabCut's predictions, not labels. Give a CollectedData file.")
    animals: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for column, axis in enumerate(axes):
        if axis in ("x", "y"):
            animal, part = levels["individuals"][column] if "individuals" in levels else "", levels["bodyparts"][column]
            if animals[animal][part].setdefault(axis, column) != column:
                raise InputError(f"{table.path}, column {column + 1} repeats the {axis} of {part!r}. Remove it.")
    for parts in animals.values():
        for part, at in parts.items():
            if len(at) < 2 or not part:
                raise InputError(f"{table.path}: the body part {part!r} needs its name over both x and y. Add it.")
    return min(axes.index("x"), axes.index("y")), animals


class _Writer:
    """A project's ``config.yaml`` and a table in the folder of each video, or else one table."""

    def __init__(self, export: Export) -> None:
        self.export, labels = export, export.labels
        animals = scenes = 1
        for image in export.images():
            own = sum(instance.category == _SCENE for instance in image.instances)
            animals, scenes = max(animals, len(image.instances) - own), max(scenes, own)
        unique = labels.own_keypoints.get(_SCENE, ()) if scenes == 1 else ()
        self.unique = [name for name in labels.keypoints if name in unique]
        self.parts = [name for name in labels.keypoints if name not in unique]
        if _SCENE in export.contents.used and not (self.unique and self.parts):
            self.unique, self.parts = [], list(labels.keypoints)
            animals = max(len(image.instances) for image in export.images())
        tracks = sorted(export.contents.tracks)[:MOST_TRACKS]
        count = max(animals, len(tracks))
        self.individuals = [f"individual{n + 1}" for n in range(count)] if count > 1 or self.unique else []
        #: Each individual's track. The one that was used longest ago comes first.
        self.owners: dict[int, int | None] = dict.fromkeys(range(count)) | dict(enumerate(tracks))

    def files(self) -> Iterator[File]:
        export = self.export
        for category in export.labels.categories:
            if category in export.contents.used and category not in (_ANIMAL, OBJECT, _SCENE if self.unique else ""):
                export.lose("the name[|s] of {} class[|es]", category)
        for name in export.labels.keypoints:
            if as_text(name) != name:
                export.remark("putting an apostrophe before {} name[|s] that a spreadsheet would run", name)
        if export.file:
            for a, b in export.labels.skeleton:
                export.remark("one table cannot hold the {} link[|s] of the skeleton, and a folder can", f"{a}-{b}")
            yield export.file, chain(self._header(1), (self._row([image.name], image) for image in export.images()))
            return
        sizes: dict[str, tuple[int, int] | None] = {}
        for folder, images in groupby(export.images(), lambda image: image.name.partition("/")[0]):
            path, first = f"labeled-data/{folder}/CollectedData_{_SCORER}.csv", next(images)
            if folder not in sizes:
                sizes[folder] = first.size
                yield path, self._header(3)
            rows = (self._row(["labeled-data", *each.name.split("/")], each) for each in chain([first], images))
            yield path, rows
        yield _CONFIG, [yaml_text(self._config(sizes))]
        export.remark("DeepLabCut opens HDF5 files, so run deeplabcut.convertcsv2h5 on its config.yaml first")

    def _header(self, first: int) -> Iterator[str]:
        owned = [(animal, part) for animal in self.individuals or [""] for part in self.parts]
        columns = [(*pair, axis) for pair in (*owned, *((_SCENE, part) for part in self.unique)) for axis in "xy"]
        animals, parts, axes = zip(*columns, strict=True)
        levels = dict(scorer=[_SCORER] * len(axes), individuals=animals, bodyparts=parts, coords=axes)
        for title, cells in levels.items():
            if title != "individuals" or self.individuals:
                yield csv_row([title, *[""] * (first - 1), *cells])

    def _row(self, name: list[str], image: ImageRecord) -> str:
        scenes = [instance for instance in image.instances if self.unique and instance.category == _SCENE]
        seated = self._seated([instance for instance in image.instances if instance not in scenes], image)
        groups = [
            *((seated.get(seat), self.parts) for seat in range(len(self.owners))),
            ((*scenes, None)[0], self.unique),
        ]
        cells: list[Cell] = [*name]
        for instance, parts in groups:
            for part in parts:
                cells += instance.points[part][:2] if instance and part in instance.points else (None, None)
        return csv_row(cells)

    def _seated(self, instances: list[Instance], image: ImageRecord) -> dict[int, Instance]:
        """By individual. A track keeps its own until another needs one and all the rest were used more lately."""
        seats = {track: seat for seat, track in self.owners.items() if track is not None}
        seated, waiting = {}, []
        for instance in instances:
            if instance.track in seats:
                seated[seats.pop(instance.track)] = instance
            else:
                waiting.append(instance)
        for instance in waiting:
            seat = next(seat for seat in self.owners if seat not in seated)
            seated[seat] = instance
            if instance.track is not None:
                what = f"with over {MOST_TRACKS} tracks, {{}} take[s|] over the individual of one that has ended"
                self.export.remark(what, f"{instance.track} in {image.name}")
        for seat, instance in seated.items():
            if instance.track is not None:
                del self.owners[seat]
                self.owners[seat] = instance.track
        return seated

    def _config(self, sizes: dict[str, tuple[int, int] | None]) -> dict[str, Any]:
        """DeepLabCut finds the folders of labels by the names of their videos, which need not exist."""
        parts, unique = [*map(as_text, self.parts)], [*map(as_text, self.unique)]
        crops = {folder: size and {"crop": f"0, {size[0]}, 0, {size[1]}"} for folder, size in sizes.items()}
        several = dict(individuals=self.individuals, uniquebodyparts=unique, multianimalbodyparts=parts)
        return {
            **dict(Task="labels", scorer=_SCORER, date="", multianimalproject=bool(self.individuals), identity=False),
            **dict(project_path=".", video_sets={f"videos/{folder}.mp4": crop or {} for folder, crop in crops.items()}),
            **(several | {"bodyparts": "MULTI!"} if self.individuals else {"bodyparts": parts}),
            "skeleton": [[as_text(a), as_text(b)] for a, b in self.export.labels.skeleton],
            **dict(skeleton_color="black", pcutoff=0.6, dotsize=12, alphavalue=0.7, colormap="rainbow"),
        }


def _folders(folders: list[str], image: ImageRecord) -> list[str]:
    """One, which is named after the video."""
    if "labeled-data" in folders:
        folders = folders[folders.index("labeled-data") + 1 :]
    name = "_".join(folders) or ("images" if image.video_frame is None else image.path.name)
    return [name.rpartition(".")[0] if name.lower().endswith(VIDEO_SUFFIXES) else name]


FORMAT = Format(
    "deeplabcut",
    "DeepLabCut",
    lambda export: _Writer(export).files(),
    {Part.POINTS, Part.TRACKS, Part.LINKS},
    image_folder="labeled-data/",
    folders=_folders,
)
