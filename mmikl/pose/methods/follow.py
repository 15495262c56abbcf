"""Distillation of heatmaps at a fraction of the teacher's cost."""

import math

from torch import Tensor

from mmikl.methods import Batch, Context, Method, Step
from mmikl.methods.sharing import SharedOutputs
from mmikl.methods.student import Ability
from mmikl.pose.adapters.base import unlabelled_keypoints
from mmikl.pose.losses import HeatmapErrorLoss
from mmikl.registry import METHODS


@METHODS.register_module()
class Follow(Method[Tensor, Tensor]):
    """Squared error to the old model's heatmaps, on a part of each batch.

    What ``FreezeEarly`` has frozen, earlier in the list, runs once for both models.

    Args:
        alpha: At 1, an old keypoint weighs as much as a new one.
        share: Of the batch, rounded up, that the old model sees.
    """

    task = "pose"
    needs = Ability.HEATMAPS
    weight_option = "alpha"

    def __init__(self, alpha: float = 1.0, share: float = 0.5) -> None:
        if not 0 < share <= 1:
            raise ValueError(f"share is {share}, and must lie above 0 and at most at 1.")
        self.loss, self.share = HeatmapErrorLoss(alpha), share

    def configure(self, step: Step) -> None:
        self._shared = SharedOutputs(step.model, step.model.frozen)

    def targets(self, batch: Batch, teacher: object) -> Batch:
        self._count = math.ceil(self.share * len(batch.samples))
        self._shared.record(self._count, len(batch.samples))
        return batch

    def losses(self, context: Context[Tensor, Tensor]) -> dict[str, Tensor]:
        step, count, old = context.step, self._count, len(context.step.labels.old)
        if step.model.resting:  # nothing that the old heatmaps depend on is learning
            return {}
        seen = Batch(context.batch.inputs[:count], context.batch.samples[:count])
        with self._shared.lent_to(step.teacher):
            teacher = step.teacher_outputs(seen).head
        unlabelled = unlabelled_keypoints(seen, old)
        return {"loss_follow": self.loss(context.student.head[:count, :old], teacher, unlabelled)}
