"""What the tasks whose labels are points have in common."""

from mmikl.annotations.records import Labels
from mmikl.core.console import note
from mmikl.core.point_scoring import score_keypoints
from mmikl.errors import counted


def has_keypoints(labels: Labels) -> bool:
    return bool(labels.keypoints)


def check_point_measure(labels: Labels, measure: str | None) -> None:
    score_keypoints(labels, labels, measure)


def noting_empty(regions: Labels) -> Labels:
    """The regions to predict in, once the user knows of the images that have none."""
    if empty := sum(not image.instances for image in regions.images):
        note(counted(empty, f"of {len(regions.images)} images [has|have] no box, and get[s|] no prediction."))
    return regions
