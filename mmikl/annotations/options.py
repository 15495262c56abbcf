"""The options of every command that reads labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, TypeVar

from mmikl.errors import InputError, listing

AnyPath = str | PathLike[str]
#: One path, or several.
Paths = AnyPath | Sequence[AnyPath]
T = TypeVar("T", bound="LabelOptions")


def listed(paths: Paths | None) -> list[AnyPath]:
    return [] if paths is None else [paths] if isinstance(paths, str | PathLike) else list(paths)


@dataclass(frozen=True)
class LabelOptions:
    """How to read label files. ``docs/labels.md`` describes each option."""

    images: Paths | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    flip_pairs: Sequence[tuple[str, str]] = ()
    skip_missing: bool = False
    head_boxes: AnyPath | None = None
    names: Sequence[str] | AnyPath | None = None
    number_repeats: bool = False
    spacing: float | None = None
    missing_size: tuple[int, int] | None = None

    @classmethod
    def of(cls: type[T], given: Mapping[str, Any]) -> T:
        """Options from keywords or a config, in which a misspelt key is the user's fault."""
        known = [option.name for option in fields(cls)]
        unknown = [key for key in given if key not in known]
        if unknown:
            raise InputError(f"Unknown option {listing(unknown)}. There are: {', '.join(known)}.")
        return cls(**{key: value for key, value in given.items() if value is not None})
