"""Weight fusion."""

import math

import torch

from mmikl.core.growth import grow_state
from mmikl.methods.contract import Method, Step
from mmikl.registry import METHODS


@METHODS.register_module()
class WF(Method):
    """Xiao et al., "Endpoints Weight Fusion for Class Incremental Semantic Segmentation", 2023.

    After training, every floating-point entry that the old model has becomes (1 - a) * old + a * trained, BatchNorm
    statistics included, with a = sqrt(new labels / all labels). It goes with a distillation. Refined labels count as
    new, which is ours.
    """

    @torch.no_grad()
    def finish(self, step: Step) -> None:
        labels, model, trained = step.labels, step.model, step.model.state_dict()
        share = math.sqrt((len(labels.new) + len(step.refined)) / len(labels.names))
        # Grown from the trained tensors, the old model has the new rows as they are, so those stay.
        old = grow_state(step.teacher.state_dict(), trained, model.row_names(labels.old), model.row_names(labels.names))
        model.load_state_dict(
            {key: old[key].lerp(t, share) if t.is_floating_point() else t for key, t in trained.items()}
        )
