"""Opens what the user names: models and architectures."""

from pathlib import Path

import torch

from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import Labels
from mmikl.core import model_dir
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import ConfigData, read_config
from mmikl.core.forms import misfits
from mmikl.core.model_dir import Model
from mmikl.core.trained_images import TrainedImages
from mmikl.errors import InputError, listing
from mmikl.networks.branches import is_branched
from mmikl.networks.config_checks import check_test_pipeline, refuse_older_config
from mmikl.openmmlab.scope import host_scope
from mmikl.tasks.data import Framing
from mmikl.tasks.options import FramingOptions
from mmikl.tasks.task import Task, all_tasks, task_of


def open_model(
    model: AnyPath, weights: AnyPath | None = None, trusted: bool = False, scope: str | None = None
) -> Model:
    """A model directory, or a stock config with its weights. ``scope`` is taken for a config that names none."""
    path = Path(model)
    if path.is_dir():
        if weights is not None:
            raise InputError(
                f"{path} is a folder, which holds its own weights. Name a checkpoint only beside a config file."
            )
        return _open_directory(path.absolute())
    if not path.is_file() and "::" not in str(model):
        raise InputError(f"{model}: no such model directory or config file.")
    if path.suffix != ".py":
        raise InputError(f"{model} is not a model directory or a config. Pass CONFIG.py --weights FILE.")
    if weights is None:
        raise InputError(f"{model} is a config. Name its checkpoint with --weights FILE.")
    config: ConfigData = {"default_scope": scope, **read_config(path)}
    task = task_of_config(config, str(model))
    if is_branched(config["model"]):
        raise InputError(f"{model} has several branches, and its labels are in mmikl.json. Pass the folder itself.")
    checkpoint = read_checkpoint(Path(weights), trusted)
    with host_scope(task.architecture.scope):
        manifest = task.architecture.stock_manifest(config, checkpoint, str(model))
    return Model(path.absolute() if path.is_file() else path, Path(weights).absolute(), manifest, None, trusted)


def _open_directory(folder: Path) -> Model:
    manifest = model_dir.Manifest.read(folder)
    task = all_tasks().get(manifest.task)
    if task is None:
        raise InputError(f"{folder} holds a {manifest.task} model, which this mmikl cannot use. Upgrade mmikl.")
    if wrong := misfits(manifest.traits, task.data.trait_forms):
        raise model_dir.damaged(folder, f"the trait {listing(wrong)}")
    config = folder / model_dir.CONFIG
    task_of_config(read_config(config), str(config))  # a damaged one gets a clear message
    state, seen = folder / model_dir.METHOD_STATE, TrainedImages.read(folder / model_dir.TRAINED_IMAGES)
    return Model(config, folder / model_dir.WEIGHTS, manifest, state if state.exists() else None, trained_on=seen)


def open_framing(options: FramingOptions, device: torch.device, boxes: object = None) -> Framing:
    """``boxes`` is the value of ``--boxes``, which is the other way to give the instances."""
    if boxes and options.detector:
        raise InputError("--boxes and --detector both give the instances. Leave one of them out.")
    if options.detector is None:
        if options.detector_weights or options.detector_class:
            raise InputError("--detector-weights and --detector-class go with --detector MODEL.")
        return Framing(trust_boxes=options.trust_boxes, device=device)
    if Path(options.detector).suffix == ".py" and options.detector_weights is None:
        raise InputError(f"{options.detector} is a config. Name its checkpoint with --detector-weights FILE.")
    scope = next(task.architecture.scope for task in all_tasks().values() if task.find_boxes)
    detector = open_model(options.detector, options.detector_weights, options.trust_weights, scope)
    if not (task := task_of(detector)).find_boxes:
        raise InputError(f"--detector {options.detector} is a model of {task.nouns}, and finds no boxes.")
    return Framing(detector, options.detector_class, options.trust_boxes, device)


def task_of_config(config: ConfigData, source: str) -> Task:
    """The task that can teach the config's model."""
    tasks = all_tasks().values()
    refuse_older_config(config, source)
    for task in tasks:
        if "model" in config and config.get("default_scope") == task.architecture.scope:
            task.architecture.check_config(config, source)
            check_test_pipeline(config, source)
            return task
    scopes = " or ".join(repr(task.architecture.scope) for task in tasks)
    raise InputError(f"{source} is not a config that mmikl can use: it needs a model, and default_scope = {scopes}.")


def task_of_labels(labels: Labels, *requests: object) -> Task:
    """``requests`` are the names of a preset and of a method, either of which may ask for a task."""
    names, every = {name.lower() for name in requests if isinstance(name, str)}, all_tasks().values()
    tasks = [task for task in every if names.intersection(task.requested_by)]
    tasks = tasks or [task for task in every if not task.requested_by]
    for task in tasks:
        if task.data.fits(labels):
            return task
    raise InputError(f"{labels.source} has no {' or '.join(task.nouns for task in tasks)} to learn.")
