"""Riemannian walk."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mmikl.core.label_space import LabelSpace
from mmikl.errors import InputError
from mmikl.methods.contract import Step
from mmikl.methods.importance import ByName, ImportanceMethod, averaged, grown, normalised, on_cpu, trainable
from mmikl.registry import METHODS

_NEWEST_SHARE = 0.9
_DAMPING = 0.01
_UNWATCHED = (
    "rw needs the path that the previous step's training took, and did not watch it. "
    "Make that model with --method rw, or use ewc or mas, which can do without."
)
_TENSORS = ("fisher", "score", "earlier_score")


def walk(fisher: Tensor, score: Tensor, gradient: Tensor, update: Tensor) -> None:
    """One iteration, in place: the running Fisher, and the fall in loss per distance in its metric."""
    fisher.mul_(1 - _NEWEST_SHARE).addcmul_(gradient, gradient, value=_NEWEST_SHARE)
    score.addcdiv_(gradient * update, update.square().mul_(fisher).mul_(0.5).add_(_DAMPING), value=-1)


@METHODS.register_module()
class RW(ImportanceMethod):
    """Chaudhry et al., "Riemannian Walk for Incremental Learning", 2018.

    The penalty is weight * sum((F + s) * (theta - theta_old) ** 2), with F and s gathered along the previous step's
    path. At a step's end s is clipped at 0 and averaged with the earlier s. Ours: each is normalised to a mean of 1.
    """

    def __init__(self, weight: float = 10.0) -> None:
        super().__init__(2 * weight)
        self.fisher: ByName = {}
        self.score: ByName = {}
        self.earlier_score: ByName = {}
        self._before: dict[str, tuple[Tensor, Tensor]] = {}

    def check(self, labels: LabelSpace, refined: Sequence[str], state: Mapping[str, Any]) -> None:
        if state.get("steps_watched", 0) != len(labels.steps) - 1:
            raise InputError(_UNWATCHED)

    def unwatched(self, step: Step) -> ByName:
        raise InputError(_UNWATCHED)

    def prepare(self, step: Step) -> None:
        self.earlier_score = grown(step, self.earlier_score, self.labels)
        super().prepare(step)
        self.fisher, self.score = ({n: torch.zeros_like(p) for n, p in trainable(step.model).items()} for _ in range(2))

    def before_update(self, step: Step) -> None:
        if self._pull is None:  # after a resume, they are on the CPU
            vars(self).update({key: grown(step, getattr(self, key), self.labels) for key in _TENSORS})
        parameters = trainable(step.model).items()
        self._before = {name: (p.grad.clone(), p.detach().clone()) for name, p in parameters if p.grad is not None}
        super().before_update(step)

    @torch.no_grad()
    def after_update(self, step: Step) -> None:
        parameters = trainable(step.model)
        for name, (gradient, before) in self._before.items():
            walk(self.fisher[name], self.score[name], gradient, before.neg_().add_(parameters[name]))

    def finished(self, step: Step) -> ByName:
        fisher, score = normalised(self.fisher), normalised({n: s.clamp(min=0) for n, s in self.score.items()})
        self.earlier_score, self.fisher, self.score = averaged(self.earlier_score, score), {}, {}
        return {name: value + self.earlier_score[name] for name, value in fisher.items()}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {key: on_cpu(getattr(self, key)) for key in _TENSORS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.fisher, self.score, self.earlier_score = (state[key] for key in _TENSORS)
