"""The old model's outputs as the targets for the old classes, in the step's own images."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_iou

from mmikl.det.assigner import inside_boxes
from mmikl.det.passes import DenseTeacherPass, QueryPass, QueryTeacherPass
from mmikl.det.rehearsal.imitation import dense_imitation
from mmikl.det.rehearsal.queries import query_imitation
from mmikl.det.searched import searched_for
from mmikl.methods import Batch, Context, Outputs, Step
from mmikl.methods.held_rows import HoldsOldRows
from mmikl.methods.sharing import SharedOutputs
from mmikl.methods.student import Ability
from mmikl.registry import METHODS

_SAME_OBJECT, _NOTICED = 0.6, 0.1


@METHODS.register_module()
class Imitate(HoldsOldRows):
    """A one-stage detector's old classes learn from the old model's score at each place or query, not from boxes.

    So their confidences stay what they were, and their rows of the last layer do not change.
    An old class that an image was searched for learns from the labels there.
    Where the old model takes a labelled object for one of its own, its score counts as 0.
    """

    task = "det"
    needs = Ability.ONE_STAGE
    weight_option = "weight"

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = float(weight)

    def configure(self, step: Step) -> None:
        self._labels, self._shared = step.labels, SharedOutputs(step.model, step.model.frozen)

    def targets(self, batch: Batch, teacher: Callable[[], Outputs]) -> Batch:
        self._shared.record(len(batch.samples), len(batch.samples))
        samples, classes = [], torch.arange(len(self._labels.names), device=batch.inputs.device)
        for sample in batch.samples:
            samples.append(sample.new())
            samples[-1].imitated = (classes < len(self._labels.old)) & ~searched_for(sample, classes)
        return Batch(batch.inputs, samples)

    def losses(self, context: Context) -> dict[str, Tensor]:
        step, samples = context.step, context.batch.samples
        with self._shared.lent_to(step.teacher):
            teacher = context.teacher().head
        counted = torch.stack([sample.imitated for sample in samples])
        if isinstance(teacher, QueryTeacherPass):
            assert isinstance(context.student.head, QueryPass)
            loss = query_imitation(step, context.student.head, teacher.queries, samples, counted)
            return {"loss_imitate": self.weight * loss}
        assert isinstance(teacher, DenseTeacherPass)
        places = step.model.places(context.student.head)
        mistaken = [
            self._mistaken(places, found, each) for found, each in zip(teacher.detections, samples, strict=True)
        ]
        loss = dense_imitation(step, context.student.head, teacher.maps, counted, torch.stack(mistaken))
        return {"loss_imitate": self.weight * loss}

    def _mistaken(self, places: Tensor, found: Any, sample: Any) -> Tensor:
        """(places, old K): which lie in a box of that class that the old model has put on a labelled object."""
        found = found[found.scores > _NOTICED]
        found = found[(box_iou(found.bboxes, sample.gt_instances.bboxes) > _SAME_OBJECT).any(1)]
        inside = inside_boxes(places, found.bboxes)
        return places.new_zeros(len(places), len(self._labels.old)).index_add(1, found.labels, inside.float()) > 0
