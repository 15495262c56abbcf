"""Renames and drops a detector's classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mmdet.models.dense_heads import YOLOXHead
from mmdet.models.detectors import DINO

from mmikl.core.config_text import ConfigData
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.det.classes import class_count, class_parts, class_rows, for_classes, row_layouts
from mmikl.det.configs import export_config
from mmikl.det.methods import Recall, Rehearse
from mmikl.det.methods.hand_over import HandOver
from mmikl.det.model_labels import as_labels
from mmikl.errors import listing
from mmikl.tasks.editing import Branch, EditingPart, exported_anew, whole_teacher
from mmikl.tasks.recipe import Recipe, is_part


def _outputs(model: ConfigData, names: Sequence[str], answered: int) -> Sequence[str]:
    return names[answered:][: class_count(model)]


def _row_names(branch: Branch, labels: Sequence[str]) -> RowNames:
    return class_rows(branch.model, labels)


def _edited(branch: Branch, labels: LabelSpace, edit: LabelEdit) -> tuple[ConfigData, list[str]]:
    lost = [name for name in branch.rows if name in edit.dropped]
    if not lost:
        return branch.model, []
    model = for_classes(branch.model, len(branch.rows) - len(lost))
    for loss in (part.get("loss_cls") or {} for part in class_parts(model)):
        if isinstance(weights := loss.get("class_weight"), list | tuple):
            own = [weight for name, weight in zip(branch.rows, weights, strict=False) if name not in lost]
            loss["class_weight"] = [*own, *weights[len(branch.rows) :]]
    return model, _caveats(branch, listing(lost, 3))


def _caveats(branch: Branch, lost: str) -> list[str]:
    """The ways in which a detector's classes compete."""
    mistaken = f"what the model took for {lost} may now be reported as a class that is left"
    if any(layout.after for layout in row_layouts(branch.model).values()):
        return [f"The classes share a softmax, so the other scores rise, and {mistaken}."]
    if isinstance(getattr(branch.network, "bbox_head", None), YOLOXHead):
        return [f"YOLOX reports only the best class at each place, so {mistaken}, with a lower score."]
    if isinstance(branch.network, DINO):
        return ["The decoder starts from the places with the best score in any class, so boxes and scores may move."]
    if ((branch.model.get("test_cfg") or {}).get("nms") or {}).get("class_agnostic"):
        return [f"Boxes of different classes suppress each other, so {mistaken}, with a lower score."]
    return []


def _dropping(recipe: Recipe, old: Model) -> Recipe:
    """The teacher's background holds the dropped classes' objects, which are none to the classes that replace them."""

    def adapted(part: Mapping[str, Any]) -> Mapping[str, Any]:
        if is_part(part, Recall):
            return {"type": part["type"], "background": False, **part}
        return {"type": part["type"], "negatives": False, **part} if is_part(part, Rehearse) else part

    last = dict(type=f"mmikl.{HandOver.__name__}", **whole_teacher(old))
    return replace(recipe, parts=[*map(adapted, recipe.parts), last])


EDITING = EditingPart(_outputs, _row_names, _edited, partial(exported_anew, export_config), as_labels, _dropping)
