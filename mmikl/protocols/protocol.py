"""A protocol config, checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any

from mmikl.annotations.options import LabelOptions
from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData, with_overrides
from mmikl.core.forms import misfits
from mmikl.errors import InputError, first_line, listing
from mmikl.registry import type_name
from mmikl.step.method_specs import method_for, name_of, observers, parts_of
from mmikl.tasks.model_loading import task_of_config, task_of_labels
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Parts, is_part
from mmikl.tasks.task import Task

_CHOICES = dict(images=("disjoint", "shared"), order=("random", "listed"), old_labels=("hidden", "given"))
_FORMS = dict(
    root=str | None,
    train=dict | list[dict],
    val=dict | float | None,
    test=dict | float,
    steps=list[int | list[str]],
    seed=int | None,
    arch=str | dict | None,
    name=str | None,
    observers=list[str] | None,
    imports=list[str] | None,
    shots=int | None,
    crop=tuple[float, float] | None,
)
_KEYS = (*_FORMS, *_CHOICES)
_VARIANT_KEYS = ("method", "method_options", "old_labels", "shots")


@dataclass(frozen=True)
class Protocol:
    """``docs/protocols.md`` describes the config. ``arch`` is the stock config that it inherits, or a preset."""

    settings: Mapping[str, Any]
    arch: ConfigData | str | None
    first_step: StepOptions
    step: StepOptions
    variants: Mapping[str, Mapping[str, Any]]

    @classmethod
    def of(cls, config: ConfigData) -> "Protocol":
        sections = ("protocol", "step", "first_step", "variants")
        if wrong := misfits(config, dict.fromkeys(sections, dict | None)):
            raise InputError(f"The config's {listing(wrong)} must be a dict.")
        settings, step, first_step, variants = (config.get(key) or {} for key in sections)
        settings = {key: value for key, value in settings.items() if value is not None}
        _check(settings, variants)
        for module in settings.get("imports", ()):
            try:
                import_module(module)
            except ImportError as error:
                raise InputError(f"protocol.imports: {first_line(error)}. Put its folder on PYTHONPATH.") from error
        data_keys = [
            *(option.name for option in fields(LabelOptions) if option.name != "flip_pairs"),
            "val",
            "val_images",
            "hold_out",
            "unlabelled",
            "boxes",
            "predictions",
        ]
        if misplaced := [key for key in (*step, *first_step) if key in data_keys]:
            raise InputError(
                f"A protocol takes its data from protocol.train and protocol.test, not {listing(misplaced)}."
            )
        # Methods share the first model, so it must not depend on theirs.
        common = {key: value for key, value in step.items() if key not in ("method", "method_options", "rounds")}
        common["cfg_options"] = {
            key: value for key, value in step.get("cfg_options", {}).items() if not key.startswith("model.step.methods")
        }
        arch = settings.get("arch") or (config if "model" in config else None)
        first = StepOptions.of(common | first_step)
        return cls(settings, arch, first, StepOptions.of(step), variants)

    def with_method(self, name: str) -> "Protocol":
        """For a method or a variant, under its own name."""
        return replace(self, settings={**self.settings, "name": name}, step=replace(self.step, method=name)).resolved()

    def resolved(self) -> "Protocol":
        """With the settings of the variant that ``step.method`` names, if it names one."""
        method = self.step.method
        if not isinstance(method, str) or method not in self.variants:
            return self
        variant = self.variants[method]
        settings = {"name": method, **self.settings, **{key: variant[key] for key in variant if key in _KEYS}}
        chosen = replace(self, settings=settings, step=replace(self.step, method=variant.get("method", method)))
        return replace(chosen.with_options(variant.get("method_options", {})), variants={})

    def with_options(self, method_options: Mapping[str, Any]) -> "Protocol":
        merged = with_overrides(with_overrides({}, self.step.method_options), method_options)
        return replace(self, step=replace(self.step, method_options=merged))

    def with_seed(self, seed: int) -> "Protocol":
        return replace(self, first_step=replace(self.first_step, seed=seed), step=replace(self.step, seed=seed))

    @property
    def name(self) -> str:
        """The folder of this run's later steps."""
        method = self.step.method
        if method is None and isinstance(self.arch, dict):
            method = method_for(task_of_config(self.arch, "The config"), None, self.arch)
        return re.sub(r"[^\w+-]", "_", self.settings.get("name") or name_of("default" if method is None else method))

    @property
    def is_joint(self) -> bool:
        return self.step.method == "joint"

    def task(self, labels: Labels) -> Task:
        return (
            task_of_config(self.arch, "The config")
            if isinstance(self.arch, dict)
            else task_of_labels(labels, self.arch)
        )

    def parts(self, task: Task) -> Parts:
        """Those of the later steps' method."""
        method = task.architecture.default_method if self.step.method is None else self.step.method
        if self.is_joint or not isinstance(method, str) or method.lower() not in task.architecture.methods:
            return [] if self.is_joint else parts_of(task, method)
        unused = task.architecture.unused_parts(self.arch if isinstance(self.arch, dict) else None)
        return [part for part in parts_of(task, method) if not is_part(part, unused)]

    def watched_first_step(self, task: Task) -> tuple[str, StepOptions]:
        """The first model's folder and options. Whatever has to watch that step does, and is named in the folder."""
        named = (part for name in self.settings.get("observers", ()) for part in parts_of(task, name))
        watching = observers([*named, *self.parts(task)])
        if self.first_step.method is not None or not watching:
            return "step0", self.first_step
        return "+".join(["step0", *map(type_name, watching)]), replace(self.first_step, method=watching)


def _check(settings: Mapping[str, Any], variants: Mapping[str, Any]) -> None:
    unknown = [key for key in settings if key not in _KEYS]
    missing = [key for key in ("train", "test", "steps") if settings.get(key) is None]
    if unknown or missing:
        fault = f"has the unknown key {listing(unknown)}" if unknown else f"lacks {listing(missing)}"
        raise InputError(f"The config's protocol {fault}. Its keys are: {', '.join(_KEYS)}.")
    crop = settings.get("crop")
    if "crop" in misfits(settings, _FORMS) or (crop and not 0 < crop[0] <= crop[1] <= 1):
        raise InputError("protocol.crop is the least and the greatest share of a side, such as (0.5, 0.7).")
    for key in misfits(settings, _FORMS):
        raise InputError(f"protocol.{key} is {settings[key]!r}. It takes: {_FORMS[key]}.")
    for name, variant in variants.items():
        if not isinstance(variant, Mapping) or not set(variant) <= set(_VARIANT_KEYS):
            raise InputError(f"The variant {name!r} must be a dict with some of: {', '.join(_VARIANT_KEYS)}.")
    for given in (settings, *variants.values()):
        if (shots := given.get("shots")) is not None and not (isinstance(shots, int) and shots > 0):
            raise InputError(f"protocol.shots is {shots!r}. It is a number of images, from 1 up.")
        if (merged := {**settings, **given}).get("shots") and merged.get("old_labels") == "given":
            raise InputError("protocol.shots hides all labels of the other images, so old_labels cannot be 'given'.")
        for key, choices in _CHOICES.items():
            if given.get(key, choices[0]) not in choices:
                raise InputError(f"protocol.{key} is {given[key]!r}. Use {choices[0]!r} or {choices[1]!r}.")
