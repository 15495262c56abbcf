"""Whether plain data from a file has the form that a type hint describes."""

from collections.abc import Mapping
from types import UnionType
from typing import Any, get_args, get_origin


def fits(value: Any, form: Any) -> bool:
    """For classes, unions, ``list``, ``tuple`` and ``dict``. Lists and tuples count alike, and an int is a float."""
    origin, parts = get_origin(form), get_args(form)
    if origin is UnionType:
        return any(fits(value, part) for part in parts)
    if origin is dict:
        return isinstance(value, Mapping) and all(fits(k, parts[0]) and fits(v, parts[1]) for k, v in value.items())
    if origin in (list, tuple):
        if not isinstance(value, list | tuple):
            return False
        forms = parts * len(value) if origin is list else parts
        return len(value) == len(forms) and all(map(fits, value, forms))
    return isinstance(value, int | float if form is float else form)


def misfits(given: Mapping[str, Any], forms: Mapping[str, Any]) -> list[str]:
    """The keys of ``forms`` whose value in ``given`` has another form. A missing one counts as None."""
    return [key for key, form in forms.items() if not fits(given.get(key), form)]
