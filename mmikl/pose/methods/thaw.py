"""Trains the backbone only where the new layers cannot do without that."""

from typing import Any

import torch
from mmengine import dist
from torch import Tensor

from mmikl.core.console import note, progress_bar
from mmikl.errors import InputError
from mmikl.methods import Method, Step
from mmikl.methods.student import Ability
from mmikl.pose.methods.widen import Widen
from mmikl.registry import METHODS


def peak_sums(heatmaps: Tensor, weights: Tensor, old: int) -> Tensor:
    """(2, 2): the sum and the number of the peaks, for the old keypoints and for the labelled new ones.

    ``heatmaps`` is (B, K, H, W), of which the first ``old`` are old, and ``weights`` is (B, K).
    """
    peaks = heatmaps.detach().float().amax((2, 3))
    groups = peaks[:, :old].flatten(), peaks[:, old:][weights[:, old:] > 0]
    return torch.stack([torch.stack([group.sum(), group.new_tensor(len(group))]) for group in groups])


@METHODS.register_module()
class Thaw(Method):
    """First trains the head alone, on the frozen backbone. If that is enough, the backbone stays frozen to the end.

    A heatmap that is trained by squared error peaks lower the less sure it is of the place, and at 1 where it is
    certain. So the backbone sees enough if the new peaks fall short of 1 by little more than the old ones do.
    It goes after ``Widen``, which holds the old head.

    Args:
        slack: The backbone stays frozen if the new peaks' shortfall is at most this many times the old ones'.
        share: Of the step's epochs, in which the head trains alone.
        lr: The head's peak learning rate in those epochs.
    """

    task = "pose"
    needs = Ability.WIDENING

    def __init__(self, slack: float = 1.5, share: float = 0.3, lr: float = 3e-3) -> None:
        if not 0 < share < 1:
            raise ValueError(f"share is {share}, and must lie between 0 and 1.")
        self.slack, self.preparation_share, self.lr = float(slack), share, float(lr)
        self._deciding = False

    def configure(self, step: Step) -> None:
        if not any(isinstance(method, Widen) for method in step.methods):
            raise InputError("Thaw would train the old head with nothing to hold it. List Widen before it.")
        self._model = step.model

    def prepare(self, step: Step) -> None:
        self._rest(True)
        old, new = self._train_head(step).tolist()
        self._rest(1 - new <= self.slack * (1 - old))
        verdict = "stays frozen, and no old weight changes" if step.model.resting else "now trains too"
        note(f"The new heatmaps peak at {new:.2f} and the old ones at {old:.2f}, so the backbone {verdict}.")

    def _rest(self, resting: bool) -> None:
        self._deciding, self._model.resting = True, resting
        self._model.train()

    def _train_head(self, step: Step) -> Tensor:
        """Returns the mean peaks of the old and of the new keypoints in the last epoch."""
        assert step.epochs is not None
        model, epochs = step.model, self.preparation_epochs(step.epochs)
        parameters, iterations = list(model.head.parameters()), epochs * len(step.dataloader)
        optimizer = torch.optim.Adam(parameters, self.lr, betas=(0.9, 0.99))
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations, eta_min=self.lr / 10)
        with progress_bar("Training the new layers", iterations) as advance:
            for _ in range(epochs):
                sums = torch.zeros(2, 2, device=step.device)
                for batch in step.batches():
                    outputs = model.student_pass(batch)
                    loss = model.parse_losses(model.task_losses(outputs, batch))[0]
                    optimizer.zero_grad()
                    loss.backward()
                    dist.all_reduce_params([p.grad for p in parameters if p.grad is not None], op="mean")
                    optimizer.step()
                    decay.step()
                    sums += peak_sums(outputs.head, model.adapter.targets(batch)[1], len(step.labels.old))
                    advance(f"loss {loss.item():.3g}")
        optimizer.zero_grad()
        dist.all_reduce(sums)
        return sums[:, 0] / sums[:, 1].clamp(min=1)

    def finish(self, step: Step) -> None:
        self._deciding = False  # the next step decides for itself

    def state_dict(self) -> dict[str, Any]:
        return dict(resting=self._model.resting) if self._deciding else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rest(state["resting"])
