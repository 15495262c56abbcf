"""Which instances of a label file have keypoints to learn from."""

from dataclasses import replace

from mmikl.annotations.records import Labels
from mmikl.core.console import note
from mmikl.errors import InputError, counted, listing


def with_keypoints(labels: Labels) -> Labels:
    """Those that have any and are no crowds. The others are reported."""
    if not labels.keypoints or not labels.labelled_names:
        raise InputError(f"{labels.source} has no labelled keypoints.")
    for reason, left_out in {
        "[has|have] no labelled keypoint": [i.origin for _, i in labels.instances() if not i.points],
        "[is marked as a crowd|are marked as crowds]": [
            i.origin for _, i in labels.instances() if i.points and i.crowd
        ],
    }.items():
        if left_out:
            note(
                f"{labels.source}: leaving out {counted(left_out, 'instance[|s] that ' + reason)}: "
                f"{listing(left_out, 3)}."
            )
    if empty := [image.name for image in labels.images if not image.instances]:
        note(
            f"{labels.source}: {counted(empty, 'image[ has|s have]')} no instance, and so no labels to use: "
            f"{listing(empty, 3)}."
        )
    images = [replace(i, instances=tuple(x for x in i.instances if x.points and not x.crowd)) for i in labels.images]
    labels = replace(labels, images=tuple(image for image in images if image.instances))
    if not labels.images:
        raise InputError(f"{labels.source} has keypoints only on instances that are marked as crowds.")
    return labels
