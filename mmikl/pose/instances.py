"""Decides which instances a keypoint model can use, and gives each a box."""

from dataclasses import replace
from typing import Any

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.console import note, note_each
from mmikl.core.model_dir import Model
from mmikl.core.point_labels import with_keypoints
from mmikl.errors import InputError
from mmikl.pose.framing import MAKING_A_DETECTOR, detected, framed
from mmikl.tasks.data import Framing
from mmikl.tasks.points import noting_empty

_WHOLE_IMAGE_SHARE = 0.9


def usable_instances(labels: Labels, model: Model | None, framing: Framing) -> Labels:
    """The instances that have keypoints, each with a sound box."""
    labels = with_boxes(framed(with_keypoints(labels), model, framing))
    _report_strays(labels)
    return labels


def regions(model: Model, images: Labels, boxes: Labels | None, framing: Framing) -> Labels:
    """The instances of unlabelled images: the detector's, the given boxes, or else each whole image."""
    if framing.detector:
        regions = detected(images, model, framing)
    elif boxes:
        found = {image.path: tuple(i for i in image.instances if not i.crowd) for image in with_boxes(boxes).images}
        regions = replace(images, images=tuple(replace(i, instances=found.get(i.path, ())) for i in images.images))
    else:
        if not model.manifest.traits["whole_images"]:
            note(
                "The model was trained on crops, and each whole image is taken as one. Pass --detector or --boxes. "
                f"{MAKING_A_DETECTOR}"
            )
        regions = replace(images, images=tuple(replace(i, instances=(Instance("", i.frame),)) for i in images.images))
    return noting_empty(regions)


def traits(labels: Labels) -> dict[str, Any]:
    """``category`` is the name of what is posed, and ``whole_images`` is as opposed to crops."""
    first, *others = {instance.category for _, instance in labels.instances()}
    return dict(category="object" if others else first, whole_images=fills_images(labels))


def with_boxes(labels: Labels) -> Labels:
    """The labels with a sound box on every instance."""

    def boxed(image: ImageRecord, instance: Instance) -> Instance:
        where = f"{labels.source}, {instance.origin}"
        if instance.box is None:
            if len(image.instances) > 1:
                raise InputError(f"{where} has no box, and {image.name} has other instances. Give each a 'bbox'.")
            return replace(instance, box=image.frame)
        if not instance.box.shared_area(image.frame):
            raise InputError(f"{where}: the box {list(instance.box)} covers no part of {image.name}. Correct it.")
        return instance

    return labels.with_instances(boxed(*pair) for pair in labels.instances())


def _report_strays(labels: Labels) -> None:
    """A point that lies outside the crop has no target, so training would pass over it without a word."""
    strays = []
    for _, instance in labels.instances():
        assert instance.box is not None
        left, top, right, bottom = instance.box.corners
        margin = max(instance.box.width, instance.box.height) / 8
        for name, point in instance.points.items():
            if not (left - margin <= point.x <= right + margin and top - margin <= point.y <= bottom + margin):
                strays.append(f"{name} of {instance.origin}")
    outside = "{} point[ lies well outside its box|s lie well outside their boxes]"
    note_each(labels.source, strays, f"{outside}, where the model cannot learn or find [it|them]")


def fills_images(labels: Labels) -> bool:
    """Whether each instance is about its whole image, as in X-rays, and not a crop from it."""
    return all(
        i.box is None or i.box.shared_area(image.frame) >= _WHOLE_IMAGE_SHARE * image.frame.width * image.frame.height
        for image, i in labels.instances()
    )


def crop_padding(labels: Labels) -> float:
    """How much larger than its box a crop is."""
    return 1.0 if fills_images(labels) else 1.25
