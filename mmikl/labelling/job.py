"""What a step with unlabelled images is to label, and what comes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmikl.annotations.records import Labels
from mmikl.core.config_text import with_overrides
from mmikl.core.console import note
from mmikl.core.images import unlabelled_images
from mmikl.core.label_files import boxes_among, open_labels
from mmikl.core.scores import Scores
from mmikl.errors import InputError, listing
from mmikl.registry import LABELLERS, built
from mmikl.tasks.options import StepOptions


@dataclass(frozen=True)
class Unlabelled:
    """The images of ``--unlabelled``, with the user's boxes and predictions for them if there are any."""

    images: Labels
    boxes: Labels | None = None
    predictions: Labels | None = None

    def spaced_as(self, labels: Labels) -> "Unlabelled":
        """With the pixel spacing of those images that the label file lists and does not mark."""
        stated = {image.path.resolve(): image.spacing for image in labels.images}
        images = (replace(i, spacing=stated.get(i.path.resolve()) or i.spacing) for i in self.images.images)
        return replace(self, images=replace(self.images, images=tuple(images)))


@dataclass(frozen=True)
class Labelling:
    """The part of a step that comes before training.

    Attributes:
        labellers: Their configs, in the order in which they refine each other.
        labelled: The user's labels.
        unlabelled: The instances to label. There are none in a first step, where a labeller only learns.
        predictions: Another tool's.
        rounds: How often the step trains. From the second time on, the last student labels.
    """

    labellers: Sequence[Mapping[str, Any]]
    labelled: Labels
    unlabelled: Labels
    predictions: Labels | None
    rounds: int
    seed: int

    @property
    def name(self) -> str:
        return "+".join(str(config["type"]) for config in self.labellers)


@dataclass(frozen=True)
class Labelled:
    """The unlabelled instances with scored points, the labellers' leave-one-out error, and what they have learned."""

    labels: Labels
    estimate: Scores | None = None
    state: dict[str, Any] = field(default_factory=dict)


def open_unlabelled(options: StepOptions) -> Unlabelled | None:
    if options.unlabelled is None:
        if options.boxes or options.predictions or options.rounds > 1:
            raise InputError("--boxes, --predictions and --rounds go with --unlabelled DIR.")
        return None
    if options.boxes and options.detector:
        raise InputError("--boxes and --detector both give the unlabelled instances. Leave one of them out.")
    folder = Path(options.unlabelled)
    if not folder.is_dir():
        raise InputError(f"--unlabelled {folder} is not a folder. Name one that holds image files.")
    images = unlabelled_images(folder, options.spacing)
    boxes = boxes_among(Path(options.boxes), images, folder) if options.boxes else None
    reading = replace(options, images=folder, head_boxes=None)
    predictions = open_labels(options.predictions, reading, True, "--unlabelled") if options.predictions else None
    return Unlabelled(images, boxes, predictions)


def labeller_configs(chain: str, options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For names joined by ``+``. Each labeller is built once, so that a wrong option is refused now."""
    LABELLERS.import_from_location()
    known = {name.lower(): name for name in LABELLERS.module_dict}
    names = [name.strip().lower() for name in chain.split("+")]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"Unknown labeller {listing(unknown)}. There are {', '.join(known)}; join several with +.")
    extra = {key.lower(): value for key, value in with_overrides({}, options).items()}
    if unknown := [key for key in extra if key not in known or not isinstance(extra[key], dict)]:
        raise InputError(f"--labeller-options take the form dino.layers=[6], and {listing(unknown)} is no labeller.")
    if unused := [key for key in extra if key not in names]:
        note(f"The options for {listing(unused)} have no effect: the labeller is {chain}.")
    configs = [dict(type=known[name]) | extra.get(name, {}) for name in dict.fromkeys(names)]
    for config in configs:
        built(LABELLERS, config)
    return configs


def without_images_of(images: Labels, *others: Labels | None) -> Labels:
    """Leaves out the files that ``others`` have too, under whatever link."""
    taken = {image.path.resolve() for other in others if other for image in other.images}
    return replace(images, images=tuple(image for image in images.images if image.path.resolve() not in taken))


def joined(labelled: Labels, more: Labels) -> Labels:
    """One set to train on, in which the further instances are of the labelled ones' category."""
    category = next(labelled.instances())[1].category
    more = more.with_instances(replace(each, category=category) for _, each in more.instances())
    return replace(labelled, images=(*labelled.images, *more.images))
