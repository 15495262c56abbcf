"""The task's recipe for a step, with whatever the user has set in the place of its choices."""

from dataclasses import replace

from torch import nn

from mmikl.errors import InputError, listing
from mmikl.labelling.filling import Fill
from mmikl.methods import Lock
from mmikl.networks.building import build_network
from mmikl.networks.precision import is_too_narrow_for_bfloat16
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import METHODS, type_name
from mmikl.step.method_specs import method_configs
from mmikl.step.origin import Origin
from mmikl.tasks.data import StepData
from mmikl.tasks.editing import with_drops
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Recipe, Situation, is_part
from mmikl.tasks.task import Task


def situation(origin: Origin, data: StepData, options: StepOptions) -> Situation:
    """The stock config and the method that the step goes by."""
    architecture, old = origin.task.architecture, origin.old
    labels = replace(data.train, images=(*data.train.images, *data.held_out))
    own = origin.config or architecture.preset(origin.preset, labels, data.framing.device)
    base = architecture.resized(own, options.size, old is not None) if options.size else own

    def load() -> nn.Module:
        with host_scope(architecture.scope):
            return origin.network if origin.network is not None else build_network(base["model"], "The config")

    branched = bool(old and old.manifest.branched)
    if branched and options.method is None:
        options = replace(options, method="lock")
    method, parts = method_configs(origin.task, base, old is None, options, bool(data.partly_searched))
    given = Situation(base, load, old, data, method, parts, options)
    if branched and not given.has(Lock):
        raise InputError(
            f"The model was made by lock and has several branches, so it goes on with lock only. {given.method} needs "
            "a stock model, which `mmikl merge MODEL --unlabelled DIR --out NEW` makes of it."
        )
    if given.has(Lock) and old and base != own:
        raise InputError("--input-size would change the old outputs, which lock never does. Leave it out.")
    return given


def recipe_for(task: Task, given: Situation) -> Recipe:
    recipe, options = with_drops(task.editing, given, task.architecture.recipe(given)), given.options
    schedule = recipe.schedule.overridden(options)
    reasons = {key: text for key, text in recipe.reasons.items() if getattr(options, key, None) is None}
    if any(getattr(METHODS.get(type_name(part)), "freezes_batch_norm", False) for part in recipe.parts):
        reasons.pop("batch_norm", None)  # the method has the last word
    fills = any(is_part(part, Fill) and part.get("moments", True) for part in recipe.parts)
    if fills and (gaps := given.data.partly_searched):
        reasons["gaps"] = (
            f"Some images were not searched for {listing(gaps)}. There the student marks those labels itself, once it "
            "is good enough."
        )
    if options.precision != "auto":
        schedule = replace(schedule, precision=options.precision)
    if (
        schedule.precision == "auto"
        and given.device.type == "cpu"
        and is_too_narrow_for_bfloat16(given.network.backbone)
    ):
        schedule = replace(schedule, precision="float32")
        reasons["precision"] = "The backbone is too narrow to gain from bfloat16."
    return replace(recipe, schedule=schedule, flip=options.flip and recipe.flip, reasons=reasons)
