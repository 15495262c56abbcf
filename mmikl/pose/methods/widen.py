"""New channels for the new keypoints, in a head that stays stock."""

import torch
from torch import Tensor

from mmikl.methods import Method, Step
from mmikl.methods.student import Ability
from mmikl.registry import METHODS


@METHODS.register_module()
class Widen(Method):
    """Gives each hidden layer of a heatmap head new channels, and holds the old ones as they are.

    A head with no hidden layer gets two. The last rows of a refined keypoint learn too.

    Args:
        channels: How many each convolution gains. A deconvolution gains twice as many.
    """

    task = "pose"
    needs = Ability.WIDENING

    def __init__(self, channels: int = 32) -> None:
        if not (isinstance(channels, int) and channels > 0):
            raise ValueError(f"channels is {channels!r}, and must be a whole number above 0.")
        self.channels = channels
        self._held: list[tuple[Tensor, Tensor, Tensor]] = []

    def hold(self, step: Step, masks: dict[str, Tensor]) -> None:
        """Keep the present values of the head's parameters, wherever their masks are true."""
        refined, self._held = [step.labels.names.index(name) for name in step.refined], []
        for key, mask in masks.items():
            if key.startswith("final_layer."):
                mask[refined] = False
            parameter = step.model.head.get_parameter(key)
            self._held.append((parameter, mask, parameter.detach().clone()))

    @torch.no_grad()
    def after_update(self, step: Step) -> None:
        # Old and new channels share a tensor, and weight decay moves a weight even when its gradient is zero.
        for parameter, mask, values in self._held:
            parameter.copy_(torch.where(mask, values, parameter))
