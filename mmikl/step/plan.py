"""Plans a step from top to bottom, or refuses it before any training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData, config_text
from mmikl.core.model_dir import BRANCHES, Manifest, Model, StepRecord
from mmikl.formats.coco import labels_text
from mmikl.networks.precision import chosen_precision
from mmikl.openmmlab.devices import check_amp, choose_device
from mmikl.step.config import PHOTOS, STEP_CONFIG, TRAIN_LABELS, VAL_LABELS, step_config, trained_labels
from mmikl.step.data import step_data
from mmikl.step.digests import labels_digest, step_digest
from mmikl.step.origin import Origin, Start, open_origin
from mmikl.step.recipe import recipe_for, situation
from mmikl.step.sources import Sources
from mmikl.tasks.data import StepData
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Recipe, Situation
from mmikl.tasks.task import Task


@dataclass(frozen=True)
class Plan:
    """One step, ready to run.

    Attributes:
        base: The stock config that the step starts from.
        config: The step's own.
        manifest: The new model's, with this step's record still lacking its scores.
        files: The text of each file that the run needs in ``work``.
    """

    task: Task
    old: Model | None
    data: StepData
    recipe: Recipe
    base: ConfigData
    config: ConfigData
    manifest: Manifest
    measure: str | None
    work: Path
    files: Mapping[str, str]

    @property
    def record(self) -> StepRecord:
        return self.manifest.history[-1]

    @property
    def device(self) -> torch.device:
        return self.data.framing.device


def plan_step(start: Start, sources: Sources, options: StepOptions, work: Path) -> Plan:
    check_amp(options.amp, choose_device(options.device))
    origin = open_origin(start, sources.labels, options)
    data = step_data(sources, origin, options)
    given = situation(origin, data, options)
    recipe = recipe_for(origin.task, given)
    config = step_config(origin.task, given, recipe, work)

    photos = Labels("", recipe.photos) if recipe.photos else None
    labels = {TRAIN_LABELS: trained_labels(data, recipe), VAL_LABELS: data.val, PHOTOS: photos}
    files = {name: labels_text(each) for name, each in labels.items() if each} | {STEP_CONFIG: config_text(config)}
    manifest = _manifest(origin, data, recipe, _record(given, recipe, config, labels.values()))
    return Plan(origin.task, origin.old, data, recipe, given.base, config, manifest, options.measure, work, files)


def _manifest(origin: Origin, data: StepData, recipe: Recipe, record: StepRecord) -> Manifest:
    branches = {BRANCHES: data.traits.get(BRANCHES, 1) + 1} if recipe.branches else {}
    history = origin.old.manifest.history if origin.old else ()
    return Manifest(origin.task.name, data.space, (*history, record), data.traits | branches)


def _record(given: Situation, recipe: Recipe, config: ConfigData, labels: Iterable[Labels | None]) -> StepRecord:
    data, job, step = given.data, given.data.labelling, config["model"]["step"]
    counts = dict(unlabelled_images=len(recipe.joining), photos=len(recipe.photos))
    unlabelled: dict[str, Any] = {key: count for key, count in counts.items() if count}
    if job:
        unlabelled |= dict(labellers=job.labellers, unlabelled_images=len(job.unlabelled.images), rounds=job.rounds)
    settings = dict(
        images=len(data.train.images) + len(recipe.joining),
        validation_images=len(data.val.images) if data.val else 0,
        epochs=recipe.schedule.epochs,
        batch_size=config["train_dataloader"]["batch_size"],
        lr=config["optim_wrapper"]["optimizer"]["lr"],
        batch_norm=step["batch_norm"],
        precision=chosen_precision(step["precision"], given.device, "float16" if given.options.amp else None),
        seed=config["randomness"]["seed"],
        methods=[{key: value for key, value in part.items() if key != "teacher"} for part in step["methods"]],
        **unlabelled,
    )
    fingerprint = step_digest(config | unlabelled, (*labels, job.predictions if job else None), given.old)
    scored_on = labels_digest(data.val) if data.val else None
    return StepRecord(given.method, settings, fingerprint=fingerprint, scored_on=scored_on)
