"""Shares a command's options out among its label files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmikl.annotations.options import AnyPath, LabelOptions, Paths, listed
from mmikl.errors import InputError, listing


def split_scope(word: str, files: Sequence[AnyPath]) -> tuple[Path | None, str]:
    """The file that ``FILE:REST`` is limited to, and the rest. A word with no file before a colon is for all files.

    FILE is the end of a file's path: as little of it as tells the files apart.
    """
    whole = list(dict.fromkeys(map(whole_path, files)))
    for colon in (index for index, letter in enumerate(word) if letter == ":"):
        if end := Path(word[:colon]).parts:
            meant = [file for file in whole if file == whole_path(word[:colon])]
            meant = meant or [file for file in whole if file.parts[-len(end) :] == end]
            if len(meant) > 1:
                raise InputError(f"{word!r} could be meant for {listing(meant)}. Give more of the file's path.")
            if meant:
                return meant[0], word[colon + 1 :]
    return None, word


def whole_path(path: AnyPath) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - a link keeps the name that the user knows it by


def options_by_file(paths: Paths, options: LabelOptions, others: Paths | None = None) -> list[LabelOptions]:
    """Each file's own options, with no ``FILE:`` left in them. ``others`` are the command's other label files."""
    own, folders = listed(paths), listed(options.images)
    files = [*own, *listed(others)]
    if not own:
        raise InputError("The list of label files is empty. Name at least one.")
    if len(set(map(whole_path, own))) < len(own):
        raise InputError(f"A label file is named twice among {listing(own, 10)}. Name each once.")
    if len(folders) not in (0, 1, len(own)):
        raise InputError(
            f"--images is given {len(folders)} times for {len(own)} label files. Give it once, or once for each file."
        )
    ignored = [split_scope(word, files) for word in options.ignore]
    renames = [(*split_scope(old, files), new) for old, new in options.rename.items()]
    renames.sort(key=lambda rename: rename[0] is not None)  # a file's own outranks the one for all
    names = _names_by_file(options.names, files)
    return [
        replace(
            options,
            images=folders[index % len(folders)] if folders else None,
            ignore=[name for scope, name in ignored if scope in (None, file)],
            rename={old: new for scope, old, new in renames if scope in (None, file)},
            names=names.get(file, names.get(None)),
        )
        for index, file in enumerate(map(whole_path, own))
    ]


def _names_by_file(
    names: Sequence[str] | AnyPath | None, files: Sequence[AnyPath]
) -> dict[Path | None, Sequence[str] | AnyPath | None]:
    """``FILE:`` holds for the names that follow it too."""
    if names is None or isinstance(names, os.PathLike):
        return {None: names}
    lists: dict[Path | None, list[str]] = {}
    file = None
    for word in [names] if isinstance(names, str) else map(str, names):
        scope, name = split_scope(word, files)
        file = scope or file
        lists.setdefault(file, []).append(name)
    return dict(lists.items())
