"""Which instances of a label file have keypoints to learn from."""

from mmikl.annotations.records import Labels
from mmikl.core.console import note_each
from mmikl.errors import InputError


def with_keypoints(labels: Labels) -> Labels:
    """Those that have any and are no crowds. The others are reported."""
    if not labels.keypoints or not labels.labelled_names:
        raise InputError(f"{labels.source} has no labelled keypoints.")
    bare = [each.origin for _, each in labels.instances() if not each.points]
    crowds = [each.origin for _, each in labels.instances() if each.points and each.crowd]
    empty = [image.name for image in labels.images if not image.instances]
    note_each(labels.source, bare, "leaving out {} instance[|s] that [has|have] no labelled keypoint")
    note_each(labels.source, crowds, "leaving out {} instance[|s] that [is marked as a crowd|are marked as crowds]")
    note_each(labels.source, empty, "{} image[ has|s have] no instance, and so no labels to use")
    labels = labels.keeping(lambda each: each.points and not each.crowd).without_empty_images()
    if not labels.images:
        raise InputError(f"{labels.source} has keypoints only on instances that are marked as crowds.")
    return labels
