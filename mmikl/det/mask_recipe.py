"""What a mask head adds to a step's recipe, and what the user is told about its masks."""

from collections.abc import Callable
from dataclasses import replace

from mmikl.det.mask_heads import has_mask_head
from mmikl.det.mask_scoring import MASK
from mmikl.det.mask_targets import outlined_classes
from mmikl.det.methods import Rehearse
from mmikl.det.methods.imitate_masks import ImitateMasks
from mmikl.errors import InputError, counted, listing
from mmikl.methods import Lock, Method
from mmikl.registry import METHODS, type_name
from mmikl.tasks.recipe import Parts, Recipe, Situation, is_part


def with_masks(for_boxes: Callable[[Situation], Recipe], given: Situation) -> Recipe:
    """The recipe for boxes. With a mask head, each named method that protects a detector gains ``ImitateMasks``."""
    masked, measure = has_mask_head(given.base["model"]), given.options.measure or ""
    if measure.startswith(MASK) and not masked:
        raise InputError(f"{measure!r} needs a model with a mask head. Choose another --measure.")
    own = [part for part in given.parts if is_part(part, ImitateMasks)]
    recipe = for_boxes(replace(given, parts=[part for part in given.parts if part not in own]) if own else given)
    if not masked:
        told = dict(masks="The model has no mask head, so it learns only the boxes round the masks.")
        return replace(recipe, reasons={**recipe.reasons, **told}) if outlined_classes(given.data.train) else recipe
    if not own and given.old and isinstance(given.options.method, str | None) and _protects(recipe.parts):
        own = [dict(type="mmikl.ImitateMasks")]
    # Ahead of Rehearse, its pass of the old model can borrow the outputs of the student's frozen layers.
    place = next((index for index, part in enumerate(recipe.parts) if is_part(part, Rehearse)), len(recipe.parts))
    parts = [*recipe.parts[:place], *own, *recipe.parts[place:]]
    return replace(recipe, parts=parts, reasons={**recipe.reasons, **_notes(given, bool(own))})


def _protects(parts: Parts) -> bool:
    """The methods that serve any task stay as their papers have them, apart from ``Lock``."""
    kinds = (METHODS.get(type_name(part)) or Method for part in parts)
    return any(issubclass(kind, Lock) or (kind.task == "det" and kind.needs_teacher) for kind in kinds)


def _notes(given: Situation, imitates: bool) -> dict[str, str]:
    train, notes = given.data.train, {}
    outlined = outlined_classes(train)
    if learned := [name for name in train.labelled_names if name in outlined]:
        notes["masks"] = f"The masks of {listing(learned)} are learned from the labels."
    if bare := sum(not each.mask and not each.crowd for _, each in train.instances() if each.category in outlined):
        notes["masks"] += counted(bare, " {} of those objects [has|have] none, and teach[es|] only [its|their] box.")
    if boxed := [name for name in given.data.space.new if name not in outlined]:
        if given.old is None:
            outcome = "will fill their boxes"
        elif imitates:
            outcome = "will be a guess: what the old classes' masks give on average in each box"
        else:
            outcome = "start as the average of the old classes', and are not trained"
        notes["boxed"] = (
            f"The labels have only boxes for {listing(boxed)}, so their masks {outcome}. "
            "For true masks, label some of those objects with polygons."
        )
    if given.old and not imitates:
        notes["old_masks"] = "This method does not have ImitateMasks, which holds the old classes' masks."
    return notes
