"""Says what `train` or `add` would make of label files, and trains nothing."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath, Paths
from mmikl.annotations.records import Labels
from mmikl.core.console import collected_notes, note
from mmikl.core.label_files import Role, as_one, survey_files
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.errors import InputError
from mmikl.networks.pipelines import trains_flipped
from mmikl.report.overlays import Cell, cases, overlay_grid
from mmikl.step.data import grown_space, refined_names
from mmikl.step.description import describe, surveyed
from mmikl.step.dropping import without_dropped
from mmikl.step.plan import Plan, plan_step
from mmikl.step.sources import training_role, with_companions
from mmikl.step.train import try_out
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import all_tasks, task_of

_SAMPLES = 4
_PICTURE = "samples.png"


@dataclass(frozen=True)
class Check:
    """How a step would read its label files, and what it would train.

    Attributes:
        counts: How often each name is labelled, with what several files agree on counted once.
        kept, new: The model's labels, and those that the step would add.
        flip_pairs: The left/right pairs that hold a new label.
        notes: Whatever is left out or assumed, and the schedule.
        refusal: The message with which the step would stop, if it would.
        picture: The drawn samples, if a folder was named.
        files: For each label file, the count of each name that it declares.
    """

    images: int
    instances: int
    counts: dict[str, int]
    missing: list[Path]
    kept: tuple[str, ...]
    new: tuple[str, ...]
    flip_pairs: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusal: str | None = None
    picture: Path | None = None
    files: dict[str, dict[str, int]] = field(default_factory=dict)


def check(
    labels: Paths,
    model: AnyPath | None = None,
    *,
    out: AnyPath | None = None,
    weights: AnyPath | None = None,
    trust_weights: bool = False,
    arch: str | None = None,
    **options: Any,
) -> Check:
    """Show what :func:`~mmikl.add` would do, or with no ``model`` :func:`~mmikl.train`. Nothing is trained.

    It takes their ``options``. Missing images are listed and skipped. Samples are drawn into the folder ``out``.
    """
    settings = StepOptions.of(options | dict(trust_weights=trust_weights))
    old = open_model(model, weights, trust_weights) if model else None
    with without_dropped(old, settings.drop) as old, collected_notes(quietly=True) as notes:
        role = training_role(labels, old, settings)
        files, missing = survey_files(labels, settings.for_training_file, role)
        read = as_one(files)
        task = task_of(old) if old else all_tasks().get(settings.task or "")
        if task and read.keypoints and not task.data.fits(read):  # a detector takes only their boxes
            read = task.data.recast(read)
            files = list(map(task.data.recast, files))
        result, plan = _counted(read, files, missing, old), None
        try:
            refined_names(old, read, settings)
            space = grown_space(old, read, settings)
            result = replace(result, flip_pairs=[pair for pair in space.flip_pairs if set(pair) & set(space.new)])
            if plan := _plan(old or arch, read, missing, settings, role):
                notes += [*describe(plan)[1:], *surveyed(plan)]
        except InputError as error:
            result = replace(result, refusal=str(error))
    result = replace(result, notes=list(dict.fromkeys(notes)))
    present = replace(read, images=tuple(image for image in read.images if image.path.is_file()))
    if out is not None and any(image.path.resolve() == Path(out, _PICTURE).resolve() for image in present.images):
        raise InputError(f"--out {out} has a {_PICTURE} that is among the images. Name another folder.")
    if out is not None and any(image.instances for image in present.images):
        drawn = plan.manifest.labels if plan else LabelSpace().grow(read.names)
        result = replace(result, picture=_draw(plan.data.train if plan else present, drawn, plan, Path(out)))
    return result


def _counted(read: Labels, files: list[Labels], missing: list[Path], old: Model | None) -> Check:
    kept = old.labels.names if old else ()
    new = tuple(name for name in read.labelled_names if name not in kept)
    instances, by_file = sum(len(image.instances) for image in read.images), {f.source: _counts(f) for f in files}
    return Check(len(read.images), instances, _counts(read), missing, kept, new, files=by_file)


def _counts(labels: Labels) -> dict[str, int]:
    marks = Counter(
        name for _, each in labels.instances() for name in (each.points if labels.keypoints else [each.category])
    )
    return {name: marks[name] for name in labels.names}


def _plan(
    start: Model | str | None, read: Labels, missing: list[Path], options: StepOptions, role: Role
) -> Plan | None:
    absent = set(missing)
    present = replace(read, images=tuple(image for image in read.images if image.path not in absent))
    if present.labelled_names != read.labelled_names or not present.images:
        note("Too few of the images are there to plan the step.")
        return None
    plan = plan_step(start, with_companions(present, options, role), options, Path("step.work").absolute())
    try_out(plan)
    return plan


def _draw(labels: Labels, space: LabelSpace, plan: Plan | None, out: Path) -> Path:
    marked = [case for case in cases(labels) if not labels.marked_in(case).isdisjoint(labels.names)]
    shown = marked[:: max(1, len(marked) // _SAMPLES)][:_SAMPLES]
    rows = {"as labelled": [Cell(case, case.name[-32:]) for case in shown]}
    if plan and trains_flipped(plan.config):
        rows["flipped in training"] = [Cell(case, mirrored=True) for case in shown]
    out.mkdir(parents=True, exist_ok=True)
    (out / _PICTURE).write_bytes(overlay_grid(rows, space))
    return out / _PICTURE
