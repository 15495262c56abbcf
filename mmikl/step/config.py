"""The part of a step's config that is the same for every task: loop, loaders, hooks and seeds."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import get_world_size

from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import with_overrides
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.errors import listing
from mmikl.step.student import build_methods
from mmikl.tasks.options import StepOptions
from mmikl.tasks.schedule import Schedule
from mmikl.tasks.task import ConfigData, Model, Task

_MOST_CHECKPOINTS = 10
_OPTIONAL_SECTIONS = ("auto_scale_lr", "compile", "find_unused_parameters", "log_level", "sync_bn", "visualizer")


def with_runtime(
    config: ConfigData,
    task: Task,
    old: Model | None,
    schedule: Schedule,
    samples: int,
    options: StepOptions,
    device: torch.device,
    work: Path,
) -> ConfigData:
    """The task's config with the schedule, the hooks and the user's ``--cfg-options``."""
    parts = with_overrides(config, _under("model.step.methods", options.cfg_options))["model"]["step"]["methods"]
    methods = build_methods(parts, task.name, task.abilities(config), old is not None)
    step = config["model"]["step"]
    labels = LabelSpace(tuple(map(tuple, step["labels"])))
    states = read_checkpoint(old.method_state) if old and old.method_state else {}
    for method in methods:
        method.check(labels, step.get("refined", ()), states.get(type(method).__name__, {}))
    if any(method.freezes_batch_norm for method in methods):
        config = with_overrides(config, {"model.step.batch_norm": "freeze"})
    epochs = max(1, schedule.epochs - sum(method.preparation_epochs(schedule.epochs) for method in methods))
    epochs = options.cfg_options.get("train_cfg.max_epochs", epochs)
    samples = options.cfg_options.get("train_dataloader.dataset.length", samples)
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
        default_scope=task.scope,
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
