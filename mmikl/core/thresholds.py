"""The confidence from which a prediction of each label counts."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import CONFIDENT
from mmikl.core.console import note
from mmikl.errors import InputError, first_line, listing

#: Where the file of ``eval --json`` has the best threshold for each class.
THRESHOLDS = "thresholds"
#: One number for all labels, a number for each, or the file that ``eval --json`` saved.
Threshold = float | Mapping[str, float] | AnyPath


def open_thresholds(given: Threshold | None, names: Sequence[str]) -> dict[str, float]:
    """A threshold for each of a model's ``names``. A prediction counts if its score is at least that.

    Text that spells a number is that number. A label that gets none has the usual one, with a note.
    """
    if isinstance(given, str):
        with suppress(ValueError):
            given = float(given)
    if given is None or isinstance(given, Real | float):
        return dict.fromkeys(names, CONFIDENT if given is None else _checked(given, "--threshold"))
    source, own = ("--threshold", given) if isinstance(given, Mapping) else (str(given), _saved(Path(given)))
    if own.keys().isdisjoint(names):
        raise InputError(
            f"{source} has thresholds for {listing(own) or 'no label'}, and the model knows {listing(names)}. "
            "Save this model's with `mmikl eval MODEL LABELS --json FILE`."
        )
    if unknown := [name for name in own if name not in names]:
        note(f"{source}: the model has no {listing(unknown)}, so those thresholds are not used.")
    if lacking := [name for name in names if name not in own]:
        note(f"{source} has no threshold for {listing(lacking)}, so those get {CONFIDENT}.")
    return {name: _checked(own.get(name, CONFIDENT), f"{source}: the threshold of {name!r}") for name in names}


def _checked(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{what} is {value!r}, and must be a number from 0 to 1.")
    return float(value)


def _saved(path: Path) -> Mapping[str, Any]:
    remedy = "Pass a number, or the file that `mmikl eval DETECTOR LABELS --json FILE` saved."
    if not path.is_file():
        raise InputError(f"--threshold {path}: no such file. {remedy}")
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({first_line(error)}). {remedy}") from error
    if not isinstance(stored, dict) or not isinstance(stored.get(THRESHOLDS), dict):
        raise InputError(f"{path} has no {THRESHOLDS!r}. {remedy}")
    return stored[THRESHOLDS]
