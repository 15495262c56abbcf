"""Decides what a step does with the images of ``--unlabelled``: have them labelled, or rehearse the old labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.core.splits import sample_of
from mmikl.errors import InputError
from mmikl.labelling.job import Labelling, Unlabelled, without_images_of
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import Framing, Model, Task

# More would only lengthen each epoch, and thin out the new labels in it.
_MOST_REHEARSED_PER_LABELLED = 3
_MOST_IN_MEMORY = 400


def plan_labelling(
    task: Task,
    old: Model | None,
    space: LabelSpace,
    labels: Labels,
    val: Labels | None,
    unlabelled: Unlabelled | None,
    options: StepOptions,
    framing: Framing,
) -> Labelling | None:
    """A later step labels the images that have no labels. A first one only trains the labellers that need it."""
    if old is None:
        if unlabelled:
            raise InputError("--unlabelled is for `add`: it is an old model that makes such images useful.")
        learning = task.labellers(options, first=True) if options.labeller else []
        return Labelling(learning, labels, replace(labels, images=()), None, 1, options.seed) if learning else None
    if unlabelled is None:
        if options.labeller or options.labeller_options:
            note("There are no unlabelled images, so no labeller runs. Name their folder with --unlabelled.")
        return None
    if task.rehearses:
        return None
    labellers, images = task.labellers(options, first=False), without_images_of(unlabelled.images, labels, val)
    if not space.new:
        raise InputError(f"--unlabelled images get new {task.nouns}, and {labels.source} has none. Leave it out.")
    if not images.images:
        note(f"Every image in {images.source} has labels, so no labeller runs.")
        return None
    regions = task.regions(old, images, unlabelled.boxes, framing)
    regions = replace(regions, images=tuple(image for image in regions.images if image.instances))
    if not regions.images:
        raise InputError(f"No unlabelled image in {images.source} has a box. Pass other --boxes or another --detector.")
    regions = regions.with_instances(Instance("", each.box) for _, each in regions.instances())
    return Labelling(labellers, labels, regions, unlabelled.predictions, options.rounds, options.seed)


def rehearsed_images(
    task: Task, labels: Labels, val: Labels | None, unlabelled: Unlabelled | None, options: StepOptions
) -> tuple[ImageRecord, ...]:
    """The further images on which the student follows the old model, and learns nothing about the new labels."""
    if unlabelled is None or not task.rehearses:
        return ()
    if options.boxes or options.predictions or options.labeller or options.labeller_options or options.rounds > 1:
        raise InputError(
            f"--unlabelled images only keep a model's old {task.nouns}. "
            "--boxes, --predictions, --rounds and --labeller are for keypoints; leave them out."
        )
    images = without_images_of(unlabelled.images, labels, val)
    if not images.images:
        note(f"Every image in {images.source} is in the label files, so --unlabelled adds nothing.")
        return ()
    return images.images


def rehearsal_shares(
    task: Task, images: tuple[ImageRecord, ...], parts: Sequence[Mapping[str, Any]], labelled: int
) -> tuple[tuple[ImageRecord, ...], tuple[ImageRecord, ...]]:
    """Of the rehearsed images, those that join each epoch's ``labelled`` ones, and those that methods draw from."""
    if not images:
        return (), ()
    joins, every = task.trains_on_unlabelled(parts), Labels("", images)
    photos = sample_of(every, _MOST_IN_MEMORY).images
    taken = sample_of(every, _MOST_REHEARSED_PER_LABELLED * labelled).images if joins else photos
    if len(taken) < len(images):
        note(f"Taking {len(taken)} of the {len(images)} unlabelled images, evenly spread.")
    return taken if joins else (), photos
