"""Makes the labels for a detector from keypoint labels, so that it finds their subjects."""

from dataclasses import replace

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.console import note, note_each
from mmikl.errors import InputError, counted

# A box reaches past the points by this share of its longer side. That leaves room for a later point at the subject's
# edge, and keeps its crop close to the one that a first keypoint model learns from.
_MARGIN = 0.05
_SMALLEST_SIDE = 16


def subject_boxes(labels: Labels) -> Labels:
    """Each instance with its own box or else one round its points, and with no points. Boxes alone stay as they are."""
    if not labels.keypoints:
        return labels
    bare = [each for _, each in labels.instances() if each.box is None and each.points]
    if bare and all(len(each.points) == 1 for each in bare):
        raise InputError(
            f"{labels.source} has one point on each subject, which does not show how large that is. "
            "Train the detector on labels with points all over the body, or with boxes."
        )
    images = labels.images
    if bare:
        note(
            f"{labels.source}: "
            f"{counted(bare, 'instance[ has|s have] no box, and take[s|] one round [its|their]')} "
            "points."
        )
        # Where only points are marked, an image without any is more often one that nobody has come to yet.
        unmarked = [image.name for image in images if not any(x.box or x.points for x in image.instances)]
        note_each(labels.source, unmarked, "leaving out {} image[|s] with nothing marked")
        images = tuple(image for image in images if any(x.box or x.points for x in image.instances))
    marked: dict[str, set[str]] = {category: set() for category in labels.categories}
    for _, each in labels.instances():
        marked[each.category] |= each.points.keys()

    def searched(image: ImageRecord) -> frozenset[str] | None:
        """Whoever looked for a subject's points looked for the subject."""
        if image.searched is None:
            return None
        return frozenset(name for name, own in marked.items() if not own or own & image.searched)

    boxed = (replace(i, instances=tuple(_boxed(i, x) for x in i.instances), searched=searched(i)) for i in images)
    return replace(labels, images=tuple(boxed), keypoints=(), skeleton=(), flip_pairs=(), own_keypoints={})


def _boxed(image: ImageRecord, instance: Instance) -> Instance:
    if instance.box or not instance.points:
        return replace(instance, points={})
    x, y, width, height = Box.around(instance.points.values())
    margin = _MARGIN * max(width, height)
    across, down = (max(side / 2 + margin, _SMALLEST_SIDE / 2) for side in (width, height))
    x, y = x + width / 2, y + height / 2
    left, top = max(x - across, 0), max(y - down, 0)
    right, bottom = min(x + across, image.frame.width), min(y + down, image.frame.height)
    return replace(instance, box=Box(left, top, right - left, bottom - top), points={})
