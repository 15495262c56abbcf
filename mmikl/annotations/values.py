"""Takes values out of a parsed file, with errors that name the record."""

import math
from typing import Any

from mmikl.errors import InputError, counted

#: No coordinate comes near this, and below it no sum or product overflows.
LARGEST = 1e12
#: In an image or a mask.
MOST_PIXELS = 170_000_000


def required(record: Any, key: str, where: str) -> Any:
    if not isinstance(record, dict) or record.get(key) is None:
        raise InputError(f"{where} has no '{key}'.")
    return record[key]


def sequence(value: Any, what: str, where: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{where}: {what} should be a list, not {str(value)[:40]!r}.")
    return value


def number(value: Any, what: str, where: str) -> float:
    """A finite number. Some tools write numbers as strings."""
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not -LARGEST < result < LARGEST:
        raise InputError(f"{where}: {what} holds {str(value)[:40]!r}, which is not a usable number. Correct it.")
    return result


def stated_size(width: Any, height: Any, where: str) -> tuple[int, int] | None:
    """An image's size, unless the file leaves it out or writes 0."""
    size = round(number(width or 0, "the width", where)), round(number(height or 0, "the height", where))
    return size if min(size) > 0 else None


def positive(value: Any, what: str, where: str) -> float:
    result = number(value, what, where)
    if result <= 0:
        raise InputError(f"{where}: {what} is {value}, and must be above 0.")
    return result


def numbers(value: Any, count: int, what: str, where: str) -> list[float]:
    if len(sequence(value, what, where)) != count:
        raise InputError(f"{where}: {what} has {counted(value, 'number[|s]')}, expected {count}.")
    return [number(item, what, where) for item in value]
