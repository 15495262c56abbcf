"""Active forgetting with synaptic expansion and convergence."""

from copy import deepcopy
from typing import Any

import torch
from mmengine import dist

from mmikl.core.console import track
from mmikl.methods.contract import Method, Step
from mmikl.methods.importance import ByName, Pull, grown, mean_gradient, normalised, on_cpu, trainable
from mmikl.registry import METHODS

_WARM_UP_SHARE = 0.15


@METHODS.register_module()
class AFEC(Method):
    """Wang et al., "AFEC: Active Forgetting of Negative Transfer in Continual Learning", 2021. It goes with EWC.

    A second network learns the new labels with no penalty, and the student is drawn towards it by
    (expansion_weight / 2) * sum(F_e * (theta - theta_e) ** 2), with F_e its Fisher. Layers with a row per label are
    exempt. The authors alternate the two networks epoch by epoch; we train the second first, for as many epochs.

    Args:
        samples: How many training samples F_e is measured on, at most.
    """

    weight_option = "expansion_weight"

    def __init__(self, expansion_weight: float = 10.0, samples: int = 500) -> None:
        self.weight, self.samples = float(expansion_weight), samples
        self.fisher: ByName = {}
        self.anchors: ByName = {}
        self._pull: Pull | None = None

    def prepare(self, step: Step) -> None:
        network, optimizer = deepcopy((step.model, step.optim_wrapper.optimizer), {id(step): step})
        self._train(step, network.train(), optimizer)
        fisher = mean_gradient(step, network, lambda batch: step.task_loss(network, batch), 2, self.samples)
        exempt = step.model.row_names(step.labels.names)
        self.fisher = normalised({name: value for name, value in fisher.items() if name not in exempt})
        self.anchors = {name: p.detach() for name, p in trainable(network).items() if name not in exempt}

    @staticmethod
    def _train(step: Step, network: Any, optimizer: torch.optim.Optimizer) -> None:
        assert step.epochs is not None
        total, parameters = step.epochs * len(step.dataloader), list(trainable(network).values())

        def rate(iteration: int) -> float:
            return min((iteration + 1) / (_WARM_UP_SHARE * total), 1 - iteration / total)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        for batch in track((b for _ in range(step.epochs) for b in step.batches()), "AFEC's second network", total):
            gradients = torch.autograd.grad(step.task_loss(network, batch), parameters, materialize_grads=True)
            gradients = tuple(gradient.contiguous() for gradient in gradients) if dist.is_distributed() else gradients
            dist.all_reduce_params(list(gradients), coalesce=False, op="mean")
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = torch.empty_like(parameter).copy_(gradient)  # a fused optimiser needs one layout
            optimizer.step()
            schedule.step()

    def before_update(self, step: Step) -> None:
        if self._pull is None:
            fisher, anchors = (grown(step, values, step.labels.names) for values in (self.fisher, self.anchors))
            self._pull = Pull(step, fisher, anchors, self.weight)
        self._pull.apply()

    def finish(self, step: Step) -> None:
        self.fisher, self.anchors = {}, {}  # the next step has a second network of its own

    def state_dict(self) -> dict[str, Any]:
        return dict(fisher=on_cpu(self.fisher), anchors=on_cpu(self.anchors)) if self.fisher else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.fisher, self.anchors = state["fisher"], state["anchors"]
