"""Decides what a step does with the images of ``--unlabelled``: have them labelled, or rehearse the old labels."""

from collections.abc import Set
from dataclasses import replace

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.errors import InputError
from mmikl.labelling.job import Labelling
from mmikl.step.sources import Sources, Unlabelled
from mmikl.tasks.data import Framing
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import Task


def plan_labelling(
    task: Task, old: Model | None, space: LabelSpace, sources: Sources, options: StepOptions, framing: Framing
) -> Labelling | None:
    """A later step labels the images that have no labels. A first one only trains the labellers that need it."""
    labels, unlabelled, labellers = sources.labels, sources.unlabelled, task.data.labellers
    if old is None and unlabelled:
        raise InputError("--unlabelled is for `add`. Without an old model, such images cannot be used.")
    if old and unlabelled is None:
        if options.labeller or options.labeller_options:
            note("There are no unlabelled images, so no labeller runs. Name their folder with --unlabelled.")
        return None
    if labellers is None:
        if options.boxes or options.predictions or options.labeller or options.labeller_options or options.rounds > 1:
            raise InputError(
                f"No labeller can mark a model's {task.nouns}. "
                "--boxes, --predictions, --rounds and --labeller are for keypoints; leave them out."
            )
        return None
    if old is None or unlabelled is None:
        learning = labellers.chosen(options, True) if options.labeller else []
        return Labelling(learning, labels, replace(labels, images=()), None, 1, options.seed) if learning else None
    chosen, images = labellers.chosen(options, False), _further_images(unlabelled, sources)
    if not space.new:
        raise InputError(f"--unlabelled images get new {task.nouns}, and {labels.source} has none. Leave it out.")
    if not images.images:
        note(f"Every image in {images.source} has labels, so no labeller runs.")
        return None
    regions = task.data.regions(old, images, unlabelled.boxes, framing).without_empty_images()
    if not regions.images:
        raise InputError(f"No unlabelled image in {images.source} has a box. Pass other --boxes or another --detector.")
    regions = regions.with_instances(Instance("", each.box) for _, each in regions.instances())
    return Labelling(chosen, labels, regions, unlabelled.predictions, options.rounds, options.seed)


def unsearched_photos(task: Task, sources: Sources) -> tuple[ImageRecord, ...]:
    """The unlabelled images of a task that has no labeller. On them only the old model can speak."""
    if sources.unlabelled is None or task.data.labellers:
        return ()
    images = _further_images(sources.unlabelled, sources)
    if not images.images:
        note(f"Every image in {images.source} is in the label files, so --unlabelled adds nothing.")
    return tuple(replace(image, searched=frozenset()) for image in images.images)


def _further_images(unlabelled: Unlabelled, sources: Sources) -> Labels:
    """Without the images that the labels have too, under whatever link or as a copy."""

    def keys(image: ImageRecord) -> Set[object]:
        return {image.path.resolve(), image.pixel_key} - {None}

    labelled = (image for each in (sources.labels, sources.val) if each for image in each.images)
    images, taken = unlabelled.images, {key for image in labelled for key in keys(image)}
    return replace(images, images=tuple(image for image in images.images if taken.isdisjoint(keys(image))))
