"""Runs a step from its arguments, which a command, a Python call or a short config gives."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmikl.annotations.options import Paths, listed
from mmikl.core.config_text import config_text
from mmikl.core.console import collected_notes
from mmikl.core.model_dir import Model, work_dir
from mmikl.errors import InputError
from mmikl.labelling.correction import MODEL_LABELS
from mmikl.openmmlab.devices import choose_device
from mmikl.openmmlab.ranks import join_processes
from mmikl.step.config import TRAIN_LABELS, VAL_LABELS
from mmikl.step.dropping import without_dropped
from mmikl.step.origin import Start
from mmikl.step.plan import Plan, plan_step
from mmikl.step.publish import ModelDirectory, destination, run_plan
from mmikl.step.sources import open_sources
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.options import StepOptions

_LABEL_FILES = ("labels", "val", "head_boxes", "boxes", "predictions")
_PATHS = (*_LABEL_FILES, "model", "weights", "images", "val_images", "unlabelled", "detector", "detector_weights")


def run_request(step: Mapping[str, Any], out: Path, overwrite: bool, resume: bool) -> ModelDirectory:
    """Run one step from its arguments: a short config's ``step``, or those of :func:`train` or :func:`add`."""
    step = portable(step)
    start, options = open_request(step)
    out = destination(out, overwrite or resume, start if isinstance(start, Model) else None)
    _refuse_rewritten_files(step, work_dir(out))
    join_processes(choose_device(options.device))
    with without_dropped(start, options.drop, work_dir(out)) as start:
        with collected_notes() as remarks:
            plan = plan_request(start, step["labels"], options, work_dir(out))
        return run_plan(plan, out, overwrite, resume, remarks, config_text(dict(step=step, overwrite=overwrite)))


def _refuse_rewritten_files(step: Mapping[str, Any], work: Path) -> None:
    rewritten = {work / name for name in (TRAIN_LABELS, VAL_LABELS, *([MODEL_LABELS] if "unlabelled" in step else []))}
    for path in (path for key in _LABEL_FILES for path in listed(step.get(key))):
        if Path(path).resolve() in rewritten:
            raise InputError(f"This run would write over {path}. Copy it elsewhere, or choose another --out.")


def portable(step: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that are not at their defaults, with paths that hold from any folder."""
    defaults = asdict(StepOptions())
    given = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in step.items()
        if value is not None and (key not in defaults or value != defaults[key])
    }
    if "labels" not in given:
        raise InputError("A step needs its labels: step = dict(labels=FILE, ...).")
    configs = ["arch"] if str(given.get("arch")).endswith(".py") else []
    return given | {key: _whole(given[key]) for key in (*_PATHS, *configs) if key in given}


def _whole(paths: Paths) -> str | list[str]:
    """A path that leads nowhere stays as it was typed, for the message that says so."""
    whole = [str(Path(path).absolute()) if Path(path).exists() else os.fspath(path) for path in listed(paths)]
    return whole[0] if len(whole) == 1 else whole


def open_request(step: Mapping[str, Any]) -> tuple[Start, StepOptions]:
    """What the step starts from, and its options."""
    if "model" not in step:
        return step.get("arch"), StepOptions.of({k: v for k, v in step.items() if k not in ("labels", "arch")})
    own = ("labels", "model", "weights")
    options = StepOptions.of({key: value for key, value in step.items() if key not in own})
    return open_model(step["model"], step.get("weights"), options.trust_weights), options


def plan_request(start: Start, labels: Paths, options: StepOptions, work: Path) -> Plan:
    return plan_step(start, open_sources(labels, start if isinstance(start, Model) else None, options), options, work)
