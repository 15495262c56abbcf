"""YOLOX, whose score for a class is the product of that class's output and an objectness that all classes share."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.detectors import YOLOX
from mmdet.utils import reduce_mean
from torch import Tensor

from mmikl.det.assigner import inside_boxes
from mmikl.det.detectors.one_stage import OneStageStudent
from mmikl.det.distances import absence_loss, by_place
from mmikl.methods import Batch, Outputs
from mmikl.networks.measures import flattened
from mmikl.registry import MODELS


@MODELS.register_module()
class IncrementalYOLOX(OneStageStudent, YOLOX):
    """Its class outputs only tell objects apart, so it is the objectness that must spare what is unknown."""

    heads = ("YOLOXHead",)
    class_layer = "multi_level_conv_cls"
    anchors = 1
    shared_factor = True

    def wrap_assigners(self) -> None:
        """The head pays no heed to a candidate that its assigner leaves out. :meth:`task_losses` does."""

    def take_over(self, teacher: Any) -> None:
        """A new class starts as the mean of the old ones."""
        super().take_over(teacher)
        for key in self.row_names(()):
            rows, old = self.get_parameter(key).data, len(self.step.labels.old)
            rows[old:] = rows[:old].mean(0)

    def task_losses(self, outputs: Outputs[Sequence[list[Tensor]]], batch: Batch) -> dict[str, Tensor]:
        if not (check := flattened(outputs.head).sum()).isfinite():  # the assigner would stop with a bare assertion
            return dict(loss_obj=check)
        unknown, assigned = self.unknown_classes(batch), []
        with self.bbox_head.loss_obj.register_forward_pre_hook(lambda _, inputs: assigned.append(inputs[1])):
            losses = self._stock_losses(outputs.head, batch, self.unknown_classes(batch, imitated=False))
        logits = by_place(outputs.head[2], 1)[..., 0]
        positive, places = assigned[0].view_as(logits) > 0, self.places(outputs.head)
        # Where some class was not searched for, the background only says that no object of the others is there.
        scores = self.log_scores(outputs.head, unknown.shape[1]).masked_fill(unknown[:, None], -torch.inf).amax(2)
        partly = unknown.any(1, keepdim=True) & (not self.locked)
        background = torch.where(partly, absence_loss(scores), F.softplus(logits))
        ignored = (sample.get("ignored_instances", sample.gt_instances[:0]).bboxes for sample in batch.samples)
        spared = torch.stack([inside_boxes(places, boxes).any(1) for boxes in ignored])
        total = torch.where(positive, F.softplus(-logits), background * ~spared).sum()
        count = reduce_mean(positive.sum().float()).clamp(min=1)
        return losses | dict(loss_obj=self.bbox_head.loss_obj.loss_weight * total / count)
