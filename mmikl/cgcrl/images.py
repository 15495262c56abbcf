"""Which images an agent can work on, and at what scale."""

from dataclasses import replace
from statistics import median
from typing import Any

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.cgcrl.instances import usable_instances, with_views
from mmikl.core.console import note
from mmikl.core.model_dir import Model
from mmikl.errors import InputError, counted
from mmikl.tasks.data import Framing
from mmikl.tasks.points import noting_empty

_SMALLEST, _LARGEST = 0.25, 1.5


def usable(labels: Labels, model: Model | None, framing: Framing) -> Labels:
    _refuse_detector(framing)
    labels = usable_instances(labels)
    return _of_familiar_size(labels, model) if model else labels


def traits(labels: Labels) -> dict[str, Any]:
    """``category``, and the first images' median longer ``side`` in pixels and their ``spacing``."""
    spacings = [image.spacing for image in labels.images if image.spacing]
    spacing = median(spacings) if spacings else None
    side = median(_side(image, spacing) for image in labels.images)
    return dict(category=next(labels.instances())[1].category, side=side, spacing=spacing)


def regions(model: Model, images: Labels, boxes: Labels | None, framing: Framing) -> Labels:
    _refuse_detector(framing)
    listed = {image.path: image for image in with_views(boxes).images} if boxes else {}

    def framed(image: ImageRecord) -> ImageRecord:
        own = listed.get(image.path, image) if boxes else replace(image, instances=(Instance("", image.frame),))
        return replace(
            image, spacing=image.spacing or own.spacing, instances=tuple(i for i in own.instances if not i.crowd)
        )

    regions = replace(images, images=tuple(map(framed, images.images)))
    return _of_familiar_size(noting_empty(regions), model)


def _refuse_detector(framing: Framing) -> None:
    if framing.detector:
        raise InputError("A landmark agent works at one scale and takes no --detector. Give it images, or boxes.")


def _side(image: ImageRecord, spacing: float | None) -> float:
    """The longer side in pixels of that spacing: the image's, or where it shows several subjects, their boxes'."""
    boxes = [each.box for each in image.instances if each.box] if len(image.instances) > 1 else [image.frame]
    return median(max(box[2:]) for box in boxes) * (image.spacing / spacing if image.spacing and spacing else 1)


def _of_familiar_size(labels: Labels, model: Model) -> Labels:
    """An image may be a part of the anatomy, so its size cannot set its scale. A very different one is suspect."""
    side, spacing = model.manifest.traits["side"], model.manifest.traits["spacing"]
    if odd := sum(not _SMALLEST < _side(image, spacing) / side < _LARGEST for image in labels.images):
        note(
            f"{counted(odd, 'image[ is|s are]')} far from the {side:.0f} pixels that the agent first learned on. "
            "It does not adapt to another resolution: scale the images to match, or pass --spacing."
        )
    return labels
