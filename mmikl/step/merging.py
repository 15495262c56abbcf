"""Plans the step in which one model learns the labels of another from that one's predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.console import collected_notes, note
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_files import Role, open_validation
from mmikl.core.model_dir import MERGED, Model
from mmikl.core.splits import hold_out
from mmikl.errors import InputError, counted, listing
from mmikl.openmmlab.devices import choose_device
from mmikl.openmmlab.ranks import on_first_process
from mmikl.step.plan import Plan, plan_step
from mmikl.step.sources import Sources, open_unlabelled
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_framing
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import Task, task_of

_METHOD = "merge"
_FEWEST_SIGHTINGS = 5


@dataclass(frozen=True)
class Donor:
    """A model whose labels are to be learned: those that ``edit`` keeps, under the names that it gives them.

    Attributes:
        title: What it is called in messages.
        outranks: Whether it was trained to tell its objects from the first model's, as a locked branch was.
    """

    model: Model
    edit: LabelEdit
    title: str
    outranks: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.edit.names(self.model.labels.names)


def plan_merge(first: Model, donors: Sequence[Donor], options: StepOptions, work: Path) -> Plan:
    """``first`` is a stock model. Without ``--val``, the step is scored on the donors' labels of held-out images."""
    task, framing = task_of(first), open_framing(options, choose_device(options.device), options.boxes)
    reading = replace(options, rename={}, ignore=())
    val = open_validation(options.val, options.val_images, reading) if options.val else None
    val = task.data.usable(val, first, framing) if val else None
    regions = _regions(task, first, val, reading, framing)
    labels = on_first_process(partial(_model_labels, task, first, donors, regions, framing))
    train, held_out = (labels, None) if val else _held_out(labels, options)

    # The instances have their boxes by now, and these are as good as any that the models will get.
    framed = dict(detector=None, detector_weights=None, detector_class=None, boxes=None, trust_boxes=True)
    settings = replace(reading, **framed, unlabelled=None, hold_out=0)  # type: ignore[arg-type]
    plan = plan_step(first, Sources(train, val or held_out), settings, work)
    if plan.manifest.branched:
        raise InputError(f"{plan.record.method} would give a model with branches, not a stock one. Leave out --method.")
    return _as_merge(plan, donors, framing, scored_by_models=val is None)


def _regions(task: Task, first: Model, val: Labels | None, options: StepOptions, framing: Framing) -> Labels:
    """Where the models should look, in the images that are not for validation."""
    unlabelled = open_unlabelled(options, Role(True, "--unlabelled"))
    assert unlabelled is not None
    taken = {image.path.resolve() for image in val.images} if val else set()
    images = tuple(image for image in unlabelled.images.images if image.path.resolve() not in taken)
    if not images:
        raise InputError(f"Every image in {unlabelled.images.source} is in --val, so none is left to learn from.")
    return task.data.regions(first, replace(unlabelled.images, images=images), unlabelled.boxes, framing)


def _model_labels(task: Task, first: Model, donors: Sequence[Donor], regions: Labels, framing: Framing) -> Labels:
    assert task.editing.as_labels is not None

    def predict(model: Model) -> Labels:
        return task.evaluation.predict(model, regions, framing.device)

    parts = []
    for donor in donors:
        note(f"{donor.title} labels {counted(regions.images, 'image[|s]')}.")
        rival: Callable[[], Labels] | None = None if donor.outranks else partial(predict, first)
        parts.append(task.editing.as_labels(donor.model, _edited(predict(donor.model), donor), rival))
        _check_sightings(parts[-1], donor, task)
    with collected_notes(quietly=True):  # that a predicted box reaches outside its image is no news
        return task.data.usable(_joined(parts), first, Framing(trust_boxes=True))


def _edited(predicted: Labels, donor: Donor) -> Labels:
    edit, space = donor.edit, donor.edit.space(donor.model.labels)
    labels = predicted.only(edit.kept(predicted.names))
    if not labels.keypoints:
        renamed = labels.with_instances(replace(i, category=edit.name(i.category)) for _, i in labels.instances())
        return replace(renamed, categories=space.names)
    # A locked branch's keypoint may be paired or linked with one of the first model's.
    whole = LabelEdit(edit.renamed).space(donor.model.labels) if donor.outranks else space
    renamed = labels.with_points(edit.by_name(each.points) for _, each in labels.instances())
    return replace(renamed, keypoints=space.names, skeleton=whole.skeleton, flip_pairs=whole.flip_pairs)


def _check_sightings(labels: Labels, donor: Donor, task: Task) -> None:
    sure = [each for _, each in labels.instances() if not each.crowd]
    counts = {name: sum(name in (each.points or [each.category]) for each in sure) for name in donor.names}
    if unseen := [name for name, count in counts.items() if not count]:
        way_out = "drop them with `mmikl edit`" if donor.outranks else "leave them out with --ignore"
        raise InputError(
            f"{donor.title} finds no {listing(unseen)} in {labels.source}, so the new model cannot learn those "
            f"{task.nouns}. Add images that show them, or {way_out}."
        )
    if rare := [name for name, count in counts.items() if count < _FEWEST_SIGHTINGS]:
        note(f"{donor.title} finds {listing(rare)} under {_FEWEST_SIGHTINGS} times. More images of them would help.")


def _joined(parts: Sequence[Labels]) -> Labels:
    """Every donor's boxes in an image. Their points for the same box are one instance."""
    images: dict[Path, tuple[ImageRecord, dict[Box | int | None, Instance]]] = {}
    for image in (image for part in parts for image in part.images):
        found = images.setdefault(image.path, (image, {}))[1]
        for each in image.instances:
            key = each.box if each.points else len(found)
            found[key] = replace(each, points={**found.get(key, each).points, **each.points})
    lists = {
        key: tuple(dict.fromkeys(value for part in parts for value in getattr(part, key)))
        for key in ("categories", "keypoints", "skeleton", "flip_pairs")
    }
    records = tuple(replace(image, instances=tuple(found.values())) for image, found in images.values())
    return Labels(parts[0].source, records, **lists)  # type: ignore[arg-type]


def _held_out(labels: Labels, options: StepOptions) -> tuple[Labels, Labels | None]:
    """The held-out points lose their scores, since they stand in for the truth."""
    points = ({name: p._replace(score=None) for name, p in each.points.items()} for _, each in labels.instances())
    held_out = hold_out(labels.with_points(points), options.hold_out, options.seed)[1]
    taken = {image.path for image in held_out.images} if held_out else set()
    return replace(labels, images=tuple(image for image in labels.images if image.path not in taken)), held_out


def _as_merge(plan: Plan, donors: Sequence[Donor], framing: Framing, scored_by_models: bool) -> Plan:
    """The plan with what the donors know of their labels, and a record that says where those came from."""
    manifest, labels = plan.manifest, plan.manifest.labels
    sigmas = {name: value for donor in donors for name, value in donor.edit.by_name(donor.model.labels.sigmas).items()}
    models = (manifest, *(donor.model.manifest for donor in donors))
    conversions = sorted({kind for each in models for kind in each.traits.get("conversions", ())})
    merged = dict(method=plan.record.method, scored_by_models=scored_by_models)
    record = replace(plan.record, method=_METHOD, settings=plan.record.settings | {MERGED: merged})
    manifest = replace(
        manifest,
        labels=replace(labels, sigmas={**labels.sigmas, **sigmas}),
        history=(*manifest.history[:-1], record),
        traits=manifest.traits | (dict(conversions=conversions) if conversions else {}),
    )
    seen = reduce(or_, (donor.model.trained_on for donor in donors), plan.data.seen_before)
    data = replace(plan.data, framing=replace(framing, trust_boxes=True), seen_before=seen)
    return replace(plan, manifest=manifest, data=data)
