"""KAMP's distillation of the old keypoints."""

from itertools import islice

import torch
from mmengine import dist
from torch import Tensor

from mmikl.methods import Context, Method, Step
from mmikl.methods.student import Ability
from mmikl.pose.adapters.base import unlabelled_keypoints
from mmikl.pose.losses import MAP_SIDE, SpatialDistillationLoss
from mmikl.registry import METHODS

_BATCHES_TO_LEVEL = 16
_ALPHA_OF_EQUAL_WEIGHT = 50


@METHODS.register_module()
class KSD(Method[Tensor, Tensor]):
    """Keypoint spatial-oriented distillation. Liang et al., "Incremental Object Keypoint Learning", CVPR 2025.

    The loss is logged as a KL divergence where the paper has a cross-entropy; the gradient is the same.
    ``relevel`` is ours, and so is its form on other heads: KL along each axis for SimCC, and L1 for coordinates.
    A point that is labelled, under ``--refine``, learns from its label and not from the teacher.

    Args:
        alpha: The weight beside the squared error on the new keypoints. An old keypoint weighs about
            ``alpha / (2 * map_side)`` times a new one, and on heads without heatmaps ``alpha / 50`` times.
        softmax, temperature, map_side: As for :class:`SpatialDistillationLoss`.
        relevel: A softmax cannot see a constant added to a map, so the old maps' level, and with it their
            confidence, drifts. After training, set each old output's bias to restore the teacher's mean level.
    """

    task = "pose"
    weight_option = "alpha"
    loss_name = "loss_ksd"

    def __init__(
        self,
        alpha: float = 100.0,
        softmax: str = "height+width",
        temperature: float = 1.0,
        relevel: bool = True,
        map_side: int | None = MAP_SIDE,
    ) -> None:
        self.loss = SpatialDistillationLoss(softmax, temperature, alpha, map_side)
        if softmax != "height+width":
            self.needs = Ability.HEATMAPS
        # A softmax across channels does see each channel's own level.
        self.relevel = relevel and softmax != "channels"

    def losses(self, context: Context[Tensor, Tensor]) -> dict[str, Tensor]:
        model, student, teacher = context.step.model, context.student.head, context.teacher().head
        old_count = len(context.step.labels.old)
        unlabelled = unlabelled_keypoints(context.batch, old_count)
        if Ability.HEATMAPS in model.abilities:
            return {self.loss_name: self.loss(student[:, :old_count], teacher, unlabelled)}
        distances = model.adapter.distance(model.head, student, teacher) * unlabelled
        return {self.loss_name: self.loss.loss_weight / _ALPHA_OF_EQUAL_WEIGHT * distances.sum(1).mean()}

    @torch.no_grad()
    def finish(self, step: Step) -> None:
        adapter = step.model.adapter
        if not self.relevel or Ability.HEATMAPS not in adapter.abilities:
            return
        bias = step.model.head.get_submodule(adapter.level_layer).bias
        if bias is None:
            return
        old_count, gaps = len(step.labels.old), []
        step.model.eval()
        for batch in islice(step.batches(), _BATCHES_TO_LEVEL):
            student = step.model.student_pass(batch).head[:, :old_count]
            gaps.append((step.teacher_outputs(batch).head - student).mean((2, 3)))
        step.model.train()
        gap = torch.cat(gaps).mean(0)
        dist.all_reduce(gap, op="mean")
        bias[:old_count] += gap * adapter.peak
