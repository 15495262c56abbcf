"""Labels and trains a step in turn, and keeps its place in the work folder for a resume."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from mmengine import dist

from mmikl.annotations.records import Labels, Point
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.console import note
from mmikl.core.scores import Scores
from mmikl.core.writing import save_tensors, write_whole
from mmikl.labelling.job import Labelled, joined
from mmikl.openmmlab.scope import first_process
from mmikl.step.export import export
from mmikl.step.plan import MODEL_LABELS, TRAIN_LABELS, Plan, labels_text
from mmikl.step.train import Trained, train_step
from mmikl.step.work_folder import remove_checkpoints

_PROGRESS = "labelling.pth"
_WRITTEN = "model-labelled.sha256"


@dataclass(frozen=True)
class _Progress:
    """The labels that a round, counted from 1, trains on."""

    round: int
    labelled: Labelled


def label_and_train(plan: Plan) -> tuple[Trained, dict[str, Scores]]:
    """The last round's result, and by its title the labellers' estimated error."""
    job = plan.labelling
    if job is None:
        return train_step(plan), {}
    shared: list[Any] = [None]
    with first_process() as first:
        if first:
            shared = [_start(plan)]
    while True:
        dist.broadcast_object_list(shared)
        progress: _Progress = shared[0]
        labelled = progress.labelled
        text = labels_text(joined(job.labelled, labelled.labels))
        trained = train_step(replace(plan, files={**plan.files, TRAIN_LABELS: text}))
        if progress.round == job.rounds:
            title = f"Labeller {job.name}, leave-one-out on the labelled images (not the model's score)"
            findings = {title: labelled.estimate} if labelled.estimate else {}
            return replace(trained, method_state=trained.method_state | labelled.state), findings
        with first_process() as first:
            if first:
                note(f"Round {progress.round + 1} of {job.rounds}: the student labels the images again.")
                shared = [_begin(plan, progress.round + 1, replace(labelled, labels=_students_labels(plan, trained)))]


def _start(plan: Plan) -> _Progress:
    assert plan.labelling is not None
    if saved := _saved(plan):
        if _is_edited(plan.work):
            note(f"Going on without the edits in {plan.work / MODEL_LABELS}. To use them, `add` that file.")
        return saved
    note(f"Running the labeller {plan.labelling.name}.")
    return _begin(plan, 1, plan.task.label(plan.labelling, plan.old, plan.device))


def _students_labels(plan: Plan, trained: Trained) -> Labels:
    assert plan.labelling is not None
    folder = plan.work / "student"
    folder.mkdir(exist_ok=True)
    try:
        predicted = plan.task.predict(export(plan, trained, folder), plan.labelling.unlabelled, plan.device)
    finally:
        shutil.rmtree(folder)
    return predicted.only(plan.manifest.labels.new)


def _begin(plan: Plan, number: int, labelled: Labelled) -> _Progress:
    """The checkpoints go first, so that none is ever resumed with a later round's labels."""
    remove_checkpoints(plan.work)
    stored = dict(
        fingerprint=plan.record.fingerprint,
        round=number,
        points=[{name: tuple(p) for name, p in each.points.items()} for _, each in labelled.labels.instances()],
        estimate=asdict(labelled.estimate) if labelled.estimate else None,
        state=labelled.state,
    )
    progress = _restored(plan, stored)
    if labelled.labels.images:
        _write_for_correction(plan, progress.labelled.labels)
    save_tensors(plan.work / _PROGRESS, stored)
    return progress


def _saved(plan: Plan) -> _Progress | None:
    stored = read_checkpoint(plan.work / _PROGRESS) if (plan.work / _PROGRESS).exists() else {}
    return _restored(plan, stored) if stored.get("fingerprint") == plan.record.fingerprint else None


def _restored(plan: Plan, stored: dict[str, Any]) -> _Progress:
    assert plan.labelling is not None
    points = ({name: Point(*values) for name, values in each.items()} for each in stored["points"])
    estimate = Scores(**stored["estimate"]) if stored["estimate"] else None
    labels = plan.labelling.unlabelled.with_points(points)
    return _Progress(stored["round"], Labelled(labels, estimate, stored["state"]))


def forget_labelling(work: Path) -> None:
    """Only the COCO file stays."""
    (work / _PROGRESS).unlink(missing_ok=True)


def _write_for_correction(plan: Plan, predicted: Labels) -> None:
    """All the step's labels in one COCO file. An earlier one that someone has edited is set aside, not replaced."""
    assert plan.labelling is not None
    path = plan.work / MODEL_LABELS
    if _is_edited(plan.work):
        kept = next(p for n in count(1) if not (p := path.with_stem(f"{path.stem}-edited-{n}")).exists())
        note(f"{path} has been edited, and is kept as {path.rename(kept).name}.")
    given = plan.labelling.labelled
    given = replace(given, images=(*given.images, *plan.held_out))
    coco = json.loads(labels_text(joined(given, predicted)))
    for annotation in coco["annotations"]:
        annotation["model_labelled"] = "keypoint_scores" in annotation
    description = "Model-labelled by mmikl: a point with a number in keypoint_scores was predicted, and not checked."
    write_whole(path, json.dumps(dict(info=dict(description=description), **coco)))
    (plan.work / _WRITTEN).write_text(_digest(path))
    note(f"The model-labelled points are in {path}.")


def _is_edited(work: Path) -> bool:
    path, record = work / MODEL_LABELS, work / _WRITTEN
    return path.exists() and not (record.exists() and record.read_text() == _digest(path))


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
