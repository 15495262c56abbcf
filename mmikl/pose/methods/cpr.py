"""Classifier-projection regularisation, for heatmaps."""

from torch import Tensor

from mmikl.methods import Context, Method
from mmikl.methods.student import Ability
from mmikl.registry import METHODS


def channel_entropy(heatmaps: Tensor) -> Tensor:
    """The entropy of the softmax across the keypoints of (B, K, H, W) maps, averaged over samples and pixels."""
    log_p = heatmaps.float().log_softmax(1)
    return -(log_p.exp() * log_p).sum(1).mean()


@METHODS.register_module()
class CPR(Method[Tensor, Tensor]):
    """Cha et al., "CPR: Classifier-Projection Regularization for Continual Learning", 2021. It goes with LwF.

    It rewards the entropy of the outputs by ``beta``. Taking that across all keypoints at each pixel is ours.
    """

    task = "pose"
    needs = Ability.HEATMAPS
    weight_option = "beta"

    def __init__(self, beta: float = 0.001) -> None:
        self.beta = float(beta)

    def losses(self, context: Context[Tensor, Tensor]) -> dict[str, Tensor]:
        heatmaps = context.student.head
        most = heatmaps.new_tensor(heatmaps.shape[1]).float().log()  # a constant, which keeps the term above 0
        return {"loss_cpr": self.beta * (most - channel_entropy(heatmaps))}
