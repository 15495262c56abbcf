"""Turns a model, labels and options into one plain MMEngine config, or refuses them before any training."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.config_text import config_text, read_config
from mmikl.core.model_dir import BRANCHES, Manifest, StepRecord
from mmikl.errors import InputError
from mmikl.formats.coco import to_coco
from mmikl.labelling.job import Labelling, Unlabelled, joined
from mmikl.networks.branches import stock_config, stock_network
from mmikl.networks.building import load_network, with_plain_batch_norm, without_pretraining
from mmikl.networks.pipelines import able_to_load, trains_flipped
from mmikl.networks.precision import PRECISIONS, chosen_precision
from mmikl.openmmlab.scope import check_amp, choose_device, host_scope
from mmikl.step.config import with_runtime
from mmikl.step.data import grown_space, train_and_val
from mmikl.step.digests import labels_digest, step_digest
from mmikl.step.method_specs import chosen_recipe
from mmikl.step.unlabelled import plan_labelling, rehearsal_shares, rehearsed_images
from mmikl.tasks.model_loading import open_framing, task_of_config, task_of_labels
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import ConfigData, Framing, Model, Task

STEP_CONFIG = "step.py"
TRAIN_LABELS = "train.json"
VAL_LABELS = "val.json"
PHOTOS = "photos.json"
MODEL_LABELS = "model-labelled.json"
# Where labels are so scarce that a labeller is called in, a score on one or two images is not worth their loss.
_FEWEST_HELD_OUT = 3


@dataclass(frozen=True)
class Plan:
    """One step, ready to run.

    Attributes:
        base: The stock config that the step starts from.
        config: The step's own.
        manifest: The new model's, with this step's record still lacking its scores.
        files: The text of each file that the run needs in ``work``.
        train: With the instances that ``labelling`` is to mark, still without their points.
        held_out: The images that ``val`` took from the step's own labels.
        reasons: For what the recipe has chosen.
    """

    task: Task
    old: Model | None
    base: ConfigData
    config: ConfigData
    manifest: Manifest
    train: Labels
    val: Labels | None
    measure: str | None
    framing: Framing
    work: Path
    files: Mapping[str, str]
    labelling: Labelling | None = None
    held_out: tuple[ImageRecord, ...] = ()
    reasons: tuple[str, ...] = ()

    @property
    def record(self) -> StepRecord:
        return self.manifest.history[-1]

    @property
    def device(self) -> torch.device:
        return self.framing.device

    @property
    def flips(self) -> bool:
        return trains_flipped(self.config)


def plan_step(
    start: Model | ConfigData | str | None,
    labels: Labels,
    val: Labels | None,
    options: StepOptions,
    work: Path,
    unlabelled: Unlabelled | None = None,
) -> Plan:
    """Plan a step from an old model, or a first step from a config, the name of one, or a preset."""
    device = choose_device(options.device)
    check_amp(options.amp, device)
    if options.precision not in PRECISIONS:
        raise InputError(f"--precision is {options.precision!r}. Use {', '.join(PRECISIONS)}.")
    old = start if isinstance(start, Model) else None
    framing = replace(open_framing(options, device), boxes=unlabelled.boxes if unlabelled else None)
    unlabelled = unlabelled.spaced_as(labels) if unlabelled else None
    task, base, labels, network = _starting_point(start, labels, options, framing)
    if options.size:
        own, base = base, task.resized(base, options.size, old is not None)
        options = replace(options, input_size=None) if base == own else options
    space = grown_space(old, labels, options)
    traits = (old.manifest.traits if old else {}) | task.traits(labels, old)
    labelling = plan_labelling(task, old, space, labels, val, unlabelled, options, framing)
    more, given_val = labelling.unlabelled.images if labelling else (), val
    rehearsed = rehearsed_images(task, labels, val, unlabelled, options)
    if conversions := {image.conversion for image in (*labels.images, *more, *rehearsed) if image.conversion}:
        traits["conversions"] = sorted(conversions.union(traits.get("conversions", ())))
    manifest = Manifest(task.name, space, old.manifest.history if old else (), traits)
    given_images = len(labels.images)
    weighing = bool(more) or any(image.model_labelled for image in labels.images)
    labels, val = train_and_val(task, old, space, labels, val, options, framing, _FEWEST_HELD_OUT if weighing else 1)
    labelled: dict[str, Any] = {}
    if labelling:
        labelling, labels = replace(labelling, labelled=labels), joined(labels, labelling.unlabelled)
        labelled = dict(labellers=labelling.labellers, unlabelled_images=len(more), rounds=labelling.rounds)

    method, recipe = chosen_recipe(task, base, network, old, space, labels, options, device)
    schedule, parts, options = recipe.schedule, recipe.parts, replace(options, flip=options.flip and recipe.flip)
    if recipe.branches:
        manifest = replace(manifest, traits=traits | {BRANCHES: traits.get(BRANCHES, 1) + 1})
    rehearsed, photos = rehearsal_shares(task, rehearsed, parts, given_images)
    if rehearsed:
        labels, labelled = replace(labels, images=(*labels.images, *rehearsed)), dict(unlabelled_images=len(rehearsed))
    step = dict(labels=space.steps, methods=parts, batch_norm=schedule.batch_norm, epochs=schedule.epochs)
    step["precision"] = schedule.precision
    if old:
        branch = dict(branch=task.origin) if old.manifest.branched else {}
        step["teacher"] = dict(config=str(old.config), weights=str(old.weights), trusted=old.trusted, **branch)
    if options.refine:
        step["refined"] = list(options.refine)
    if photos:
        step["photos"], labelled["photos"] = dict(ann_file=str(work / PHOTOS)), len(photos)
    loading = able_to_load(base, (*labels.images, *(val.images if val else ())))
    config = task.step_config(loading, manifest, step, work / TRAIN_LABELS, work / VAL_LABELS if val else None, options)
    if rehearsed:
        config = task.rehearsing(config, len(rehearsed))
    if weighing:
        config = task.weighing_confidences(config)
    config["model"] = with_plain_batch_norm(config["model"]) if device.type == "cpu" else config["model"]
    samples = task.sample_count(labels)
    config = with_runtime(config, task, old, schedule, samples, options, device, work)

    files = {TRAIN_LABELS: labels_text(labels), STEP_CONFIG: config_text(config)}
    if val:
        files[VAL_LABELS] = labels_text(val)
    if photos:
        files[PHOTOS] = labels_text(Labels("", photos))
    record = StepRecord(
        method=method,
        settings=dict(
            images=len(labels.images),
            validation_images=len(val.images) if val else 0,
            epochs=schedule.epochs,
            batch_size=config["train_dataloader"]["batch_size"],
            lr=config["optim_wrapper"]["optimizer"]["lr"],
            batch_norm=config["model"]["step"]["batch_norm"],
            precision=chosen_precision(
                config["model"]["step"]["precision"], device, "float16" if options.amp else None
            ),
            seed=config["randomness"]["seed"],
            methods=config["model"]["step"]["methods"],
            **labelled,
        ),
        fingerprint=step_digest(
            config | labelled | _state_digest(old),
            (labels, val, labelling.predictions if labelling else None, Labels("", photos) if photos else None),
            old.weights if old else None,
        ),
        scored_on=labels_digest(val) if val else None,
    )
    manifest = replace(manifest, history=(*manifest.history, record))
    held_out = val.images if val and not given_val else ()
    reasons = tuple(recipe.reasons.values())
    extras = labelling, held_out, reasons
    return Plan(task, old, base, config, manifest, labels, val, options.measure, framing, work, files, *extras)


def _state_digest(old: Model | None) -> dict[str, str]:
    """What the methods kept of the step before shapes this one as the old weights do."""
    return dict(state=hashlib.sha256(old.method_state.read_bytes()).hexdigest()) if old and old.method_state else {}


def labels_text(labels: Labels) -> str:
    """A COCO file that names its images by their whole paths."""
    absolute = tuple(replace(image, name=str(image.path)) for image in labels.images)
    return json.dumps(to_coco(replace(labels, images=absolute)))


def _starting_point(
    start: Model | ConfigData | str | None, labels: Labels, options: StepOptions, framing: Framing
) -> tuple[Task, ConfigData, Labels, nn.Module | None]:
    """The task, the stock config, the usable labels, and the old model's network."""
    if isinstance(start, Model):
        task, base = start.task, read_config(start.config)
        base["model"] = without_pretraining(stock_config(base["model"], task.origin))
        task.abilities(base)  # a model that cannot be taught is refused now, and so are weights that do not fit
        with host_scope(task.scope):
            network = stock_network(load_network(start.config, start.weights, start.trusted), task.origin)
        return task, base, task.usable(labels, start, framing), network
    if isinstance(start, dict) or (start and start.endswith(".py")):
        base = start if isinstance(start, dict) else read_config(start)
        task = task_of_config(base, "The config" if isinstance(start, dict) else start)
        task.abilities(base)
        return task, base, task.usable(labels, None, framing), None
    task = task_of_labels(labels, start, options.method)
    labels = task.usable(labels, None, framing)
    return task, task.preset(start, labels, framing.device), labels, None
