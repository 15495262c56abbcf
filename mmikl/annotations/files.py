"""Reads a file as text, JSON, XML or YAML, within the limits that ``docs/labels.md`` states."""

import json
import os
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, iterparse

import defusedxml.ElementTree
import yaml

from mmikl.errors import InputError, first_line

MOST_BYTES = 2 * 2**30
MOST_YAML_BYTES = 2**20
MOST_YAML_VALUES = 200_000
MOST_LEVELS = 100

IMAGE_SUFFIXES = (".bmp", ".dcm", ".dicom", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (
    *(".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"),
    *(".3gp", ".flv", ".h264", ".m2ts", ".mts"),
)


class _TextLoader(yaml.SafeLoader):
    """Leaves words and numbers as they were typed. YAML would make False of the class ``no``, and 7 of ``007``."""

    yaml_implicit_resolvers = {key: yaml.SafeLoader.yaml_implicit_resolvers[key] for key in ("", "~", "<")}  # noqa: RUF012


def folded(name: str) -> str:
    """The same for file names that some disk takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In order, and without what is hidden or what a Mac adds to an archive."""
    found = []
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        kept = (name for name in names if name[0] != "." and name[name.rfind(".") :].lower() in suffixes)
        found += [Path(place, name) for name in kept]
    return sorted(found, key=str)


def _check_size(path: Path, most: int = MOST_BYTES) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such label file.")
    if (size := path.stat().st_size) > most:
        raise InputError(f"{path} has {size:,} bytes, and the limit for such a file is {most:,}. Split or shorten it.")


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path} is nested more than {MOST_LEVELS} levels deep, as no label file is. Export it again.")


def not_utf8(path: Path, line: int) -> InputError:
    form = " ('CSV UTF-8')" if path.suffix.lower() == ".csv" else ""
    return InputError(f"{path}, line {line} is not UTF-8 text. Save the file as UTF-8{form}.")


def read_text(path: Path, errors: str = "strict") -> str:
    _check_size(path)
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError as error:
        raise not_utf8(path, error.object.count(b"\n", 0, error.start) + 1) from error


def read_lines(path: Path, errors: str = "strict") -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    lines = read_text(path, errors).split("\n")
    return [(count, line.strip()) for count, line in enumerate(lines, 1) if line.strip()]


def read_json(path: Path) -> Any:
    _check_size(path)
    try:
        return json.loads(path.read_bytes())
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        raise InputError(f"{path} is truncated or is not JSON ({first_line(error)}). Export it again.") from error


def read_yaml(path: Path) -> Any:
    _check_size(path, MOST_YAML_BYTES)
    try:
        # Aliases let a short file stand for an endless one, so it is measured before it is built.
        waiting = [(yaml.compose(path.read_bytes(), yaml.SafeLoader), 1)]
        for node, level in waiting:
            if level > MOST_LEVELS:
                raise _too_deep(path)
            if len(waiting) > MOST_YAML_VALUES:
                raise InputError(f"{path} stands for more than {MOST_YAML_VALUES:,} values. Remove its aliases.")
            if isinstance(node, yaml.SequenceNode):
                waiting += [(child, level + 1) for child in node.value]
            elif isinstance(node, yaml.MappingNode):
                waiting += [(child, level + 1) for pair in node.value for child in pair]
        return yaml.load(path.read_bytes(), _TextLoader)
    except RecursionError as error:
        raise _too_deep(path) from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the last three from tagged values
        raise InputError(f"{path} is not plain YAML ({' '.join(str(error).split())[:200]}). Correct it.") from error


@contextmanager
def _parsing_xml(path: Path) -> Iterator[None]:
    try:
        yield
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is truncated or is not plain XML ({first_line(error)}). Export it again.") from error


def xml_tag(path: Path) -> str:
    """The outermost tag. Entities can only be declared ahead of it, so this refuses every file that has any."""
    _check_size(path)
    with _parsing_xml(path), path.open("rb") as file:
        return next(defusedxml.ElementTree.iterparse(file, ("start",)))[1].tag


def xml_children(path: Path) -> Iterator[Element]:
    """The children of the outermost element, of which only one at a time is held in memory."""
    xml_tag(path)  # after which the standard parser, several times as fast as the guarded one, is safe
    with _parsing_xml(path), path.open("rb") as file:
        events = iterparse(file, ("start", "end"))
        root, level = next(events)[1], 1
        for event, element in events:
            level += 1 if event == "start" else -1
            if level > MOST_LEVELS:
                raise _too_deep(path)
            if level == 1:
                yield element
                root.clear()
