"""The two baselines that distil the box head on the old model's proposals."""

import torch
from torch import Tensor

from mmikl.det.distances import centred_logit_error
from mmikl.det.passes import StudentPass, TeacherPass, box_head_outputs
from mmikl.methods import Context, Method
from mmikl.methods.student import Ability
from mmikl.registry import METHODS

_BEST_PROPOSALS, _DISTILLED = 128, 64


def _both_heads(context: Context[StudentPass, TeacherPass]) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """The student's and the teacher's logits and deltas on a random half of the teacher's best proposals."""
    teacher = context.teacher()
    best = [found.bboxes[found.scores.argsort(descending=True)[:_BEST_PROPOSALS]] for found in teacher.head.proposals]
    boxes = [each[torch.randperm(len(each))[:_DISTILLED]] for each in best]
    student = box_head_outputs(context.step.model, context.student.features, boxes)
    return student, box_head_outputs(context.step.teacher, teacher.features, boxes)


def unbiased_background_loss(logits: Tensor, old_count: int) -> Tensor:
    """(N,): minus the log of the probability of the background or any old class."""
    return logits.logsumexp(1) - torch.cat([logits[:, :old_count], logits[:, -1:]], 1).logsumexp(1)


def unbiased_distillation(student: Tensor, teacher: Tensor) -> Tensor:
    """Cross-entropy over the teacher's outputs, with the student's new classes counted as background."""
    log_p, old_count = student.log_softmax(1), teacher.shape[1] - 1
    merged = torch.cat([log_p[:, :old_count], log_p[:, old_count:].logsumexp(1, keepdim=True)], 1)
    return -(teacher.softmax(1) * merged).mean()


@METHODS.register_module()
class ILOD(Method[StudentPass, TeacherPass]):
    """Shmelkov et al., "Incremental Learning of Object Detectors without Catastrophic Forgetting", 2017.

    The original is a Fast R-CNN on fixed proposals. Here they come from the old model's RPN.
    """

    task = "det"
    needs = Ability.ONE_BOX_HEAD

    weight_option = "weight"

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = float(weight)

    def losses(self, context: Context[StudentPass, TeacherPass]) -> dict[str, Tensor]:
        (logits, deltas), (old_logits, old_deltas) = _both_heads(context)
        box_error = (deltas[:, : old_deltas.shape[1]] - old_deltas).square().mean()
        return {"loss_ilod": self.weight * (centred_logit_error(logits, old_logits) + box_error)}


@METHODS.register_module()
class MMA(Method[StudentPass, TeacherPass]):
    """Cermelli et al., "Modeling Missing Annotations for Incremental Learning in Object Detection", 2022.

    Only its two ROI losses are here; the RPN is not distilled.

    Args:
        weight: Of the distillation. By default 1, 0.5 or 0.1 for up to 2, up to 5, or more new classes.
    """

    task = "det"
    needs = Ability.ONE_BOX_HEAD

    def __init__(self, weight: float | None = None) -> None:
        self.weight = weight

    def losses(self, context: Context[StudentPass, TeacherPass]) -> dict[str, Tensor]:
        labels, rois = context.step.labels, context.student.head.rois
        by_count = 1.0 if len(labels.new) <= 2 else 0.5 if len(labels.new) <= 5 else 0.1
        background = unbiased_background_loss(rois.logits, len(labels.old)) * (rois.labels == len(labels.names))
        (logits, _), (old_logits, _) = _both_heads(context)
        return {
            "loss_roi_background": background.sum() / max(len(background), 1),
            "loss_mma": (by_count if self.weight is None else self.weight) * unbiased_distillation(logits, old_logits),
        }
