"""Writes a table as Markdown, CSV and LaTeX. Names stay text in each."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

from mmikl.core.examination import Examination
from mmikl.report.tables import Table

_DIGITS = 3
_NUMBER = re.compile(r"[+-]?[\d.]+(e[+-]?\d+)?|-")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, it would start an argument
    "*": "{*}",
    "±": r"$\pm$",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}


def _rows(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    return [[escape(" ".join(cell.split())) for cell in row] for row in (table.header, *table.rows)]


def as_markdown(table: Table) -> str:
    header, *rows = _rows(table, lambda text: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text))
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def as_latex(table: Table) -> str:
    """A ``tabular`` with booktabs' rules."""
    header, *rows = (
        " & ".join(row) + r" \\" for row in _rows(table, lambda text: text.translate(str.maketrans(_LATEX)))
    )
    start = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", "\\end{tabular}\n"])


def _no_formula(text: str) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe in front."""
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") and not _NUMBER.fullmatch(text) else text


def write_csv(path: Path, table: Table) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(_rows(table, lambda text: "" if text == "-" else _no_formula(text)))


def errors_csv(now: Examination, then: Examination | None) -> str:
    """A row for each image or instance, with the earlier model's errors beside the model's own."""
    which, wrong = now.errors()
    earlier = {f"earlier {heading}": column for heading, column in then.errors()[1].items()} if then else {}
    headings, columns = zip(*which.items(), *wrong.items(), *earlier.items(), strict=True)

    def cell(value: str | float | None) -> str | float | None:
        return _no_formula(value) if isinstance(value, str) else value and round(value, _DIGITS)

    csv.writer(text := io.StringIO()).writerows(map(cell, row) for row in (headings, *zip(*columns, strict=True)))
    return text.getvalue()


def write_table(stem: Path, table: Table, numbers: Table | None = None) -> None:
    """``STEM.md``, ``STEM.tex`` and ``STEM.csv``. The last holds ``numbers``, where cells have more than one."""
    stem.with_suffix(".md").write_text(as_markdown(table), encoding="utf-8")
    stem.with_suffix(".tex").write_text(as_latex(table), encoding="utf-8")
    write_csv(stem.with_suffix(".csv"), numbers or table)
