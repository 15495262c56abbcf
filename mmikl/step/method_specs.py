"""What a method's name stands for: its parts, those of them that watch a first step, its recipe and its weight."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from mmikl.annotations.records import Labels
from mmikl.core.config_text import with_overrides
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.errors import InputError, listing
from mmikl.methods import Lock
from mmikl.networks.building import build_network
from mmikl.networks.precision import is_too_narrow_for_bfloat16
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import METHODS, short_type
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Recipe, Situation
from mmikl.tasks.task import ConfigData, Model, Task, all_tasks

Parts = Sequence[Mapping[str, Any]]


def name_of(method: str | Parts) -> str:
    return method if isinstance(method, str) else "+".join(map(short_type, method)) or "finetune"


def parts_of(task: Task, method: str | Parts) -> Parts:
    """The parts of one of the task's methods, of one registered class, or of a list of them."""
    if not isinstance(method, str):
        return method
    if method.lower() in task.methods:
        return task.methods[method.lower()]
    if method in METHODS:
        return [dict(type=method)]
    if method == "joint":
        raise InputError("joint needs the old data, so only protocols have it. With all labels at hand, use `train`.")
    for other in all_tasks().values():
        if other.on_request and method.lower() in other.methods:
            raise InputError(
                f"{method} is for a model that was started with `train --method {other.default_method}`, "
                f"or with protocol.arch={other.name}."
            )
    raise InputError(f"Unknown method {method!r}. For {task.nouns} there are: {', '.join(task.methods)}.")


def observers(parts: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Those that can watch a first step, once each and without their options."""
    kinds = sorted({short_type(part) for part in parts})
    return [dict(type=kind) for kind in kinds if kind in METHODS and not METHODS.get(kind).needs_teacher]


def method_configs(task: Task, base: ConfigData, first: bool, options: StepOptions) -> tuple[str, list[dict[str, Any]]]:
    """The step's method by name, and the configs of its parts."""
    method = options.method
    if method is None:
        method = "finetune" if first else task.method_for(None, base)
    elif isinstance(method, str) and method.lower() in task.methods:
        method = task.method_for(method.lower(), base)
    name, parts = name_of(method), parts_of(task, method)
    if first and isinstance(method, str):
        parts = observers(parts) or (() if task.on_request else parts)
    extra = with_overrides({}, options.method_options)
    unknown = [key for key in extra if key not in METHODS or not isinstance(extra[key], dict)]
    if unknown:
        raise InputError(
            f"--method-options take the form Follow.alpha=3, and {listing(unknown)} is no registered part."
        )
    if unused := [key for key in extra if key not in map(short_type, parts)]:
        note(f"The options for {listing(unused)} have no effect: {name} has no such part.")
    return name, [dict(part) | extra.get(short_type(part), {}) for part in parts]


def chosen_recipe(
    task: Task,
    base: ConfigData,
    network: nn.Module | None,
    old: Model | None,
    space: LabelSpace,
    labels: Labels,
    options: StepOptions,
    device: torch.device,
) -> tuple[str, Recipe]:
    """The step's method by name, and the task's recipe with whatever the user has set in the place of its choices."""

    def load() -> nn.Module:
        with host_scope(task.scope):
            return network if network is not None else build_network(base["model"], "The config")

    branched = bool(old and old.manifest.branched)
    if branched and options.method is None:
        options = replace(options, method="lock")
    method, parts = method_configs(task, base, old is None, options)
    given = Situation(base, load, old, space, labels, parts, options, device)
    if branched and not given.has(Lock):
        raise InputError(
            f"The model was made by lock and has several branches, so it goes on with lock only. {method} needs a "
            "stock model, such as the one that was locked."
        )
    if given.has(Lock) and old and options.size:
        raise InputError("--input-size would change the old outputs, which lock never does. Leave it out.")
    recipe = task.recipe(given)
    schedule = replace(recipe.schedule, precision=options.precision).overridden(options)
    reasons = {key: text for key, text in recipe.reasons.items() if getattr(options, key, None) is None}
    may_halve = options.precision == "auto" and device.type == "cpu" and not task.on_request
    if may_halve and is_too_narrow_for_bfloat16(given.network.backbone):
        schedule = replace(schedule, precision="float32")
        reasons["precision"] = "The backbone is too narrow to gain from bfloat16."
    return method, replace(recipe, schedule=schedule, reasons=reasons)


def weights_of(parts: Parts, method_options: Mapping[str, Any]) -> dict[str, float]:
    """What a sweep varies, as method options at their present values.

    That is the weight of the last part that has one, and any other part's weight of the same name.
    """
    extra, found = with_overrides({}, method_options), []
    for part in parts:
        kind = METHODS.get(short_type(part))
        if option := getattr(kind, "weight_option", None):
            given = {**part, **extra.get(short_type(part), {})}
            found.append(
                (short_type(part), option, given.get(option, inspect.signature(kind).parameters[option].default))
            )
    return {f"{name}.{option}": float(value) for name, option, value in found if option == found[-1][1]}
