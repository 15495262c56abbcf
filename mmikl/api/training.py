"""Trains a first model, or adds labels to one."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.api.steps import ModelDirectory, destination, run_plan
from mmikl.core.config_text import config_text, read_config
from mmikl.core.console import collected_notes, note
from mmikl.core.label_files import open_labels, open_validation
from mmikl.core.model_dir import MANIFEST, Manifest, work_dir
from mmikl.engine.hosts import choose_device, join_processes
from mmikl.engine.labelling import open_unlabelled
from mmikl.engine.opening import open_model
from mmikl.engine.options import StepOptions
from mmikl.engine.planning import MODEL_LABELS, TRAIN_LABELS, VAL_LABELS, Plan, plan_step
from mmikl.engine.task import ConfigData, Model
from mmikl.engine.work_folder import REQUEST
from mmikl.errors import InputError

_LABEL_FILES = ("labels", "val", "head_boxes", "boxes", "predictions")
_PATHS = (*_LABEL_FILES, "model", "weights", "images", "val_images", "unlabelled", "detector", "detector_weights")


def train(
    labels: AnyPath,
    out: AnyPath,
    *,
    arch: AnyPath | ConfigData | None = None,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> ModelDirectory:
    """Train a first model on ``labels`` and publish it as the model directory ``out``.

    Args:
        arch: A preset's name or a stock config. By default, the preset that suits the device.
        overwrite: Replace a model that is already at ``out``.
        resume: Go on from the last saved epoch, if there is one.
        options: The command's options with underscores: the fields of :class:`~mmikl.engine.options.StepOptions`.
    """
    return run_request(dict(labels=labels, arch=arch, **options), Path(out), overwrite, resume)


def add(
    model: AnyPath,
    labels: AnyPath,
    out: AnyPath,
    *,
    weights: AnyPath | None = None,
    trust_weights: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> ModelDirectory:
    """Teach ``model`` the new labels in ``labels``, and publish the result as the model directory ``out``.

    ``model`` is a model directory, or a stock config with ``weights``. The rest is as for :func:`train`.
    """
    request = dict(model=model, labels=labels, weights=weights, trust_weights=trust_weights, **options)
    return run_request(request, Path(out), overwrite, resume)


def resume(out: AnyPath) -> ModelDirectory:
    """Finish the :func:`train` or :func:`add` that was to produce ``out``, with the options that it had."""
    out = Path(out).resolve()
    path = work_dir(out) / REQUEST
    if not path.is_file():
        if (out / MANIFEST).is_file():
            note(f"There is no unfinished run for {out}, and the model there is already finished.")
            return ModelDirectory(out, Manifest.read(out))
        raise InputError(f"There is no unfinished run for {out}: {path} does not exist.")
    saved = read_config(path)
    return run_request(saved["step"], out, saved["overwrite"], resume=True)


def config(
    model: AnyPath, labels: AnyPath, *, weights: AnyPath | None = None, trust_weights: bool = False, **options: Any
) -> str:
    """The step that :func:`add` would run, as the text of a short config for ``tools/train.py``."""
    step = _portable(dict(model=model, labels=labels, weights=weights, trust_weights=trust_weights, **options))
    start, settings = _open(step)
    plan = _plan(start, step["labels"], settings, Path("step.work").absolute())
    chosen = {key: plan.record.settings[key] for key in ("epochs", "batch_size", "lr", "batch_norm", "seed")}
    step |= dict(method=step.get("method", plan.record.method)) | chosen
    return "# One step. Run it with: python tools/train.py THIS_FILE --work-dir NEW_MODEL\n" + config_text(
        {"step": step}
    )


def run_request(step: Mapping[str, Any], out: Path, overwrite: bool, resume: bool) -> ModelDirectory:
    """Run one step from its arguments: a short config's ``step``, or those of :func:`train` or :func:`add`."""
    step = _portable(step)
    start, options = _open(step)
    out = destination(out, overwrite or resume, start if isinstance(start, Model) else None)
    _refuse_rewritten_files(step, work_dir(out))
    join_processes(choose_device(options.device))
    with collected_notes() as remarks:
        plan = _plan(start, step["labels"], options, work_dir(out))
    return run_plan(plan, out, overwrite, resume, remarks, config_text(dict(step=step, overwrite=overwrite)))


def _refuse_rewritten_files(step: Mapping[str, Any], work: Path) -> None:
    rewritten = {work / name for name in (TRAIN_LABELS, VAL_LABELS, *([MODEL_LABELS] if "unlabelled" in step else []))}
    for path in (step[key] for key in _LABEL_FILES if key in step):
        if Path(path).resolve() in rewritten:
            raise InputError(f"This run would write over {path}. Copy it elsewhere, or choose another --out.")


def _portable(step: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that are not at their defaults, with paths that hold from any folder."""
    defaults = asdict(StepOptions())
    given = {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in step.items()
        if value is not None and (key not in defaults or value != defaults[key])
    }
    if "labels" not in given:
        raise InputError("A step needs its labels: step = dict(labels=FILE, ...).")
    files = [key for key in (*_PATHS, "arch") if isinstance(given.get(key), str) and Path(given[key]).exists()]
    return given | {
        key: str(Path(given[key]).absolute()) for key in files if key != "arch" or given[key].endswith(".py")
    }


def _open(step: Mapping[str, Any]) -> tuple[Model | ConfigData | str | None, StepOptions]:
    """What the step starts from, and its options."""
    if "model" not in step:
        return step.get("arch"), StepOptions.of({k: v for k, v in step.items() if k not in ("labels", "arch")})
    own = ("labels", "model", "weights")
    options = StepOptions.of({key: value for key, value in step.items() if key not in own})
    return open_model(step["model"], step.get("weights"), options.trust_weights), options


def _plan(start: Model | ConfigData | str | None, labels: AnyPath, options: StepOptions, work: Path) -> Plan:
    training = open_labels(labels, options.for_training_file)
    val = open_validation(options.val, options.val_images, options) if options.val else None
    return plan_step(start, training, val, options, work, open_unlabelled(options))
