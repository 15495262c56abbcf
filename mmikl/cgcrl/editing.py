"""Renames and drops an agent's landmarks. Only its library of prompts depends on them."""

from collections.abc import Sequence

from mmikl.core.config_text import ConfigData
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.tasks.editing import Branch, EditingPart


def _row_names(branch: Branch, labels: Sequence[str]) -> RowNames:
    return {f"library.{key}": labels for key in branch.network.get_submodule("library").state_dict()}


def _edited(branch: Branch, labels: LabelSpace, edit: LabelEdit) -> tuple[ConfigData, list[str]]:
    return branch.model | dict(landmarks=list(edit.names(branch.rows))), []


EDITING = EditingPart(lambda model, names, answered: names, _row_names, _edited, lambda old, manifest: old)
