"""The old model's boxes as labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mmdet.structures.bbox import bbox_project
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_iou, nms

from mmikl.det.passes import DenseTeacherPass, TeacherPass
from mmikl.det.searched import searched_for
from mmikl.errors import InputError
from mmikl.methods import Batch, Method, Outputs
from mmikl.registry import METHODS

OldPass = TeacherPass | DenseTeacherPass
_NMS_OVERLAP = 0.5


def apart_from(found: InstanceData, boxes: Tensor, overlap: float) -> InstanceData:
    """The detections whose IoU with each of ``boxes`` is at most ``overlap``."""
    return found[(box_iou(found.bboxes.float(), boxes) <= overlap).all(1)]


def placing(sample: Any) -> np.ndarray:
    """The matrix that takes the file's pixels to the batch's."""
    if "homography_matrix" not in sample:
        raise InputError("This method needs 'homography_matrix' among the meta_keys of the pipeline's PackDetInputs.")
    return sample.homography_matrix


def in_file(found: InstanceData, sample: Any) -> InstanceData:
    """Detections in pixels of the image file, where they hold for every epoch."""
    boxes = bbox_project(found.bboxes.float().cpu(), np.linalg.inv(placing(sample)))
    return InstanceData(bboxes=boxes, scores=found.scores.float().cpu(), labels=found.labels.cpu())


def in_batch(found: Any, sample: Any) -> InstanceData:
    """Those of :func:`in_file` that the sample shows, in its pixels."""
    boxes = bbox_project(found.bboxes, placing(sample), sample.img_shape)
    return InstanceData(bboxes=boxes, scores=found.scores, labels=found.labels)[(boxes[:, 2:] > boxes[:, :2]).all(1)]


def _as_labels(found: InstanceData) -> InstanceData:
    return InstanceData(bboxes=found.bboxes.float(), labels=found.labels)


@METHODS.register_module()
class Pseudo(Method[object, OldPass]):
    """The old model's detections above a fixed score become labels, unless they lie on a box that is already there.

    An image gets none of a class that it was searched for, so there the old model's false alarms are background.
    """

    task = "det"
    #: The IoU with a labelled box above which a detection is of that object.
    same_object = 0.7

    def __init__(self, threshold: float = 0.5) -> None:
        #: A score above ``high`` makes a label, and one between the two a latent object.
        self.low = self.high = float(threshold)
        self.latent_in_rpn = "ignore"

    def detections(self, batch: Batch, teacher: Callable[[], Outputs[OldPass]]) -> list[InstanceData]:
        """What the old model finds in each image, in the batch's pixels."""
        return teacher().head.detections

    def targets(self, batch: Batch, teacher: Callable[[], Outputs[OldPass]]) -> Batch:
        samples = []
        for sample, found in zip(batch.samples, self.detections(batch, teacher), strict=True):
            found = found[~searched_for(sample, found.labels)]
            found = found[nms(found.bboxes.float(), found.scores.float(), _NMS_OVERLAP)]
            found = apart_from(found, sample.gt_instances.bboxes, self.same_object)
            sure = _as_labels(found[found.scores > self.high])
            latent = _as_labels(found[(found.scores > self.low) & (found.scores <= self.high)])
            samples.append(sample.new())
            samples[-1].gt_instances = InstanceData.cat([sample.gt_instances, sure])
            samples[-1].ignored_instances = InstanceData.cat([sample.get("ignored_instances", latent[:0]), latent])
            if self.latent_in_rpn == "positive":
                samples[-1].rpn_instances = latent
        return Batch(batch.inputs, samples)
