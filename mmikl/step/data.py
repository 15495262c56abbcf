"""Which labels a step learns, and which of its images it trains and scores on."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from mmikl.annotations.records import Labels
from mmikl.core.console import note
from mmikl.core.kinship import report_shared
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.core.splits import hold_out
from mmikl.core.trained_images import TrainedImages
from mmikl.errors import InputError, listing
from mmikl.labelling.job import joined
from mmikl.openmmlab.devices import choose_device
from mmikl.step.origin import Origin
from mmikl.step.sources import Sources
from mmikl.step.unlabelled import plan_labelling, unsearched_photos
from mmikl.tasks.data import Framing, StepData
from mmikl.tasks.model_loading import open_framing
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import task_of

# Where labels are so scarce that a labeller is called in, a score on one or two images is not worth their loss.
_FEWEST_HELD_OUT = 3


def step_data(sources: Sources, origin: Origin, options: StepOptions) -> StepData:
    task, old, unlabelled = origin.task, origin.old, sources.unlabelled
    framing = open_framing(options, choose_device(options.device), options.boxes)
    framing = replace(framing, boxes=unlabelled.boxes if unlabelled else None)
    refined = refined_names(old, sources.labels, options)
    usable = _usable(sources.labels, origin, refined, framing)
    space = grown_space(old, usable, options)
    labels = usable.only([*refined, *space.new])
    if not labels.names:
        raise InputError(f"{labels.source} has nothing to teach: no new label, and no old one that is refined.")
    labelling = plan_labelling(task, old, space, replace(sources, labels=labels), options, framing)
    more, photos = labelling.unlabelled.images if labelling else (), unsearched_photos(task, sources)

    traits = dict(old.manifest.traits) if old else task.data.traits(labels)
    if conversions := {image.conversion for image in (*labels.images, *more, *photos) if image.conversion}:
        traits["conversions"] = sorted(conversions.union(traits.get("conversions", ())))

    seen = old.trained_on if old else TrainedImages.of()
    if sources.val is None:
        scarce = bool(more) or any(image.model_labelled for image in labels.images)
        train, val = hold_out(labels, options.hold_out, options.seed, _FEWEST_HELD_OUT if scarce else 1, refined, seen)
    else:
        train, val = labels, _usable(sources.val, origin, refined, framing)
        if not set(val.labelled_names) & set(space.names):
            raise InputError(f"{val.source} labels none of the model's {task.nouns}, so it cannot score it.")
        report_shared(train, val)
        if not set(val.labelled_names).isdisjoint(space.old):
            seen.report(val, "the old model")
    if val is not None:
        task.evaluation.check_measure(val, options.measure)
    held_out = val.images if val and not sources.val else ()
    if labelling:
        labelling, train = replace(labelling, labelled=train), joined(train, labelling.unlabelled)
    return StepData(space, traits, train, val, held_out, photos, labelling, framing, seen)


def refined_names(old: Model | None, labels: Labels, options: StepOptions) -> list[str]:
    """The old labels that the step trains further. A detector also learns from images that show none of a class."""
    known = old.labels.names if old else ()
    negatives = old is not None and task_of(old).data.usable_with_negatives is not None
    taught = labels.categories if negatives else labels.labelled_names
    if wrong := [name for name in options.refine if name not in known or name not in taught]:
        raise InputError(
            f"--refine names {listing(wrong)}. It takes labels of the model that {labels.source} marks too."
        )
    if options.refine_all and old is None:
        raise InputError("--refine-all is for `add`. A first model has no old labels.")
    return [name for name in known if name in taught] if options.refine_all else list(dict.fromkeys(options.refine))


def _usable(labels: Labels, origin: Origin, refined: Sequence[str], framing: Framing) -> Labels:
    data, marked = origin.task.data, {each.category for _, each in labels.instances()}
    negatives = [name for name in refined if name in labels.categories and name not in marked]
    if not (negatives and data.usable_with_negatives):
        return data.usable(labels, origin.old, framing)
    note(f"{labels.source} has no box of {listing(negatives)}, so its images count as showing none.")
    labels = data.usable_with_negatives(labels, negatives)
    every = frozenset(labels.names)  # said of each image, since a data set would else go by the boxes that there are
    images = (replace(image, searched=every) if image.searched is None else image for image in labels.images)
    return replace(labels, images=tuple(images))


def grown_space(old: Model | None, labels: Labels, options: StepOptions) -> LabelSpace:
    """The old labels, and after them those that the files mark. They may mark an old one only to refine it."""
    space, marked = old.labels if old else LabelSpace(), labels.labelled_names
    refined = space.names if options.refine_all else options.refine
    if known := [name for name in marked if name in space.names and name not in refined]:
        raise InputError(
            f"{labels.source}: the model already has {listing(known)}. Pass --refine NAME or --refine-all to train it "
            "further, --ignore NAME to leave those labels out, or --rename OLD=NEW if it is something else."
        )
    if idle := [name for name in labels.keypoints if name not in marked and name in space.names]:
        note(f"{labels.source} lists the old {listing(idle)} but has no such point, so they are left out.")
    if unmarked := [name for name in labels.keypoints if name not in marked and name not in space.names]:
        raise InputError(
            f"{labels.source} lists {listing(unmarked)}, but no image has it labelled. Label it, or pass --ignore NAME."
        )
    for name, own in space.look_alikes(marked).items():
        note(
            f"{name!r} is taken for a new label, though the model has {own!r}. "
            f"If they are the same, pass --rename {shlex.quote(f'{name}={own}')} --refine {shlex.quote(own)}."
        )
    new, pairs = [name for name in marked if name not in space.names], [(a, b) for a, b in options.flip_pairs]
    paired = {name for pair in (*pairs, *space.flip_pairs) for name in pair}
    pairs += [pair for pair in labels.flip_pairs if paired.isdisjoint(pair) and set(pair) <= {*space.names, *new}]
    return space.grow(new, pairs, labels.skeleton)
