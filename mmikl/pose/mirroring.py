"""Whether a step may mirror its images, although none of its keypoints is one of a left/right pair."""

from dataclasses import replace

import numpy as np
import torch

from mmikl.annotations.records import Labels
from mmikl.core.model_dir import Model
from mmikl.core.splits import sample_of
from mmikl.pose.inference import predict_keypoints

_IMAGES, _FEWEST_VOTES = 24, 5
# A point is on one side of a pair if its distances to the two differ by this share of theirs to each other.
_CLEARLY_NEARER = 0.5
_ONE_SIDED = 0.7


def sides(point: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For (N, 2) places: 1 where the point is clearly nearer to ``left``, -1 to ``right``, and else 0."""
    to_left, to_right, apart = (
        np.linalg.norm(a - b, axis=1) for a, b in ((point, left), (point, right), (left, right))
    )
    return np.sign(to_right - to_left) * (np.abs(to_right - to_left) > _CLEARLY_NEARER * apart)


def one_sided(old: Model, labels: Labels, names: list[str], sure: float, device: torch.device) -> dict[str, str]:
    """Those of ``names`` that keep to one side of the old pair that is nearest to them, with that side's keypoint.

    Only the old model's points that score above ``sure`` count.
    """
    labelled = replace(
        labels, images=tuple(image for image in labels.images if not labels.marked_in(image).isdisjoint(names))
    )
    sample = sample_of(labelled, _IMAGES)
    predicted = [each.points for _, each in predict_keypoints(old, sample, device).instances()]
    instances, found = list(zip((each.points for _, each in sample.instances()), predicted, strict=True)), {}
    for name in names:
        views = {}
        for pair in old.labels.flip_pairs:
            rows = [
                (true[name][:2], *(points[side][:2] for side in pair))
                for true, points in instances
                if name in true and all((points[side].score or 0) > sure for side in pair)
            ]
            if len(rows) >= _FEWEST_VOTES:
                views[pair] = np.array(rows)
        if views:
            pair = min(
                views, key=lambda key: np.linalg.norm(views[key][:, 1:] - views[key][:, :1], axis=2).min(1).mean()
            )
            if abs(leaning := sides(*views[pair].swapaxes(0, 1)).mean()) >= _ONE_SIDED:
                found[name] = pair[int(leaning < 0)]
    return found
