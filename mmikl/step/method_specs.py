"""What a method's name stands for: its parts, those of them that watch a first step, and its weight."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from mmikl.core.config_text import ConfigData, with_overrides
from mmikl.core.part_options import with_part_options
from mmikl.errors import InputError
from mmikl.registry import METHODS, type_name
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Parts
from mmikl.tasks.task import Task, all_tasks


def name_of(method: str | Parts) -> str:
    return method if isinstance(method, str) else "+".join(map(type_name, method)) or "finetune"


def parts_of(task: Task, method: str | Parts) -> Parts:
    """The parts of one of the task's methods, of one registered class, or of a list of them."""
    if not isinstance(method, str):
        return method
    if method.lower() in task.architecture.methods:
        return task.architecture.methods[method.lower()]
    if method in METHODS:
        return [dict(type=method)]
    if method == "joint":
        raise InputError("joint needs the old data, so only protocols have it. With all labels at hand, use `train`.")
    for other in all_tasks().values():
        if method.lower() in other.requested_by:
            raise InputError(
                f"{method} is for a model that was started with `train --method {other.architecture.default_method}`, "
                f"or with protocol.arch={other.name}."
            )
    raise InputError(f"Unknown method {method!r}. For {task.nouns} there are: {', '.join(task.architecture.methods)}.")


def observers(parts: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Those that can watch a first step, once each and without their options."""
    kinds = sorted({type_name(part) for part in parts})
    return [dict(type=kind) for kind in kinds if kind in METHODS and not METHODS.get(kind).needs_teacher]


def method_for(task: Task, name: str | None, config: ConfigData) -> str:
    """What a ``--method`` name, or none, means for this model."""
    return task.architecture.method_for(name, config) or task.architecture.default_method


def method_configs(
    task: Task, base: ConfigData, first: bool, options: StepOptions, gaps: bool = False
) -> tuple[str, list[dict[str, Any]]]:
    """The step's method by name, and the configs of its parts. ``gaps`` says if the label files leave any."""
    method = options.method
    if method is None:
        method = "finetune" if first else method_for(task, None, base)
    elif isinstance(method, str) and method.lower() in task.architecture.methods:
        method = method_for(task, method.lower(), base)
    name, parts = name_of(method), parts_of(task, method)
    if first and isinstance(method, str):
        parts = observers(parts) or (() if method.lower() in task.requested_by else parts)
    if gaps and task.architecture.filling and options.method in (None, "keep"):
        parts = [dict(type=task.architecture.filling), *parts]
    return name, with_part_options(parts, options.method_options, METHODS, "--method-options", "Follow.alpha=3")


def weights_of(parts: Parts, method_options: Mapping[str, Any]) -> dict[str, float]:
    """What a sweep varies, as method options at their present values.

    That is the weight of the last part that has one, and any other part's weight of the same name.
    """
    extra, found = with_overrides({}, method_options), []
    for part in parts:
        kind = METHODS.get(type_name(part))
        if option := getattr(kind, "weight_option", None):
            given = {**part, **extra.get(type_name(part), {})}
            found.append(
                (type_name(part), option, given.get(option, inspect.signature(kind).parameters[option].default))
            )
    return {f"{name}.{option}": float(value) for name, option, value in found if option == found[-1][1]}
