"""A step as one plain MMEngine config: the task's model and data, and the loop, hooks and seeds round them."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.dist import get_world_size

from mmikl.annotations.records import Labels
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import ConfigData, with_overrides
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.errors import listing
from mmikl.networks.building import with_plain_batch_norm
from mmikl.networks.pipelines import able_to_load
from mmikl.step.student import build_methods
from mmikl.tasks.architecture import Draft
from mmikl.tasks.data import StepData
from mmikl.tasks.recipe import Recipe, Situation
from mmikl.tasks.task import Task

STEP_CONFIG = "step.py"
TRAIN_LABELS = "train.json"
VAL_LABELS = "val.json"
PHOTOS = "photos.json"
_MOST_CHECKPOINTS = 10
_OPTIONAL_SECTIONS = ("auto_scale_lr", "compile", "find_unused_parameters", "log_level", "sync_bn", "visualizer")


def step_config(task: Task, given: Situation, recipe: Recipe, work: Path) -> ConfigData:
    data, old, schedule = given.data, given.old, recipe.schedule
    step = dict(labels=data.space.steps, methods=recipe.parts, batch_norm=schedule.batch_norm, epochs=schedule.epochs)
    step["precision"] = schedule.precision
    if old:
        branch = dict(branch=task.architecture.origin) if old.manifest.branched else {}
        step["teacher"] = dict(config=str(old.config), weights=str(old.weights), trusted=old.trusted, **branch)
    if data.refined:
        step["refined"] = list(data.refined)
    if recipe.photos:
        step["photos"] = dict(ann_file=str(work / PHOTOS))
    base = able_to_load(given.base, (*data.train.images, *recipe.joining, *(data.val.images if data.val else ())))
    files = work / TRAIN_LABELS, work / VAL_LABELS if data.val else None
    config = task.architecture.step_config(Draft(base, data, step, recipe.flip, *files, given.options))
    config["model"] = with_plain_batch_norm(config["model"]) if given.device.type == "cpu" else config["model"]
    return _with_runtime(config, task, given, recipe, work)


def trained_labels(data: StepData, recipe: Recipe) -> Labels:
    """The images of each epoch."""
    return replace(data.train, images=(*data.train.images, *recipe.joining))


def _with_runtime(config: ConfigData, task: Task, given: Situation, recipe: Recipe, work: Path) -> ConfigData:
    """The task's config with the schedule, the hooks and the user's ``--cfg-options``."""
    old, options, device, schedule = given.old, given.options, given.device, recipe.schedule
    parts = with_overrides(config, _under("model.step.methods", options.cfg_options))["model"]["step"]["methods"]
    methods = build_methods(parts, task.name, task.architecture.abilities(config), old is not None)
    labels = LabelSpace(tuple(map(tuple, config["model"]["step"]["labels"])))
    states = read_checkpoint(old.method_state) if old and old.method_state else {}
    for method in methods:
        method.check(labels, given.data.refined, states.get(type(method).__name__, {}))
    if any(method.freezes_batch_norm for method in methods):
        config = with_overrides(config, {"model.step.batch_norm": "freeze"})
    epochs = max(1, schedule.epochs - sum(method.preparation_epochs(schedule.epochs) for method in methods))
    epochs = options.cfg_options.get("train_cfg.max_epochs", epochs)
    loading = with_overrides(config, _under("train_dataloader.dataset.", options.cfg_options))["train_dataloader"]
    samples = task.data.sample_count(trained_labels(given.data, recipe), loading["dataset"])
    iterations = epochs * math.ceil(math.ceil(samples / get_world_size()) / schedule.batch_size)

    # On a CPU, workers would only take cores from the network.
    workers = min(8, (os.cpu_count() or 1) // get_world_size()) if device.type == "cuda" else 0
    loader = dict(batch_size=schedule.batch_size, num_workers=workers, persistent_workers=False)
    loader |= dict(pin_memory=True) if device.type == "cuda" else {}
    state = dict(method_state=str(old.method_state)) if old and old.method_state else {}
    config = config | schedule.config(epochs, iterations, options.amp)
    config["train_dataloader"] |= loader | dict(sampler=dict(type="DefaultSampler", shuffle=True))
    if "test_dataloader" in config:
        config["test_dataloader"] |= loader | dict(sampler=dict(type="DefaultSampler", shuffle=False, round_up=False))
        config["test_cfg"] = {}
    config |= dict(
        default_scope=task.architecture.scope,
        custom_imports=dict(
            imports=list(dict.fromkeys(["mmikl", *config.get("custom_imports", {}).get("imports", [])]))
        ),
        custom_hooks=[
            dict(type="mmikl.IncrementalStepHook", **state),
            dict(type="mmikl.ReseedHook"),
            dict(type="mmikl.FiniteLossHook"),
            dict(type="mmikl.ProgressHook"),
            dict(type="SyncBuffersHook"),
            *config.get("custom_hooks", ()),
        ],
        default_hooks=dict(
            logger=dict(type="LoggerHook", interval=10),
            # The hook deletes before it saves, so keeping one would leave a moment with none.
            checkpoint=dict(type="CheckpointHook", interval=math.ceil(epochs / _MOST_CHECKPOINTS), max_keep_ckpts=2),
        ),
        log_processor=dict(num_digits=6),
        env_cfg=dict(mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0), dist_cfg=dict(backend="nccl")),
        randomness=dict(seed=options.seed),
        work_dir=str(work),
    )
    unknown = [key for key in options.cfg_options if key.partition(".")[0] not in (*config, *_OPTIONAL_SECTIONS)]
    if unknown:
        note(f"--cfg-options add {listing(unknown)}, which a step's config does not have. Check the spelling.")
    return with_overrides(config, options.cfg_options)


def _under(prefix: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in overrides.items() if key.startswith(prefix)}
