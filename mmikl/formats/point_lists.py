"""One text file per image, with the number of points and then a line of x and y for each, as X-ray data sets have."""

from pathlib import Path

from mmikl.annotations.files import read_lines
from mmikl.annotations.records import Instance, Labels, Point
from mmikl.annotations.skeletons import numbered
from mmikl.annotations.values import number, numbers
from mmikl.errors import InputError, counted
from mmikl.formats.parsing.collecting import OBJECT, Collector, Hints, check_equal_counts


def read_point_lists(files: list[Path], source: Path, hints: Hints) -> Labels:
    collector = Collector(source, hints)
    folder = source if source.is_dir() else source.parent
    first_with: dict[int, str] = {}
    for file in files:
        (_, stated), *rows = read_lines(file) or [(1, "0")]
        if number(stated, "the first line", str(file)) != len(rows):
            raise InputError(
                f"{file} starts with {stated}, but {counted(rows, 'point[ follows|s follow]')}. Correct it."
            )
        places = [numbers(line.split(), 2, "the point", f"{file}, line {count}") for count, line in rows]
        points = {name: Point(x, y) for name, (x, y) in zip(numbered(len(rows)), places, strict=True)}
        if points:
            first_with.setdefault(len(points), file.name)
        instances = [Instance(OBJECT, None, points, origin=file.name)] if points else []
        collector.add(file.relative_to(folder).with_suffix("").as_posix(), instances)
    check_equal_counts(first_with, source, "Complete the file, or use a CSV file with a column of names.")
    return collector.labels(near=folder.absolute())
