"""Numbers and names as the text of a table, a JSON list, XML or YAML."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import yaml

Cell = str | float | None

XML_START = '<?xml version="1.0" encoding="utf-8"?>\n'

_FORMULA = re.compile(r"['\s]*[=+\-@]")
_DELIMITERS = re.compile(r'[",;\t|\r\n]')


def decimal(value: float, places: int = 4) -> str:
    """With no exponent or idle zeros, and never with three decimals, which could be taken for thousands."""
    text = f"{value:.{places}f}".rstrip("0").rstrip(".")
    return f"{text}0" if text[-4:-3] == "." else "0" if text == "-0" else text


def as_text(name: str) -> str:
    """With an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def as_typed(cell: str) -> str:
    """Undoes :func:`as_text`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def csv_row(cells: Iterable[Cell]) -> str:
    """Text is also quoted for the delimiters that a spreadsheet expects in other countries."""
    return (
        ",".join("" if c is None else _quoted(as_text(c)) if isinstance(c, str) else decimal(c) for c in cells) + "\n"
    )


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _DELIMITERS.search(text) else text


def json_list(entries: Iterable[Any]) -> Iterator[str]:
    """A line for each entry."""
    yield "["
    for position, entry in enumerate(entries):
        yield ("," if position else "") + "\n" + json.dumps(entry, allow_nan=False)
    yield "\n]"


def add_texts(parent: Element, /, **texts: object) -> Element:
    """Give an element a child for each keyword, with that text."""
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
    return parent


def xml_text(element: Element, level: int = 0) -> str:
    indent(element, level=level)
    return "  " * level + tostring(element, "unicode") + "\n"


def yaml_text(content: dict[str, Any]) -> str:
    return str(yaml.safe_dump(content, allow_unicode=True, sort_keys=False, width=10**6))
