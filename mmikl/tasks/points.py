"""What the tasks whose labels are points have in common."""

from mmikl.annotations.records import Labels
from mmikl.core.console import note
from mmikl.core.point_scoring import keypoint_agreement, score_keypoints
from mmikl.core.scores import Scores
from mmikl.tasks.task import Task


class PointTask(Task):
    def fits_labels(self, labels: Labels) -> bool:
        return bool(labels.keypoints)

    def check_measure(self, labels: Labels, measure: str | None) -> None:
        score_keypoints(labels, labels, measure)

    def score(self, truth: Labels, predicted: Labels, measure: str | None) -> Scores:
        return score_keypoints(truth, predicted, measure)

    def agreement(self, before: Labels, after: Labels) -> Scores:
        return keypoint_agreement(before, after)


def noting_empty(regions: Labels) -> Labels:
    """The regions to predict in, once the user knows of the images that have none."""
    if empty := sum(not image.instances for image in regions.images):
        note(f"{empty} of {len(regions.images)} images have no box, and get no prediction.")
    return regions
