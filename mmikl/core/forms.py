"""Whether plain data from a file has the form that a type hint describes."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from mmikl.errors import listing

T = TypeVar("T")


def as_form(value: Any, form: type[T]) -> T:
    """The value as that type, or a ``ValueError``. As in JSON, lists and tuples count alike, and a path is text."""
    try:
        return TypeAdapter(form).validate_json(json.dumps(value, default=str), strict=True)
    except ValidationError as error:
        raise ValueError(listing(".".join(map(str, each["loc"])) for each in error.errors())) from error


def misfits(given: Mapping[str, Any], forms: Mapping[str, Any]) -> list[str]:
    """The keys of ``forms`` whose value in ``given`` has another form. A missing one counts as None."""
    wrong = []
    for key, form in forms.items():
        try:
            as_form(given.get(key), form)
        except (ValueError, TypeError):
            wrong.append(key)
    return wrong
