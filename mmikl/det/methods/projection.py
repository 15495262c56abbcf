"""GDA's alignment of the gradient."""

from collections.abc import Sequence

import torch
from mmengine import dist
from torch import Tensor, nn

from mmikl.det.passes import StudentPass
from mmikl.errors import InputError, listing
from mmikl.methods import Context, Method, Step
from mmikl.methods.student import Ability
from mmikl.registry import METHODS


def project(gradients: Sequence[Tensor], references: Sequence[Tensor], strength: float) -> None:
    """Take ``strength`` times its opposing component out of a gradient, in place. The tensors count as one vector.

    A reference that is zero or not finite changes nothing, and its scale does not matter.
    """
    # Dividing by the largest entry keeps the squared norm within range under any loss scale.
    largest = torch.stack([reference.abs().max() for reference in references]).max()
    units = [(reference / largest).nan_to_num(0, 0, 0) * largest.isfinite() for reference in references]
    dot = torch.stack([(g * unit).sum() for g, unit in zip(gradients, units, strict=True)]).sum()
    squared_norm = torch.stack([unit.square().sum() for unit in units]).sum()
    share = torch.where(dot < 0, strength * dot / squared_norm, 0)  # not `if`, which would make a GPU wait
    for gradient, unit in zip(gradients, units, strict=True):
        gradient.sub_(unit.mul_(share))


@METHODS.register_module()
class Projection(Method[StudentPass, object]):
    """Luo et al., "Gradient Decomposition and Alignment for Incremental Object Detection", ICCV 2025.

    Where the whole gradient opposes that of the old classes' ROI loss, part of the opposing component is removed just
    before the optimiser steps: after accumulation, reduction across processes, unscaling and clipping.

    Args:
        strength: The paper's lambda, from 0 to 1.
        modules: Project only in these, such as ``['roi_head']``. By default, everywhere.
        per_tensor: Test each parameter tensor by itself, or all of them as one vector.
        split_rpn: Count the RPN's loss on old objects in, as in the supplement's ablation.
    """

    task = "det"
    needs = Ability.REGIONS

    def __init__(
        self, strength: float = 0.6, modules: Sequence[str] = (), per_tensor: bool = True, split_rpn: bool = False
    ) -> None:
        if not 0 <= strength <= 1:
            raise ValueError(f"strength is {strength}, and must lie between 0 and 1.")
        self.strength, self.per_tensor, self.split_rpn = strength, per_tensor, split_rpn
        self.modules = [modules] if isinstance(modules, str) else list(modules)
        self._references: dict[nn.Parameter, Tensor] = {}

    def configure(self, step: Step) -> None:
        named = dict(step.model.named_modules())
        if unknown := [name for name in self.modules if name not in named]:
            raise InputError(f"Projection.modules names {listing(unknown)}, which the model does not have.")
        if any(getattr(module, "with_cp", False) for module in named.values()):
            raise InputError("GDA takes a second gradient, which with_cp=True does not allow. Set it to False.")

    def check_optimizer(self, step: Step) -> None:
        if getattr(step.optim_wrapper, "clip_func", None) is nn.utils.clip_grad_value_:
            raise InputError("Clipping by value turns the gradient that GDA projects. Clip by norm instead.")

    def losses(self, context: Context[StudentPass, object]) -> dict[str, Tensor]:
        wrapper, parameters = context.step.optim_wrapper, self._parameters(context.step)
        if wrapper.should_update():  # a new accumulation begins; a step that the loss scaler skipped left the last one
            self._references = {}
        student = context.student.head
        if self.split_rpn or (student.rois.labels < len(context.step.labels.old)).any():
            loss = context.losses["loss_roi_old"] + (student.rpn_old if self.split_rpn else 0)
            scaled = wrapper.loss_scaler.scale(loss) if hasattr(wrapper, "loss_scaler") else loss
            gradients = torch.autograd.grad(scaled, parameters, retain_graph=True, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                if gradient is not None:
                    earlier = self._references.get(parameter)
                    self._references[parameter] = gradient if earlier is None else earlier + gradient
        return {}

    @torch.no_grad()
    def before_update(self, step: Step) -> None:
        parameters, references, self._references = self._parameters(step), self._references, {}
        if dist.is_distributed():  # every process takes part, even one that had no old object
            references = {p: references[p] if p in references else torch.zeros_like(p) for p in parameters}
            references = {p: reference.contiguous() for p, reference in references.items()}
            dist.all_reduce_params(list(references.values()), coalesce=False)
        pairs = [(p.grad, references[p]) for p in parameters if p.grad is not None and p in references]
        for group in [[pair] for pair in pairs] if self.per_tensor else [pairs] if pairs else []:
            project([gradient for gradient, _ in group], [reference for _, reference in group], self.strength)

    def _parameters(self, step: Step) -> list[nn.Parameter]:
        modules = [step.model.get_submodule(name) for name in self.modules or [""]]
        return list(dict.fromkeys(p for module in modules for p in module.parameters() if p.requires_grad))
