"""Memory aware synapses."""

from torch import Tensor

from mmikl.core.console import note
from mmikl.methods.contract import Step
from mmikl.methods.importance import ByName, ImportanceMethod, averaged, mean_gradient, old_model_gradient
from mmikl.methods.passes import Batch
from mmikl.registry import METHODS


@METHODS.register_module()
class MAS(ImportanceMethod):
    """Aljundi et al., "Memory Aware Synapses: Learning what (not) to forget", 2018.

    EWC's penalty, with the mean absolute gradient of the L2 norm of a sample's outputs. Ours: it is normalised to a
    mean of 1, and merged half and half with the earlier one.

    Args:
        samples: How many training samples it is measured on, at most.
    """

    def __init__(self, weight: float = 10.0, samples: int = 500) -> None:
        super().__init__(weight)
        self.samples = samples

    def unwatched(self, step: Step) -> ByName:
        note("MAS did not watch the previous step, so it measures the old model on the new images.")
        return old_model_gradient(step, Tensor.norm, 1, self.samples)

    def finished(self, step: Step) -> ByName:
        def size(batch: Batch) -> Tensor:
            return step.model.output_vector(step.model, batch).norm()

        return averaged(self.importance, mean_gradient(step, step.model, size, 1, self.samples))
