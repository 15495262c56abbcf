"""The baseline that cannot forget."""

from mmikl.methods.contract import Step
from mmikl.methods.held_rows import HoldsOldRows
from mmikl.methods.student import Ability
from mmikl.registry import METHODS


@METHODS.register_module()
class Freeze(HoldsOldRows):
    """Trains only the new labels' output rows. BatchNorm statistics stay fixed, so old outputs do not change.

    The rows of refined labels train too.
    """

    needs = Ability.INDEPENDENT_OUTPUTS
    freezes_batch_norm = True

    def __init__(self) -> None:
        """It has no options."""

    def configure(self, step: Step) -> None:
        rows = step.model.row_names(step.labels.names)
        for name, parameter in step.model.named_parameters():
            parameter.requires_grad_(name in rows)
