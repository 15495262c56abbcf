"""The baseline that cannot forget."""

import torch
from torch import Tensor

from mmikl.core.growth import kept_rows
from mmikl.methods.base import Method
from mmikl.methods.step import Step
from mmikl.registry import METHODS


@METHODS.register_module()
class Freeze(Method):
    """Trains only the new labels' output rows. BatchNorm statistics stay fixed, so old outputs do not change.

    The rows of refined labels train too.
    """

    needs = "independent outputs"
    freezes_batch_norm = True

    def __init__(self) -> None:
        self._old_rows: list[tuple[Tensor, list[int], Tensor]] = []

    def configure(self, step: Step) -> None:
        rows = step.model.row_names(step.labels.names)
        for name, parameter in step.model.named_parameters():
            parameter.requires_grad_(name in rows)

    def before_update(self, step: Step) -> None:
        kept = [name for name in step.labels.old if name not in step.refined]
        old, grown = step.model.row_names(kept), step.model.row_names(step.labels.names)
        self._old_rows = []
        for name in grown:
            parameter, rows = step.model.get_parameter(name), kept_rows(old[name], grown[name])
            self._old_rows.append((parameter, rows, parameter.detach()[rows]))

    @torch.no_grad()
    def after_update(self, step: Step) -> None:
        # Old and new rows share a tensor, and weight decay moves a row even when its gradient is zero.
        for parameter, rows, values in self._old_rows:
            parameter[rows] = values
