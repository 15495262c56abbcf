"""Lets a narrow network learn what its old labels gave it no reason to tell apart."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import torch
from mmengine import dist
from torch import Tensor, nn

from mmikl.methods.contract import Method, Step
from mmikl.registry import METHODS

_BATCHES = 8
# A wider layer has room to spare, and its matrix would cost more than the layer.
_WIDEST = 512


def whitening(moments: Tensor, damping: float) -> Tensor:
    """The inverse square root of a (C, C) matrix of second moments, after adding that share of their mean to each."""
    values, vectors = torch.linalg.eigh(moments.double())
    return ((vectors * (values.clamp(min=0) + damping * values.mean() + 1e-12).rsqrt()) @ vectors.T).float()


def _can_whiten(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d and layer.groups == 1 and layer.in_channels <= _WIDEST and layer.weight.requires_grad
    )


def _mixed(weight: Tensor, matrix: Tensor) -> Tensor:
    return (weight.movedim(1, -1) @ matrix).movedim(-1, 1)


@METHODS.register_module()
class Whiten(Method):
    """Each convolution is updated as if its input channels were uncorrelated and of one size.

    A trained layer's inputs vary along a few strong directions, which the old outputs rest on, and along many weak
    ones, where what a new label needs may lie. A plain update moves the former most. The network itself does not
    change: the optimiser works on other coordinates, as in natural neural networks (Desjardins et al., 2015). It goes
    last in the list, so that it measures whatever images the others add. Weight decay is switched off.

    Args:
        gains: By the name of a top-level module, what the updates of its convolutions are multiplied by.
        row_gain: The same for the layers that have a row for each label.
        damping: The share of the inputs' mean square under which a direction is not enlarged further.
    """

    def __init__(self, gains: Mapping[str, float] | None = None, row_gain: float = 1.0, damping: float = 0.02) -> None:
        if not damping > 0:
            raise ValueError(f"damping is {damping}, and must be above 0.")
        self.gains, self.row_gain, self.damping = dict(gains or {}), float(row_gain), float(damping)
        self._matrices: dict[str, Tensor] = {}
        self._before: list[tuple[Tensor, Tensor, Tensor]] = []

    @torch.no_grad()
    def prepare(self, step: Step) -> None:
        sums, rows = self._measured(step), step.model.row_names(())
        dist.all_reduce_params([total for totals in sums.values() for total in totals])
        for name, (moments, variance, count) in sums.items():
            if count:
                # An update is relative to the size of the layer's outputs. Logits have a scale of their own.
                size = float(variance / count) ** 0.5 * self.gains.get(name.partition(".")[0], 1)
                size = self.row_gain if f"{name}.weight" in rows else size
                kernel = step.model.get_submodule(name).kernel_size[0]
                self._matrices[name] = whitening(moments / count, self.damping) * size / kernel

    @staticmethod
    def _measured(step: Step) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
        """For each layer, the sums over its calls of its inputs' second moments, of its outputs' variance, and of 1."""
        sums, handles = {}, []
        for name, layer in step.model.named_modules():
            if _can_whiten(layer):
                moments = torch.zeros(layer.in_channels, layer.in_channels, device=step.device)
                sums[name] = moments, moments.new_zeros(()), moments.new_zeros(())
                handles.append(layer.register_forward_hook(_adding_to(*sums[name])))
        step.model.train()
        for batch in islice(step.batches(), _BATCHES):
            step.losses(batch)
        for handle in handles:
            handle.remove()
        return sums

    @torch.no_grad()
    def before_update(self, step: Step) -> None:
        for group in step.optim_wrapper.optimizer.param_groups:
            group["weight_decay"] = 0.0  # it would be enlarged along the weak directions, and erase them
        self._before = []
        for name, matrix in self._matrices.items():
            weight = step.model.get_submodule(name).weight
            if weight.grad is not None:
                matrix = self._matrices[name] = matrix.to(weight.device)
                weight.grad.copy_(_mixed(weight.grad, matrix))
                self._before.append((weight, weight.detach().clone(), matrix))

    @torch.no_grad()
    def after_update(self, step: Step) -> None:
        for weight, before, matrix in self._before:
            weight.copy_(before + _mixed(weight - before, matrix))

    def finish(self, step: Step) -> None:
        self._matrices = {}  # the next step measures its own

    def state_dict(self) -> dict[str, Any]:
        return dict(self._matrices)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._matrices = dict(state)


def _adding_to(moments: Tensor, variance: Tensor, count: Tensor) -> Any:
    def add(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        with torch.autocast(output.device.type, enabled=False):
            rows = inputs[0].movedim(1, -1).flatten(0, -2).float()
            moments.add_(rows.T @ rows / len(rows))
            variance.add_(output.float().var((0, 2, 3), correction=0).mean())
            count.add_(1)

    return add
