"""Opens the files that a step learns from."""

from dataclasses import dataclass, replace
from pathlib import Path

from mmikl.annotations.options import Paths, listed
from mmikl.annotations.records import Labels
from mmikl.core.images import unlabelled_images
from mmikl.core.label_files import Role, boxes_among, open_labels, open_validation
from mmikl.core.model_dir import Model
from mmikl.errors import InputError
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
class Sources:
    labels: Labels
    val: Labels | None = None
    unlabelled: Unlabelled | None = None


def training_role(paths: Paths, old: Model | None, options: StepOptions) -> Role:
    """How a step reads its label files."""
    refined = old.labels.names if old and options.refine_all else options.refine
    return Role(others=[*listed(paths), *listed(options.val), *listed(options.predictions)], negatives=refined)


def open_sources(paths: Paths, old: Model | None, options: StepOptions) -> Sources:
    role = training_role(paths, old, options)
    return with_companions(open_labels(paths, options.for_training_file, role), options, role)


def with_companions(labels: Labels, options: StepOptions, role: Role) -> Sources:
    """The labels, and the files of ``--val`` and ``--unlabelled``."""
    val = open_validation(options.val, options.val_images, options, role) if options.val else None
    unlabelled = open_unlabelled(options, Role(True, "--unlabelled", role.others))
    return Sources(labels, val, unlabelled.spaced_as(labels) if unlabelled else None)


def open_unlabelled(options: StepOptions, role: Role) -> Unlabelled | None:
    if options.unlabelled is None:
        if options.boxes or options.predictions or options.rounds > 1:
            raise InputError("--boxes, --predictions and --rounds go with --unlabelled DIR.")
        return None
    folder = Path(options.unlabelled)
    if not folder.is_dir():
        raise InputError(f"--unlabelled {folder} is not a folder. Name one that holds image files.")
    images = unlabelled_images(folder, options.spacing)
    boxes = boxes_among(Path(options.boxes), images, folder) if options.boxes else None
    reading = replace(options, images=folder, head_boxes=None)
    predictions = open_labels(options.predictions, reading, role) if options.predictions else None
    return Unlabelled(images, boxes, predictions)
