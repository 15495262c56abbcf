"""What the scores of masks need beyond those of boxes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from pycocotools import mask as rles

from mmikl.annotations.records import Instance, Labels
from mmikl.det.matching import box_areas, overlaps

#: Before the name of a measure of boxes, it gives the same measure of masks.
MASK = "mask "


def has_masks(labels: Labels) -> bool:
    return any(each.mask for _, each in labels.instances())


def mask_areas(found: Sequence[Instance], true: Sequence[Instance]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels that each predicted mask shares with each true one, and those that each covers.

    With a true object that has only a box, a mask shares as much as gives the IoU of the two boxes.
    """
    size = next(each.mask.size for each in found if each.mask and each.mask.size)
    one, other = ([each.mask.rle(size) for each in side if each.mask] for side in (found, true))
    own, others = np.array([rles.area(each) for each in one], float), box_areas(found, true)[2]
    by_box = overlaps(found, true)
    shared = (own[:, None] + others) * by_box / (1 + by_box)
    if outlined := list(compress(range(len(true)), (each.mask for each in true))):
        # With a crowd, pycocotools gives the share of the first mask that lies in it.
        shared[:, outlined] = np.rint(rles.iou(one, other, [True] * len(other)) * own[:, None])
        others[outlined] = [rles.area(each) for each in other]
    return shared, own, others


def without_bare_boxes(truth: Labels) -> Labels:
    """The labels as a score of masks takes them. An object that has only a box is ignored, as a crowd is."""
    return truth.with_instances(each if each.mask else replace(each, crowd=True) for _, each in truth.instances())
