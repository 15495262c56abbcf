"""Elastic weight consolidation."""

import torch

from mmikl.core.console import note
from mmikl.methods.contract import Step
from mmikl.methods.importance import ByName, ImportanceMethod, averaged, mean_gradient, old_model_gradient
from mmikl.registry import METHODS


@METHODS.register_module()
class EWC(ImportanceMethod):
    """Kirkpatrick et al., "Overcoming catastrophic forgetting in neural networks", 2017.

    The penalty is (weight / 2) * sum(F * (theta - theta_old) ** 2). F is the mean squared gradient of single samples'
    losses at the end of a step. Ours: it is normalised to a mean of 1, and merged half and half with the earlier F,
    where the paper keeps a penalty for every step.

    Args:
        samples: How many training samples F is measured on, at most.
    """

    def __init__(self, weight: float = 1e4, samples: int = 500) -> None:
        super().__init__(weight)
        self.samples = samples

    def unwatched(self, step: Step) -> ByName:
        """With unit Gaussian noise in place of the errors, this is the true Fisher of a squared-error loss."""
        note("EWC did not watch the previous step, so it takes the Fisher of the old outputs on the new images.")
        return old_model_gradient(step, lambda outputs: outputs @ torch.randn_like(outputs), 2, self.samples)

    def finished(self, step: Step) -> ByName:
        fisher = mean_gradient(step, step.model, lambda batch: step.task_loss(step.model, batch), 2, self.samples)
        return averaged(self.importance, fisher)
