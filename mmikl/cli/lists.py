"""Flags that take several values in a row."""

import os
from collections.abc import Iterable
from itertools import takewhile

from mmikl.errors import InputError

# What each of a flag's values contains.
_LISTS = {
    "--cfg-options": "=",
    "--method-options": "=",
    "--labeller-options": "=",
    "--rename": "=",
    "--flip-pairs": ":",
}
# Flags that take plain words, up to the next flag, or to a path while the command still lacks one.
_WORD_LISTS = ("--names", "--refine")
# Flags that take plain words, up to the next flag or config.
_COMPARE_LISTS = ("--methods", "--seeds", "--sweep")


def spread_lists(arguments: Iterable[str]) -> list[str]:
    """Turn OpenMMLab's ``--cfg-options a=1 b=2`` into the repeated flags that the parser knows."""
    spread: list[str] = []
    flag, arguments = None, list(arguments)
    leading = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    paths_given = len(leading) > (1 if leading[:1] in (["train"], ["convert"]) else 2)
    for argument in arguments:
        if flag and not argument.startswith("-") and _belongs(argument, flag, paths_given or spread[-1] == flag):
            spread += [argument] if spread[-1] == flag else [flag, argument]
        else:
            flag = argument if argument in (*_LISTS, *_WORD_LISTS, *_COMPARE_LISTS) else None
            spread.append(argument)
    return spread


def _belongs(argument: str, flag: str, any_word: bool) -> bool:
    if flag in _LISTS:
        return _LISTS[flag] in argument
    if flag in _COMPARE_LISTS:
        return not argument.endswith(".py")
    return any_word or not (os.sep in argument or os.path.lexists(argument))


def pairs(values: list[str] | None, flag: str, form: str) -> list[tuple[str, str]]:
    """``form`` shows the user what is wanted, such as ``A:B`` or ``OLD=NEW``."""
    parts = [value.partition("=" if "=" in form else ":") for value in values or ()]
    for (left, _, right), value in zip(parts, values or (), strict=True):
        if not left or not right:
            raise InputError(f"{flag} takes {form}, not {value!r}.")
    return [(left, right) for left, _, right in parts]
