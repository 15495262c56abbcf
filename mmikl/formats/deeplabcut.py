"""DeepLabCut's ``CollectedData_*.csv``, for one animal or several. Lightning Pose uses the same layout."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from mmikl.annotations.records import Instance, Labels
from mmikl.annotations.skeletons import Skeleton
from mmikl.errors import InputError
from mmikl.formats.parsing.collecting import Collector, Hints
from mmikl.formats.parsing.tables import Row, Table

_ANIMAL = "animal"
_SCENE = "single"  # the individual that holds a project's unique body parts


def is_deeplabcut(header: list[str]) -> bool:
    first, *others = filter(None, header)
    return first.lower() in ("scorer", "individuals", "bodyparts") and len(others) > 1


def from_deeplabcut(tables: Iterable[Table], source: Path, hints: Hints) -> Labels:
    collector = Collector(source, hints)
    keypoints: dict[str, None] = {}
    near = None
    for table in tables:
        rows = table.rows()
        first, animals = _columns(table, rows)
        keypoints |= {part: None for animal, parts in animals.items() if animal != _SCENE for part in parts}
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
                    origin = f"{name} {animal}".strip()
                    instances.append(Instance(_SCENE if animal == _SCENE else _ANIMAL, None, points, origin=origin))
            collector.add(name, instances)
        folder = table.path.absolute().parent
        near = folder.parent.parent if folder.parent.name == "labeled-data" else folder
    return collector.labels(keypoints=keypoints, near=near)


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
