"""Gradient-balanced distillation, for heatmaps."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmikl.methods import Context, Method
from mmikl.methods.student import Ability
from mmikl.pose.losses import HeatmapErrorLoss
from mmikl.pose.methods.relabelling import relabelled
from mmikl.registry import METHODS

_BATCH_MEAN_WEIGHT = 0.5


@torch.no_grad()
def balancing_weights(errors: Tensor, known: Tensor, step_sizes: Sequence[int]) -> Tensor:
    """(B, K) from each pair's mean absolute error, whether it has a target, and how many keypoints each step has."""
    old_share = sum(step_sizes[:-1]) / sum(step_sizes)
    sharpened = errors.pow(old_share).log1p() * known
    groups = zip(sharpened.split(list(step_sizes), 1), known.split(list(step_sizes), 1), strict=True)
    # Where a whole step has no error, as the old ones have at first, each of its pairs is as hard as the mean.
    *old, new = ((group / (group.sum() / counted.sum())).nan_to_num(1) for group, counted in groups)
    return known * torch.cat([old_share * torch.cat(old, 1).clamp(0.5, 1.2), (1 - old_share) * new.clamp(0.5, 1)], 1)


@METHODS.register_module()
class GBD(Method[Tensor, Tensor]):
    """Dong et al., "Heterogeneous Forgetting Compensation for Class-Incremental Learning", 2023.

    Each (image, keypoint) pair's squared error, to its label or to the teacher's map, is weighted by how hard it is
    beside the others of its step. The batch-mean maps are distilled too. The authors store exemplars, and we do not;
    the form for heatmaps is ours, and so is ``alpha``, a factor on the old keypoints' terms.
    """

    task = "pose"
    needs = Ability.HEATMAPS
    weight_option = "alpha"

    def __init__(self, alpha: float = 1.0) -> None:
        self.loss = HeatmapErrorLoss(alpha)

    def losses(self, context: Context[Tensor, Tensor]) -> dict[str, Tensor]:
        step, student, teacher = context.step, context.student.head, context.teacher().head
        old = len(step.labels.old)
        targets, labelled = step.model.adapter.targets(context.batch)
        taught = labelled[:, :old] == 0
        targets[:, :old] = torch.where(taught[..., None, None], teacher.float(), targets[:, :old])
        known = torch.cat([torch.ones_like(taught), labelled[:, old:] > 0], 1)
        weights = balancing_weights((student - targets).abs().mean((2, 3)), known, list(map(len, step.labels.steps)))
        kept = weights[:, :old] * taught
        means = (each.mean(0, keepdim=True) for each in (student[:, :old], teacher, kept))
        return step.model.task_losses(context.student, relabelled(context.batch, weights * labelled)) | {
            "loss_gbd": self.loss(student[:, :old], teacher, kept),
            "loss_gbd_mean": _BATCH_MEAN_WEIGHT * self.loss(*means),
        }
