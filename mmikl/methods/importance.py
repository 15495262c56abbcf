"""What the methods that weigh parameters share: measuring importances, and pulling on the parameters by them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

import torch
from mmengine import dist
from torch import Tensor, nn

from mmikl.core.growth import RowNames, grow_rows, only_rows
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.methods.contract import Method, Step
from mmikl.methods.passes import Batch

#: A tensor for each parameter, by its name.
ByName = dict[str, Tensor]


def trainable(network: nn.Module) -> ByName:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}


def normalised(values: Mapping[str, Tensor]) -> ByName:
    """With a mean of 1 over all entries, unless all are 0."""
    total = sum(float(tensor.sum(dtype=torch.float64)) for tensor in values.values())
    scale = sum(tensor.numel() for tensor in values.values()) / total if total else 0.0
    return {name: tensor * scale for name, tensor in values.items()}


def averaged(earlier: Mapping[str, Tensor], later: Mapping[str, Tensor]) -> ByName:
    """Half and half where both have a parameter, and else what one of them has."""
    return {**earlier, **later} | {name: (earlier[name] + later[name]) / 2 for name in later if name in earlier}


def grown(step: Step, values: Mapping[str, Tensor], labels: Sequence[str]) -> ByName:
    """Values for a model with ``labels``, shaped and placed as the student's parameters are. New rows get 0."""
    old_rows, new_rows = step.model.row_names(labels), step.model.row_names(step.labels.names)
    result = {name: torch.zeros_like(p) for name, p in trainable(step.model).items() if name in values}
    for name, zeros in result.items():
        value = values[name].detach()
        zeros.copy_(grow_rows(value, zeros, old_rows[name], new_rows[name]) if name in new_rows else value)
    return result


def mean_gradient(
    step: Step, network: nn.Module, objective: Callable[[Batch], Tensor], power: int, samples: int
) -> ByName:
    """The mean of |gradient| ** ``power`` over single samples of the step's data, normalised. BatchNorm is fixed."""
    parameters, training = trainable(network), network.training
    sums = {name: torch.zeros_like(parameter) for name, parameter in parameters.items()}
    singles = (Batch(b.inputs[i : i + 1], b.samples[i : i + 1]) for b in step.batches() for i in range(len(b.samples)))
    network.eval()
    for single in islice(singles, max(1, samples // dist.get_world_size())):
        gradients = torch.autograd.grad(objective(single), list(parameters.values()), allow_unused=True)
        for total, gradient in zip(sums.values(), gradients, strict=True):
            if gradient is not None:
                total.add_(gradient.abs().pow_(power))
    network.train(training)
    sums = {name: total.contiguous() for name, total in sums.items()}
    dist.all_reduce_params(list(sums.values()), coalesce=False)
    return normalised(sums)


def old_model_gradient(step: Step, objective: Callable[[Tensor], Tensor], power: int, samples: int) -> ByName:
    """That mean for a function of the old model's outputs, which needs no labels."""
    old, names = step.load_teacher().to(step.device), trainable(step.model)
    for name, parameter in old.named_parameters():
        parameter.requires_grad_(name in names)
    values = mean_gradient(step, old, lambda batch: objective(step.model.output_vector(old, batch)), power, samples)
    return grown(step, values, step.labels.old)


class Pull:
    """The gradient of (weight / 2) * sum(importance * (parameter - anchor) ** 2), in the units of the task's loss.

    It is added to the gradients directly, which costs a third of what autograd would. So it comes after clipping.
    """

    def __init__(self, step: Step, importance: Mapping[str, Tensor], anchors: Mapping[str, Tensor], weight: float):
        parameters = trainable(step.model)
        self.terms = [(parameters[name], importance[name], anchors[name]) for name in importance]
        self.weight = weight * step.model.loss_unit

    @torch.no_grad()
    def apply(self) -> None:
        for parameter, importance, anchor in self.terms:
            if parameter.grad is not None:
                parameter.grad.addcmul_(importance, parameter - anchor, value=self.weight)


class ImportanceMethod(Method, ABC):
    """Holds each parameter near the old model's, as hard as it mattered to earlier steps. It may watch a first step."""

    needs_teacher = False
    weight_option = "weight"

    def __init__(self, weight: float) -> None:
        if not weight >= 0:
            raise ValueError(f"weight is {weight}, and must not be negative.")
        self.weight = float(weight)
        #: The importances, the labels of the model that they are shaped for, and how many steps it had when watched.
        self.importance: ByName = {}
        self.labels: Sequence[str] = ()
        self.steps_watched = 0
        self._pull: Pull | None = None

    @abstractmethod
    def unwatched(self, step: Step) -> ByName:
        """Importances for an old model whose last step this method did not watch."""

    @abstractmethod
    def finished(self, step: Step) -> ByName:
        """The importances for the next step."""

    def prepare(self, step: Step) -> None:
        self.importance, self.labels = grown(step, self.importance, self.labels), step.labels.names
        if self.steps_watched != len(step.labels.steps) - 1:
            self.importance = averaged(self.importance, self.unwatched(step))

    def before_update(self, step: Step) -> None:
        if self._pull is None:
            self.importance = grown(step, self.importance, self.labels)  # after a resume, they are on the CPU
            old = dict(step.load_teacher().named_parameters()) if step.labels.old else {}
            self._pull = Pull(step, self.importance, grown(step, old, step.labels.old), self.weight)
        self._pull.apply()

    def finish(self, step: Step) -> None:
        self.importance, self.steps_watched = self.finished(step), len(step.labels.steps)

    def state_dict(self) -> dict[str, Any]:
        return dict(importance=on_cpu(self.importance), labels=list(self.labels), steps_watched=self.steps_watched)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.importance, self.labels, self.steps_watched = state["importance"], state["labels"], state["steps_watched"]

    @classmethod
    def edited_state(
        cls, state: dict[str, Any], labels: LabelSpace, edit: LabelEdit, row_names: Callable[[Sequence[str]], RowNames]
    ) -> dict[str, Any]:
        """Every tensor by parameter loses the rows of the dropped labels."""
        rows, kept = row_names(state["labels"]), row_names(edit.kept(state["labels"]))
        tensors = {
            key: dict(only_rows(values, {name: rows[name] for name in rows if name in values}, kept))
            for key, values in state.items()
            if isinstance(values, dict)
        }
        return state | tensors | dict(labels=list(edit.names(state["labels"])))


def on_cpu(values: Mapping[str, Tensor]) -> ByName:
    return {name: tensor.detach().cpu() for name, tensor in values.items()}
