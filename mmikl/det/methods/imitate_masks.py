"""The old model's masks as the targets wherever the labels have none."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mmikl.det.mask_heads import MaskRegions, mask_divergence, mask_imitation, mask_logits, own_channels
from mmikl.methods import Batch, Context, Method, Outputs, Step
from mmikl.methods.sharing import SharedOutputs
from mmikl.registry import METHODS


@METHODS.register_module()
class ImitateMasks(Method):
    """A mask head learns from the old one in the regions that it trains on. Without such a head, this does nothing.

    An old object with no labelled mask gets the old model's. Every old class is also held in every region, so that
    one which no image shows keeps its masks too. A new class that has only boxes learns the mask that the old classes
    give on average.

    Args:
        weight: Of the old classes' terms.
    """

    task = "det"

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = float(weight)

    def configure(self, step: Step) -> None:
        self._shared = SharedOutputs(step.model, step.model.frozen if step.model.with_mask else ())

    def targets(self, batch: Batch, teacher: Callable[[], Outputs]) -> Batch:
        self._shared.record(len(batch.samples), len(batch.samples))
        return batch

    def losses(self, context: Context[Any, Any]) -> dict[str, Tensor]:
        step = context.step
        if not step.model.with_mask:
            return {}
        total = context.batch.inputs.new_zeros(())
        with self._shared.lent_to(step.teacher):
            for regions in context.student.head.masks:
                boxed = (regions.labels >= len(step.labels.old)) & ~regions.outlined
                if boxed.any() or (len(boxed) and not step.model.locked):
                    with torch.no_grad():
                        old = mask_logits(step.teacher, context.teacher().features, regions.boxes, *regions.stage)
                    total = total + regions.weight * self._distance(step, regions, old, boxed)
        return {"loss_imitate_masks": total}

    def _distance(self, step: Step, regions: MaskRegions, old: Tensor, boxed: Tensor) -> Tensor:
        guesses = mask_divergence(own_channels(regions.logits, regions.labels), old.mean(1))[boxed]
        loss = guesses.sum() / max(len(guesses), 1)
        if step.model.locked:  # the branch has no old classes
            return loss
        classes = torch.arange(len(step.labels.old), device=old.device)
        shares = ((regions.labels[:, None] == classes) & ~regions.known[:, None]).float()
        if regions.logits.shape[1] > 1:  # a class-agnostic head has no mask of an old class on a new object
            shares += shares.new_tensor([name not in step.refined for name in step.labels.old]) / len(classes)
        return loss + self.weight * mask_imitation(regions.logits, old, shares)
