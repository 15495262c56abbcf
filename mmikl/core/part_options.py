"""Gives ``--method-options`` and ``--labeller-options`` to the parts that they name."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.registry import Registry

from mmikl.core.config_text import with_overrides
from mmikl.core.console import note
from mmikl.errors import InputError, listing
from mmikl.registry import type_name


def with_part_options(
    parts: Sequence[Mapping[str, Any]], options: Mapping[str, Any], table: Registry, flag: str, example: str
) -> list[dict[str, Any]]:
    """The parts' configs with the user's options, such as ``Follow.alpha``. A part's name may be in any case."""
    table.import_from_location()
    options = with_overrides({}, options)
    known, given = set(map(str.lower, table.module_dict)), {key.lower(): value for key, value in options.items()}
    if unknown := [key for key, value in options.items() if key.lower() not in known or not isinstance(value, dict)]:
        raise InputError(f"{flag} take the form {example}, and {listing(unknown)} is no registered {table.name}.")
    names = list(map(type_name, parts))
    if unused := [key for key in options if key.lower() not in map(str.lower, names)]:
        note(f"The options for {listing(unused)} have no effect: the {table.name} has {listing(names) or 'no part'}.")
    return [dict(part) | given.get(name.lower(), {}) for part, name in zip(parts, names, strict=True)]
