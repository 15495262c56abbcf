"""Flags that take several values in a row."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path

from mmikl.errors import InputError, listing

# What each of a flag's values contains.
_LISTS = {
    "--cfg-options": "=",
    "--method-options": "=",
    "--labeller-options": "=",
    "--rename": "=",
    "--flip-pairs": ":",
}
# Flags that take names, up to the next flag or path.
_WORD_LISTS = ("--names", "--refine", "--ignore", "--drop")
# Flags that take paths up to the next flag, if the command has its own already.
_PATH_LISTS = ("--val", "--labelled")
# Flags that take plain words, up to the next flag or config.
_COMPARE_LISTS = ("--methods", "--seeds", "--sweep")


def spread_lists(arguments: Iterable[str]) -> list[str]:
    """Turn OpenMMLab's ``--cfg-options a=1 b=2`` into the repeated flags that the parser knows."""
    spread: list[str] = []
    flag, arguments = None, list(arguments)
    leading = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    paths_given = len(leading) > (1 if leading[:1] in (["train"], ["convert"], ["edit"]) else 2)
    for argument in arguments:
        if flag and not argument.startswith("-") and _belongs(argument, flag, spread[-1] == flag, paths_given):
            spread += [argument] if spread[-1] == flag else [flag, argument]
            continue
        if flag in _WORD_LISTS and os.path.lexists(argument) and argument in _label_names(arguments):
            raise InputError(
                f"{argument!r} after {flag} is both a label's name and a path. For the name, write {flag} {argument}. "
                f"For the path, write .{os.sep}{argument}."
            )
        flag = argument if argument in (*_LISTS, *_WORD_LISTS, *_COMPARE_LISTS, *_PATH_LISTS) else None
        spread.append(argument)
    return spread


def _belongs(argument: str, flag: str, first: bool, paths_given: bool) -> bool:
    if flag in _LISTS:
        return _LISTS[flag] in argument
    if flag in _COMPARE_LISTS:
        return not argument.endswith(".py")
    if flag in _PATH_LISTS:
        return first or paths_given
    return first or (not os.path.lexists(argument) and (paths_given or os.sep not in argument or ":" in argument))


def _label_names(arguments: list[str]) -> set[str]:
    """Those of the model directories and label files on a command line."""
    from mmikl.core.model_dir import MANIFEST, Manifest
    from mmikl.formats.parsing.collecting import Hints
    from mmikl.formats.reading import read_as_stored

    names: set[str] = set()
    for path in (Path(word) for before, word in pairwise(arguments) if before[:1] != "-" and os.path.lexists(word)):
        with suppress(InputError):  # the command will report it
            if (path / MANIFEST).exists():
                names.update(Manifest.read(path).labels.names)
            else:
                labels = read_as_stored(path, Hints(), may_be_empty=True)
                names.update(labels.keypoints, labels.categories)
    return names


def pairs(values: list[str] | None, flag: str, form: str) -> list[tuple[str, str]]:
    """``form`` shows the user what is wanted, such as ``A:B`` or ``OLD=NEW``."""
    parts = [value.partition("=" if "=" in form else ":") for value in values or ()]
    for (left, _, right), value in zip(parts, values or (), strict=True):
        if not left or not right:
            raise InputError(f"{flag} takes {form}, not {value!r}.")
    return [(left, right) for left, _, right in parts]


def renames(values: list[str] | None) -> dict[str, str]:
    given = pairs(values, "--rename", "OLD=NEW")
    if twice := {old for old, new in given if dict(given)[old] != new}:
        raise InputError(f"--rename gives {listing(sorted(twice))} two new names. Choose one.")
    return dict(given)
