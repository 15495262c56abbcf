"""Carries an old model's tensors into a model that has more labels."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from torch import Tensor

#: For each tensor that has rows per label, what each of its rows stands for.
RowNames = Mapping[str, Sequence[Hashable]]


def kept_rows(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[int]:
    """Where each old row lies among the new ones."""
    position = {name: index for index, name in enumerate(new)}
    lost = [name for name in old if name not in position]
    if lost:
        raise ValueError(f"The grown head has no row for {lost}.")
    return [position[name] for name in old]


def grow_rows(old: Tensor, fresh: Tensor, old_names: Sequence[Hashable], new_names: Sequence[Hashable]) -> Tensor:
    """``fresh``, with the row of each old name taken from ``old``."""
    if len(old) != len(old_names) or old.shape[1:] != fresh.shape[1:]:
        expected = (len(old_names), *fresh.shape[1:])
        raise ValueError(f"The old head has the shape {tuple(old.shape)}, but its labels need {expected}.")
    grown = fresh.detach().clone()
    grown[kept_rows(old_names, new_names)] = old.to(grown)
    return grown


def grow_state(
    old: Mapping[str, Tensor], fresh: Mapping[str, Tensor], old_rows: RowNames, new_rows: RowNames
) -> dict[str, Tensor]:
    """The old state, with each tensor that has rows per label filled up from ``fresh``."""
    grown = {key: grow_rows(old[key], fresh[key], old_rows[key], new_rows[key]) for key in new_rows}
    return with_versions({**old, **grown}, getattr(old, "_metadata", {}))


def only_rows(state: Mapping[str, Tensor], rows: RowNames, wanted: RowNames) -> dict[str, Tensor]:
    """The state of a model with fewer labels: each tensor that has ``rows`` keeps those that are ``wanted``."""
    fewer = {key: state[key][kept_rows(wanted[key], rows[key])] for key in rows}
    return with_versions({**state, **fewer}, getattr(state, "_metadata", {}))


def with_versions(state: Mapping[str, Tensor], versions: Mapping[str, Any]) -> dict[str, Tensor]:
    """A state with its modules' version marks, without which the hosts would take it for an older release's."""
    marked = OrderedDict(state)
    marked._metadata = OrderedDict(versions)  # type: ignore[attr-defined]
    return marked
