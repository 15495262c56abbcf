"""Decides which part of an image an agent walks in."""

from dataclasses import replace

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.cgcrl.agent import PRESENT
from mmikl.cgcrl.pictures import View
from mmikl.core.console import note, note_each
from mmikl.core.point_labels import with_keypoints
from mmikl.errors import InputError, counted

_MARGIN, _LEAST_MARGIN = 0.25, 8


def usable_instances(labels: Labels) -> Labels:
    """The instances that have landmarks, each with a box. Landmarks outside it are reported."""
    labels = with_views(with_keypoints(_without_absent(labels)))
    strays = [
        f"{name} of {instance.origin}"
        for image, instance in labels.instances()
        for name, point in instance.points.items()
        if not View.of(image, instance.box, 1).shows(point)
    ]
    note_each(labels.source, strays, "an agent cannot reach {} point[ outside its box|s outside their boxes]")
    return labels


def _without_absent(labels: Labels) -> Labels:
    """A prediction has a place for every landmark, and only its score says that one is not there."""
    kept = [
        {name: point for name, point in each.points.items() if point.score is None or point.score >= PRESENT}
        for _, each in labels.instances()
    ]
    if absent := sum(len(each.points) for _, each in labels.instances()) - sum(map(len, kept)):
        note(
            f"{labels.source}: leaving out {counted(absent, 'model-labelled point[ that scores|s that score]')} under "
            f"{PRESENT}."
        )
    return labels.with_points(kept)


def with_views(labels: Labels) -> Labels:
    """An instance that is alone in its image takes all of it if it has no box, or if most only hug their points."""
    hugging = 2 * sum(each.hugs_points for _, each in labels.instances()) > sum(1 for _ in labels.instances())

    def boxed(image: ImageRecord, instance: Instance) -> Instance:
        if len(image.instances) == 1 and (instance.box is None or (hugging and instance.hugs_points)):
            return replace(instance, box=image.frame)
        if instance.box and hugging and instance.hugs_points:
            (x, y, width, height), margin = instance.box, max(_MARGIN * max(instance.box[2:]), _LEAST_MARGIN)
            instance = replace(instance, box=Box(x - margin, y - margin, width + 2 * margin, height + 2 * margin))
        view = View.of(image, instance.box, 1)
        if instance.box is None or view.right <= view.left or view.bottom <= view.top:
            raise InputError(f"{labels.source}, {instance.origin} needs a box that covers its part of {image.name}.")
        return instance

    return labels.with_instances(boxed(*pair) for pair in labels.instances())
