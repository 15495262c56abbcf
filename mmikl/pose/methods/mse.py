"""The plainest distillation of heatmaps."""

from torch import Tensor

from mmikl.methods import Context, Method
from mmikl.methods.student import Ability
from mmikl.pose.adapters.base import unlabelled_keypoints
from mmikl.pose.losses import HeatmapErrorLoss
from mmikl.registry import METHODS


@METHODS.register_module()
class MSE(Method[Tensor, Tensor]):
    """Squared error to the old model's heatmaps. With ``alpha`` at 1, an old keypoint weighs as much as a new one."""

    task = "pose"
    needs = Ability.HEATMAPS
    weight_option = "alpha"

    def __init__(self, alpha: float = 1.0) -> None:
        self.loss = HeatmapErrorLoss(alpha)

    def losses(self, context: Context[Tensor, Tensor]) -> dict[str, Tensor]:
        old = len(context.step.labels.old)
        unlabelled = unlabelled_keypoints(context.batch, old)
        return {"loss_mse": self.loss(context.student.head[:, :old], context.teacher().head, unlabelled)}
