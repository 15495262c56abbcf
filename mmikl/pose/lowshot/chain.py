"""Chooses labellers and runs them, each with the one before it as its prior."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmikl.annotations.records import Labels
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.console import note
from mmikl.core.model_dir import Model
from mmikl.core.point_scoring import score_keypoints
from mmikl.core.scores import Scores
from mmikl.errors import InputError
from mmikl.labelling.job import Labelled, Labelling, joined, labeller_configs
from mmikl.pose.inference import predict_keypoints
from mmikl.pose.instances import crop_padding
from mmikl.pose.lowshot import dino
from mmikl.pose.lowshot.base import Guess, Labeller, Scene
from mmikl.pose.lowshot.file import matched
from mmikl.pose.lowshot.tables import point_table, points_of
from mmikl.registry import LABELLERS
from mmikl.tasks.options import StepOptions

# Together these bound the memory that features take, however many images there are.
_MOST_EXAMPLES, _PART = 64, 200
_MOST_FOLDS = 10


def chosen_labellers(options: StepOptions, first: bool) -> list[dict[str, Any]]:
    """Those that are asked for, or else the best that are installed."""
    matcher = "dino" if dino.is_installed() else "cc2d"
    chain = options.labeller or ("file" if options.predictions else f"shape+{matcher}")
    configs = labeller_configs(chain, options.labeller_options)
    if first:
        return [config for config in configs if LABELLERS.get(config["type"]).learns]
    if bool(options.predictions) != any(config["type"] == "file" for config in configs):
        raise InputError("--predictions LABELS and the labeller file go together.")
    return configs


def run_labellers(job: Labelling, old: Model | None, device: torch.device) -> Labelled:
    """Label the job's instances. With no old model there are none, and the labellers only learn."""
    everything = joined(job.labelled, job.unlabelled)
    names = [name for name in job.labelled.keypoints if not old or name not in old.labels.names]
    scene = scene_of(everything, names, job.predictions, old, device)
    labellers, state = _ready(job, scene, old)
    if old is None:
        return Labelled(job.unlabelled, None, state)
    known = _known(everything, names)
    labelled = sum(1 for _ in job.labelled.instances())
    examples, others = _examples(known[:labelled]), range(labelled, len(known))
    parts, found, estimate = math.ceil(len(others) / _PART), torch.full_like(known, torch.nan), None
    for index in range(parts):
        rows = [*examples, *others[index::parts]]
        part = scene.part(rows)
        for labeller in labellers:
            labeller.look(part)
        guess = located(labellers, known[rows, :, :2])
        found[rows] = guess.table
        if index == 0:
            estimate = _left_out(labellers, part, known[rows], job)
    sizes = torch.tensor([image.size for image, _ in scene.instances])[:, None]
    in_sight = ((found[..., :2] >= -0.5) & (found[..., :2] <= sizes)).all(2, keepdim=True)
    points = points_of(found.where(in_sight, torch.nan)[labelled:], names)
    if missing := sum(len(names) - len(each) for each in points):
        note(f"{job.name} finds no place for {missing} of {len(names) * len(points)} points, which stay unknown.")
    return Labelled(replace(job.unlabelled, keypoints=tuple(names)).with_points(points), estimate, state)


def scene_of(
    labels: Labels, names: Sequence[str], given: Labels | None, old: Model | None, device: torch.device
) -> Scene:
    hidden = labels.only(())
    instances = [instance for _, instance in hidden.instances()]
    found = [instance for _, instance in predict_keypoints(old, hidden, device).instances()] if old else instances
    return Scene(
        list(hidden.instances()),
        names,
        point_table(found, old.labels.names if old else ()),
        point_table(matched(given, labels.images, names) if given else instances, names),
        crop_padding(labels),
        device,
    )


def _ready(job: Labelling, scene: Scene, old: Model | None) -> tuple[list[Labeller], dict[str, Any]]:
    """The labellers, and the state of those that have had to learn because the old model does not keep theirs."""
    labellers = [LABELLERS.build(dict(config)) for config in job.labellers]
    learning = {type(labeller).__name__: labeller for labeller in labellers if labeller.learns}
    kept = read_checkpoint(old.method_state) if learning and old and old.method_state else {}
    for name, labeller in learning.items():
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(job.seed)
            if name in kept:
                note(f"{name} is reused from the old model, and not trained again.")
                labeller.load_state_dict(kept[name])
            else:
                labeller.learn(scene)
    return labellers, {name: labeller.state_dict() for name, labeller in learning.items() if name not in kept}


def _known(labels: Labels, names: Sequence[str]) -> Tensor:
    """(N, K, 3): the points to go by. Model-labelled ones serve only for a keypoint that has no true one."""
    instances = [instance for _, instance in labels.instances()]
    table = point_table(instances, names)
    true = torch.tensor([[name in i.points and i.points[name].score is None for name in names] for i in instances])
    return table.where((true | ~true.any(0))[..., None], torch.nan)


def _examples(known: Tensor) -> list[int]:
    """The labelled instances to go by: the surest and most complete, and any that brings a keypoint that they lack."""
    sure = known[..., 2].nan_to_num(-1)
    order = sure.sum(1).argsort(descending=True, stable=True)
    marked = known[order, :, 0].isfinite()
    rare = (marked & (marked.cumsum(0) == 1)).any(1)
    return sorted(order[rare | (marked.any(1) & (torch.arange(len(order)) < _MOST_EXAMPLES))].tolist())


def located(labellers: Sequence[Labeller], known: Tensor) -> Guess:
    guess = None
    for labeller in labellers:
        guess = labeller.locate(known, guess)
    assert guess is not None
    return guess


def _left_out(labellers: Sequence[Labeller], scene: Scene, known: Tensor, job: Labelling) -> Scores | None:
    """The error on each truly labelled image when it is hidden from the labellers. Beyond ten, on a tenth at a time."""
    paths = [image.path for image, _ in scene.instances]
    checked = {image.path for image in job.labelled.images if not image.model_labelled}
    images = list(
        dict.fromkeys(path for path, row in zip(paths, known, strict=True) if path in checked and row.isfinite().any())
    )
    found = torch.full_like(known, torch.nan)
    for fold in range(min(len(images), _MOST_FOLDS)):
        hidden = torch.tensor([path in images[fold::_MOST_FOLDS] for path in paths])
        rest = known[..., :2].masked_fill(hidden[:, None, None], torch.nan)
        if rest.isfinite().any():
            points = located(labellers, rest).points.masked_fill(rest.isnan().all(0), torch.nan)
            found[hidden] = torch.cat([points, known[..., 2:]], 2)[hidden]
    scored = found.isfinite().all(2, keepdim=True)
    if job.predictions:  # where the file is silent, the other labellers would be scored in its name
        scored &= scene.given.isfinite().all(2, keepdim=True)
    if not scored.any():
        return None
    singles = tuple(replace(image, instances=(instance,)) for image, instance in scene.instances)
    cases = Labels(job.labelled.source, singles, keypoints=tuple(scene.names))
    truth, guesses = (cases.with_points(points_of(t.where(scored, torch.nan), scene.names)) for t in (known, found))
    return score_keypoints(truth, guesses)
