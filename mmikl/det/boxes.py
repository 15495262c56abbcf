"""Decides which boxes a detector can use."""

from collections.abc import Collection
from dataclasses import replace

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.console import note, note_each
from mmikl.det.subjects import subject_boxes
from mmikl.errors import InputError, listing


def _inside(image: ImageRecord, instance: Instance) -> Box | None:
    """The part of the box that lies in the image, or None if there is none."""
    if instance.box is None:
        return None
    left, top, right, bottom = instance.box.corners
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, image.frame.width), min(bottom, image.frame.height)
    if right <= left or bottom <= top:
        return None
    return (
        instance.box
        if (left, top, right, bottom) == instance.box.corners
        else Box(left, top, right - left, bottom - top)
    )


def has_boxes(labels: Labels) -> bool:
    return not labels.keypoints and any(instance.box for _, instance in labels.instances())


def usable_boxes(labels: Labels, negatives: Collection[str] = ()) -> Labels:
    """The boxes that have an area in their image, clipped to it. Every image stays.

    A class with no box is left out, unless it is among ``negatives``.
    """
    labels, lost, clipped, images = subject_boxes(labels), [], [], []
    for image in labels.images:
        kept = []
        for instance in image.instances:
            box = _inside(image, instance)
            if box is None:
                lost.append(instance.origin)
                continue
            if box != instance.box:
                clipped.append(instance.origin)
            kept.append(replace(instance, box=box))
        images.append(replace(image, instances=tuple(kept)))
    note_each(labels.source, lost, "leaving out {} box[|es] with no area in [its|their] image")
    note_each(labels.source, clipped, "clipping {} box[ that reaches outside its|es that reach outside their] image")
    labels = replace(labels, images=tuple(images))
    names = {*labels.labelled_names, *negatives}
    if not names:
        raise InputError(f"{labels.source} has no usable box.")
    empty = [image.name for image in images if not image.instances]
    note_each(labels.source, empty, "{} image[ has|s have] no box, and [is used as a|are used as] negative[|s]")
    if unused := [name for name in labels.categories if name not in names]:
        note(f"{labels.source} lists {listing(unused)} but has no such box, so they are left out.")
    return labels.in_categories([name for name in labels.categories if name in names])
