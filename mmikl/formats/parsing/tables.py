"""The cells and numbers of a CSV file, however a spreadsheet has saved it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from mmikl.annotations.files import IMAGE_SUFFIXES, read_text
from mmikl.annotations.records import Point
from mmikl.annotations.values import LARGEST, number
from mmikl.errors import InputError
from mmikl.formats.composing.text import as_typed
from mmikl.formats.parsing.collecting import Collector

Row = tuple[int, list[str]]

_ROWS_ABOVE_HEADER = 50
_EMPTY = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_TOTALS = {"total", "totals", "sum", "average", "mean", "sd", "min", "max"}
_PIXELS = {"px", "pixel", "pixels"}
_OTHER_UNITS = {"mm", "cm", "um", "µm", "μm", "inch", "inches", "%"}
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_WITH_DECIMALS = {
    ".": re.compile(r"[+-]?(\d*|\d{1,3}([,' \xa0\u202f]\d{3})+)(\.\d+)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|\d{1,3}([.' \xa0\u202f]\d{3})+)(,\d+)?([eE][+-]?\d+)?"),
}


class Table:
    """A file's rows from its header on. The header is the first row that ``is_header`` takes, under any delimiter."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool]) -> None:
        self.path, self._text = path, read_text(path)
        self.header: list[str] = []
        self._header_line, self._delimiter = 0, ","
        for delimiter in ",;\t|":
            top = islice(self._rows(delimiter, strict=False), _ROWS_ABOVE_HEADER)
            if found := next((row for row in top if is_header(row[1])), None):
                (self._header_line, self.header), self._delimiter = found, delimiter
                break
        self._plain = "," not in self._text or (self._delimiter == "," and '"' not in self._text)
        self._plain &= self._delimiter != ";"

    def _rows(self, delimiter: str, strict: bool) -> Iterator[Row]:
        lines = (match[0] for match in _LINE.finditer(self._text))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        guarded = "'" in self._text
        try:
            for row in reader:
                cells = [as_typed(cell.strip()) for cell in row] if guarded else [cell.strip() for cell in row]
                if any(cells):
                    yield reader.line_num, cells
        except csv.Error as error:
            if strict:
                raise InputError(f"{self.path}, line {reader.line_num}: {error}. Check its quotes.") from error

    def rows(self) -> Iterator[Row]:
        """The rows below the header that are not empty, each as long as the header, with their line numbers."""
        width = len(self.header)
        for line, cells in self._rows(self._delimiter, strict=True):
            if line > self._header_line and cells != self.header and not self._gives_units(line, cells):
                if any(cells[width:]):
                    raise InputError(
                        f"{self.path}, line {line} has {len(cells)} cells, and the header {width}. Remove the extra "
                        f"ones, or put quotes round any cell that holds {self._delimiter!r}."
                    )
                yield line, cells if len(cells) == width else (cells + [""] * width)[:width]

    def _gives_units(self, line: int, cells: list[str]) -> bool:
        """Whether this is a second row of the header, which says that the numbers are pixels."""
        units = {cell.strip("()[]").lower() for cell in cells} - {"", "-"} if line == self._header_line + 1 else None
        if units is None or not units <= _PIXELS | _OTHER_UNITS:
            return False
        if units and units.isdisjoint(_PIXELS):
            raise InputError(f"{self.path}, line {line} gives units other than pixels. Give coordinates in pixels.")
        return True

    def records(self, rows: Iterable[Row], collector: Collector) -> Iterator[Row]:
        """Those of ``rows`` that are not totals or footnotes."""
        blanks = len(self.header) - 1
        for line, cells in rows:
            footnote = cells.count("") == blanks and not "".join(cells).lower().endswith(IMAGE_SUFFIXES)
            if footnote or cells[0].lower() in _TOTALS:
                collector.remark(
                    "passing over {} row[ that is a total or has|s that are totals or have] one cell", f"line {line}"
                )
            else:
                yield line, cells

    def point(self, x: str, y: str, name: str, line: int) -> Point | None:
        """None where both cells are empty, or hold the -1 that many tools write instead."""
        across, down = self.number(x, name, line), self.number(y, name, line)
        if across is not None and down is not None:
            return None if across == down == -1 else Point(across, down)
        if across is not None or down is not None:
            raise InputError(f"{self.path}, line {line}: {name!r} has only one of x and y. Fill in or empty both.")
        return None

    def number(self, cell: str, what: str, line: int) -> float | None:
        """None for an empty cell."""
        try:
            value = float(cell)
            if -LARGEST < value < LARGEST and (self._plain or cell[-4:-3] != "."):
                return value
        except ValueError:
            pass
        if cell.lower() in _EMPTY:
            return None
        where = f"{self.path}, line {line}"
        either = _EITHER_WAY.fullmatch(cell)
        for mark in self._decimal_mark(cell, either[1], where) if either else ".,":
            if _WITH_DECIMALS[mark].fullmatch(cell):
                return number(re.sub(rf"[^\deE+{mark}-]", "", cell).replace(",", "."), repr(what), where)
        return number(cell, repr(what), where)

    def _decimal_mark(self, cell: str, mark: str, where: str) -> str:
        """For a number such as 1,234. The rest of the table decides, or else its delimiter."""
        if len(self._decimal_marks) == 1:
            return next(iter(self._decimal_marks))
        if not self._decimal_marks and (mark == ",") == (self._delimiter == ";"):
            return mark
        raise InputError(
            f"{where}: the {mark!r} in {cell!r} could mark decimals or thousands. "
            "Save the file with one decimal mark and no thousands separator."
        )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those that some cell leaves in no doubt."""
        marks = set()
        for _, cells in self.rows():
            for cell in cells:
                for mark in ".,":
                    if mark not in marks and mark in cell and _WITH_DECIMALS[mark].fullmatch(cell):
                        marks |= set() if _EITHER_WAY.fullmatch(cell) else {mark}
        return marks
