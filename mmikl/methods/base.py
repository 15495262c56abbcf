"""The base class of every method."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:
    from mmikl.core.label_space import LabelSpace
    from mmikl.methods.context import Batch, Context, Outputs
    from mmikl.methods.step import Step


class Method:
    """One way to protect old labels during a step. A step takes a list of them, and every moment is optional.

    A method never steps the model's optimiser and knows no data set. ``prepare`` and ``finish`` run in every
    process, each on its own shard of the data, so their results must be reduced or broadcast.
    """

    #: The task that the method serves, or None for any.
    task: str | None = None
    #: What the model must have, or None: ``'heatmaps'``, ``'independent outputs'``, ``'a head that widens'``,
    #: ``'regions'`` that a box head classifies, ``'one box head'``, or ``'a dense head'``.
    needs: str | None = None
    #: Whether it needs an old model. One that does not may watch a first step.
    needs_teacher = True
    #: The argument that holds its weight, for ``mmikl compare --sweep``.
    weight_option: str | None = None
    #: The share of the step's epochs that ``prepare`` spends. The main loop is shortened by as much.
    preparation_share = 0.0
    #: Whether the student's BatchNorm statistics stay fixed, whatever the step asks for.
    freezes_batch_norm = False

    def check(self, labels: LabelSpace, refined: Sequence[str], state: Mapping[str, Any]) -> None:
        """Called while the step is planned, to refuse it. ``state`` is what this method kept of the step before."""

    def taps(self, step: Step) -> tuple[str, ...]:
        """Names of the modules whose input and output should be kept in :attr:`Outputs.taps`."""
        return ()

    def configure(self, step: Step) -> None:
        """Called once the model is built, before DDP wraps it: the moment to freeze parts of it."""

    def check_optimizer(self, step: Step) -> None:
        """Called once ``step.optim_wrapper`` is built, by `mmikl check` too, to refuse the step."""

    def prepare(self, step: Step) -> None:
        """Called before the first iteration, with the old weights in place. A resumed run skips it."""

    def targets(self, batch: Batch, teacher: Callable[[], Outputs]) -> Batch:
        """Add pseudo-labels before the task's loss is taken."""
        return batch

    def losses(self, context: Context) -> dict[str, Tensor]:
        """More terms. Those with ``loss`` in their name are summed; one with an existing name replaces it."""
        return {}

    def before_update(self, step: Step) -> None:
        """Called just before the optimiser steps, when the gradients are accumulated, unscaled and clipped."""

    def after_update(self, step: Step) -> None:
        """Called just after the optimiser has stepped."""

    def finish(self, step: Step) -> None:
        """Called after the last iteration, before the weights are saved and exported."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values to keep in checkpoints, and in the model directory for the next step."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a state: the previous step's before ``prepare``, or this step's on a resume."""

    def preparation_epochs(self, epochs: int) -> int:
        """How many of a step's ``epochs`` go to ``prepare``."""
        return max(1, round(self.preparation_share * epochs)) if self.preparation_share else 0
