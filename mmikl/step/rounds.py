"""Labels and trains a step in turn, and keeps its place in the work folder for a resume."""

import shutil
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mmikl.annotations.records import Point
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.console import note
from mmikl.core.scores import Scores
from mmikl.core.writing import save_tensors
from mmikl.formats.coco import labels_text
from mmikl.labelling.correction import MODEL_LABELS, is_edited, write_for_correction
from mmikl.labelling.job import Labelled, Labelling, joined
from mmikl.openmmlab.ranks import on_first_process
from mmikl.step.config import TRAIN_LABELS
from mmikl.step.export import export
from mmikl.step.plan import Plan
from mmikl.step.train import Trained, train_step
from mmikl.step.work_folder import remove_checkpoints

_PROGRESS = "labelling.pth"


@dataclass(frozen=True)
class _Progress:
    """The labels that a round, counted from 1, trains on."""

    round: int
    labelled: Labelled


def label_and_train(plan: Plan) -> Trained:
    """The last round's result, with the labellers' estimated error among its findings."""
    job = plan.data.labelling
    if job is None:
        return train_step(plan)
    progress = on_first_process(partial(_start, plan, job))
    while True:
        labelled = progress.labelled
        text = labels_text(joined(job.labelled, labelled.labels))
        trained = train_step(replace(plan, files={**plan.files, TRAIN_LABELS: text}))
        if progress.round == job.rounds:
            title = f"Labeller {job.name}, leave-one-out on the labelled images (not the model's score)"
            findings = {title: labelled.estimate} if labelled.estimate else {}
            return replace(trained, method_state=trained.method_state | labelled.state, findings=findings)
        progress = on_first_process(partial(_next_round, plan, job, progress, trained))


def _start(plan: Plan, job: Labelling) -> _Progress:
    stored = read_checkpoint(plan.work / _PROGRESS) if (plan.work / _PROGRESS).exists() else {}
    if stored.get("fingerprint") == plan.record.fingerprint:
        if is_edited(plan.work):
            note(f"Going on without the edits in {plan.work / MODEL_LABELS}. To use them, `add` that file.")
        return _restored(job, stored)
    assert plan.task.data.labellers is not None
    note(f"Running the labeller {job.name}.")
    return _begin(plan, job, 1, plan.task.data.labellers.run(job, plan.old, plan.device))


def _next_round(plan: Plan, job: Labelling, last: _Progress, trained: Trained) -> _Progress:
    note(f"Round {last.round + 1} of {job.rounds}: the student labels the images again.")
    folder = plan.work / "student"
    folder.mkdir(exist_ok=True)
    try:
        predicted = plan.task.evaluation.predict(export(plan, trained, folder), job.unlabelled, plan.device)
    finally:
        shutil.rmtree(folder)
    return _begin(plan, job, last.round + 1, replace(last.labelled, labels=predicted.only(plan.manifest.labels.new)))


def _begin(plan: Plan, job: Labelling, number: int, labelled: Labelled) -> _Progress:
    """The checkpoints go first, so that none is ever resumed with a later round's labels."""
    remove_checkpoints(plan.work)
    stored = dict(
        fingerprint=plan.record.fingerprint,
        round=number,
        points=[{name: tuple(p) for name, p in each.points.items()} for _, each in labelled.labels.instances()],
        estimate=asdict(labelled.estimate) if labelled.estimate else None,
        state=labelled.state,
    )
    progress = _restored(job, stored)
    if labelled.labels.images:
        given = replace(job.labelled, images=(*job.labelled.images, *plan.data.held_out))
        write_for_correction(plan.work, given, progress.labelled.labels)
    save_tensors(plan.work / _PROGRESS, stored)
    return progress


def _restored(job: Labelling, stored: dict[str, Any]) -> _Progress:
    points = ({name: Point(*values) for name, values in each.items()} for each in stored["points"])
    estimate = Scores(**stored["estimate"]) if stored["estimate"] else None
    labels = job.unlabelled.with_points(points)
    return _Progress(stored["round"], Labelled(labels, estimate, stored["state"]))


def forget_labelling(work: Path) -> None:
    """Only the COCO file stays."""
    (work / _PROGRESS).unlink(missing_ok=True)
