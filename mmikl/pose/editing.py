"""Renames and drops a model's keypoints."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData, read_config
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.errors import listing
from mmikl.methods.student import Ability
from mmikl.networks.branches import stock_config
from mmikl.pose.adapters import adapter_for
from mmikl.pose.configs import export_config
from mmikl.pose.methods.whole_teacher import WholeTeacher
from mmikl.registry import type_name
from mmikl.tasks.editing import Branch, EditingPart, exported_anew, whole_teacher
from mmikl.tasks.recipe import Recipe

#: Above the head's floor. A point that scores less is most likely not in the image.
_FOUND = 0.2


def _outputs(model: ConfigData, names: Sequence[str], answered: int) -> Sequence[str]:
    return names[: adapter_for(model["head"]).keypoint_count]


def _row_names(branch: Branch, labels: Sequence[str]) -> RowNames:
    rows = adapter_for(branch.model["head"]).row_names(branch.network.get_submodule("head"), labels)
    return {f"head.{key}": names for key, names in rows.items()}


def _edited(branch: Branch, labels: LabelSpace, edit: LabelEdit) -> tuple[ConfigData, list[str]]:
    adapter, kept, caveats = adapter_for(branch.model["head"]), edit.kept(branch.rows), []
    model = {key: value for key, value in branch.model.items() if key != "metainfo"}
    test = {key: value for key, value in (model.get("test_cfg") or {}).items() if key != "output_keypoint_indices"}
    lost = set(branch.rows) - set(kept)
    if lost and Ability.INDEPENDENT_OUTPUTS not in adapter.abilities:
        caveats.append(
            f"A {type_name(model['head'])} finds each keypoint with the help of the others, so "
            f"{listing(edit.names(branch.own), 3)} will move."
        )
    if test.get("flip_test") and (single := [n for n in edit.kept(branch.own) if labels.partners.get(n) in lost]):
        test["flip_test"] = False
        caveats.append(
            f"The flip test needs the mirror partner of {listing(edit.names(single))}, so it is switched off, and "
            f"{listing(edit.names(branch.own), 3)} will move slightly. Dropping both of a pair avoids that."
        )
    return model | dict(head=adapter.for_keypoints(len(kept)), test_cfg=test), caveats


def _as_labels(model: Model, predicted: Labels, rival: Callable[[], Labels] | None) -> Labels:
    """The points that the model has found, each with a score from 0 to 1 by which it will be weighed."""
    floor = adapter_for(stock_config(read_config(model.config)["model"], -1)["head"]).confidence_floor

    def weight(score: float | None) -> float:
        return 1.0 if floor is None or score is None else min(score - floor, 1.0)

    points = (
        {name: p._replace(score=weight(p.score)) for name, p in each.points.items() if weight(p.score) >= _FOUND}
        for _, each in predicted.instances()
    )
    return predicted.with_points(points).keeping(lambda each: each.points).without_empty_images()


def _dropping(recipe: Recipe, old: Model) -> Recipe:
    head = read_config(old.config)["model"]["head"]
    recipe = replace(recipe, reasons={**recipe.reasons, **({"caveats": " ".join(old.caveats)} if old.caveats else {})})
    if Ability.INDEPENDENT_OUTPUTS in adapter_for(head).abilities:
        return recipe
    return replace(recipe, parts=[*recipe.parts, dict(type=f"mmikl.{WholeTeacher.__name__}", **whole_teacher(old))])


EDITING = EditingPart(_outputs, _row_names, _edited, partial(exported_anew, export_config), _as_labels, _dropping)
