"""Keeps the old labels' rows as they are, in tensors whose other rows learn."""

import torch
from torch import Tensor

from mmikl.core.growth import kept_rows
from mmikl.methods.contract import Method, Step


class HoldsOldRows(Method):
    """Puts them back after each update, since weight decay moves even a row whose gradient is zero.

    The rows of refined labels learn.
    """

    _old_rows: list[tuple[Tensor, list[int], Tensor]]

    def before_update(self, step: Step) -> None:
        kept = [name for name in step.labels.old if name not in step.refined]
        old, grown = step.model.row_names(kept), step.model.row_names(step.labels.names)
        self._old_rows = []
        for name in grown:
            parameter, rows = step.model.get_parameter(name), kept_rows(old[name], grown[name])
            self._old_rows.append((parameter, rows, parameter.detach()[rows]))

    @torch.no_grad()
    def after_update(self, step: Step) -> None:
        for parameter, rows, values in self._old_rows:
            parameter[rows] = values
