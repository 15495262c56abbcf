"""The configs of an agent's step, and of its result."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData, own_imports, with_overrides
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.errors import InputError, listing
from mmikl.registry import type_name
from mmikl.tasks.architecture import Draft
from mmikl.tasks.recipe import Recipe, Situation
from mmikl.tasks.schedule import Schedule

SCOPE = "mmikl"
_PARTS = dict(environment="mmikl.LandmarkEnvironment", network="mmikl.CgMtQ", library="mmikl.PromptLibrary")
_TRAINING_KEYS = ("memory", "agents", "discount", "double")
_FIXED_BY_PROMPTS = ("zoom", "spacing", "library", "network", "environment")
_SIDE = 256
_EPOCH = 12_800


def check_config(config: ConfigData, source: str) -> None:
    if type_name(config["model"]) != "LandmarkAgent":
        raise InputError(f"{source} has default_scope = 'mmikl', so its model must be a mmikl.LandmarkAgent.")


def stock_manifest(config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
    raise InputError(f"{source} is a landmark agent's config. Pass its model directory, without --weights.")


def preset(name: str | None, labels: Labels, device: torch.device) -> ConfigData:
    if name not in (None, "cgcrl"):
        raise InputError(f"A landmark agent has no preset {name!r}. Leave out --arch, or name an agent's config.")
    return dict(default_scope=SCOPE, model=dict(type="mmikl.LandmarkAgent"))


def resized(config: ConfigData, size: tuple[int, int], trained: bool) -> ConfigData:
    if trained and max(size) != config.get("working_side", _SIDE):
        raise InputError("An agent's prompts are of one scale, so it keeps its own. Drop --input-size.")
    return config | dict(working_side=max(size))


def recipe(given: Situation) -> Recipe:
    if given.data.photos:
        raise InputError("No labeller can mark --unlabelled images for a landmark agent. Leave that out.")
    epochs = 100 if given.device.type == "cuda" else 30
    return Recipe(Schedule(epochs, batch_size=128, lr=2e-3, precision="float32"), given.parts)


def step_config(draft: Draft) -> ConfigData:
    base, labels, val, options = draft.base, draft.data.space, draft.val, draft.options
    traits, given = draft.data.traits, base.get("training", {}) | base["model"]
    model = dict(zoom=base.get("working_side", _SIDE) / traits["side"], spacing=traits["spacing"]) | given
    model |= {key: dict(type=kind) | given.get(key, {}) for key, kind in _PARTS.items()}
    model |= dict(
        type="mmikl.IncrementalLandmarkAgent",
        landmarks=list(labels.names),
        memory=dict(type="mmikl.ReplayMemory") | given.get("memory", {}),
        step=draft.step | dict(precision="float32"),
    )
    config = own_imports(base) | dict(
        model=model,
        train_dataloader=dict(dataset=dict(type="mmikl.LandmarkDataset", ann_file=str(draft.train), length=_EPOCH)),
        custom_hooks=[dict(type="mmikl.EpisodeHook")],
    )
    _check_model(model, with_overrides(config, options.cfg_options)["model"], bool(labels.old))
    if val:
        config["test_dataloader"] = dict(dataset=dict(type="mmikl.LandmarkDataset", ann_file=str(val)))
        config["test_evaluator"] = dict(type="mmikl.LandmarkMetric", measure=options.measure, steps=labels.steps)
    return config


def export_config(base: ConfigData, trained: ConfigData, manifest: Manifest) -> ConfigData:
    model = {key: value for key, value in trained["model"].items() if key not in ("step", *_TRAINING_KEYS)}
    return own_imports(base) | dict(
        default_scope=SCOPE,
        working_side=base.get("working_side", _SIDE),
        model=model | dict(type="mmikl.LandmarkAgent"),
        training={key: value for key, value in trained["model"].items() if key in _TRAINING_KEYS},
    )


def describe(base: ConfigData, config: ConfigData, labels: LabelSpace) -> list[str]:
    moves = config["train_dataloader"]["dataset"]["length"]
    return [
        f"One agent, on images scaled by {config['model']['zoom']:.3g}. An epoch replays {moves:,} moves.",
        "The model keeps patches of its training images as prompts. Share it only as you would share those.",
    ]


def _check_model(planned: ConfigData, changed: ConfigData, trained: bool) -> None:
    """Refuse ``--cfg-options`` that the old weights and prompts do not fit."""

    def fixed(value: Any) -> str:
        free = ("moves", "budget")
        return json.dumps({k: v for k, v in value.items() if k not in free} if isinstance(value, dict) else value)

    if changed.get("combine", "best") not in ("best", "median"):
        raise InputError(f"model.combine is {changed['combine']!r}. Use best or median.")
    if trained and (keys := [key for key in _FIXED_BY_PROMPTS if fixed(planned[key]) != fixed(changed[key])]):
        raise InputError(f"The first subtask has fixed the agent's {listing(keys)}. Leave that out of --cfg-options.")
