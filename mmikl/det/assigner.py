"""Keeps regions that may hold an object out of the background."""

from typing import Any

from mmengine.structures import InstanceData
from torch import Tensor


def inside_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """(N, 2) points and (M, 4) boxes to (N, M)."""
    return ((points[:, None] >= boxes[:, :2]) & (points[:, None] <= boxes[:, 2:])).all(2)


def spared_classes(points: Tensor, sample: Any, classes: int) -> Tensor:
    """(N, classes): whether each point lies in an ignored box of the class, and in no labelled box of it."""

    def within(instances: InstanceData) -> Tensor:
        inside = inside_boxes(points, instances.bboxes).float()
        return inside.new_zeros(len(points), classes).index_add(1, instances.labels, inside) > 0

    if not len(sample.get("ignored_instances", ())):
        return points.new_zeros(len(points), classes).bool()
    return within(sample.ignored_instances) & ~within(sample.gt_instances)


class UnknownAwareAssigner:
    """Wraps a host's assigner. A candidate that ``judge`` would not call background for an ignored box is unsampled.

    Ignored boxes are latent objects, crowds and difficult objects. They take no positive from a labelled box,
    unless the host's own ``ignore_iof_thr`` does.
    """

    def __init__(self, assigner: Any, judge: Any = None) -> None:
        self.assigner, self.judge = assigner, judge or assigner

    def assign(self, candidates: InstanceData, labelled: InstanceData, ignored: InstanceData | None = None) -> Any:
        result = self.assigner.assign(candidates, labelled, ignored)
        if ignored is not None and len(ignored):
            result.gt_inds = result.gt_inds.masked_fill(self._unknown(candidates, ignored) & (result.gt_inds == 0), -1)
        return result

    def _unknown(self, candidates: InstanceData, ignored: InstanceData) -> Tensor:
        return self.judge.assign(candidates, ignored).gt_inds != 0


class PointsAwareAssigner(UnknownAwareAssigner):
    """For a head whose candidates are points. Any point inside a box may be the one that finds it."""

    def _unknown(self, candidates: InstanceData, ignored: InstanceData) -> Tensor:
        return inside_boxes(candidates.priors[:, :2], ignored.bboxes).any(1)
