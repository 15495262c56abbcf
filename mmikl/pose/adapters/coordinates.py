"""Heads that give each keypoint's coordinates, as shares of the input's sides."""

from typing import Any

from torch import Tensor, nn

from mmikl.methods import Batch, Outputs
from mmikl.pose.adapters.base import HeadAdapter, instance_labels
from mmikl.registry import HEAD_ADAPTERS


@HEAD_ADAPTERS.register_module(name="RegressionHead")
class RegressionHeadAdapter(HeadAdapter):
    """Methods see (B, K, 2) coordinates. Labels and the teacher are both matched by L1, so that they weigh alike."""

    count_key = "num_joints"
    rows_per_keypoint = 2
    output_names = ("coordinates",)

    def row_layers(self, head: nn.Module) -> list[str]:
        return ["fc"]

    def task_loss(self, head: Any, outputs: Outputs[Tensor], batch: Batch) -> Tensor:
        errors = self.distance(head, outputs.head, instance_labels(batch, "keypoint_labels"))
        return (errors * instance_labels(batch)).sum(1).mean()

    def distance(self, head: Any, student: Any, teacher: Any) -> Tensor:
        return (student[:, : teacher.shape[1]].float() - teacher).abs().sum(2)


@HEAD_ADAPTERS.register_module(name=["IntegralRegressionHead", "DSNTHead"])
class IntegralHeadAdapter(RegressionHeadAdapter):
    """Coordinates as the expectation of a heatmap. Only the coordinates are trained."""

    rows_per_keypoint = 1

    def row_layers(self, head: nn.Module) -> list[str]:
        return ["final_layer", "simplebaseline_head.final_layer"]

    def result(self, raw: Any) -> Tensor:
        return raw[0]


@HEAD_ADAPTERS.register_module(name="RLEHead")
class RLEHeadAdapter(RegressionHeadAdapter):
    """Methods see (B, K, 4): the coordinates, and the logits of their spreads, which are the confidence."""

    rows_per_keypoint = 4

    def training_loss(self) -> dict[str, Any]:
        return dict(loss={**self.config.get("loss", dict(type="RLELoss")), "use_target_weight": True})

    def task_loss(self, head: Any, outputs: Outputs[Tensor], batch: Batch) -> Tensor:
        targets, weights = instance_labels(batch, "keypoint_labels"), instance_labels(batch)
        return head.loss_module(*outputs.head.float().split(2, 2), targets, weights[..., None])

    def distance(self, head: Any, student: Any, teacher: Any) -> Tensor:
        # The likelihood measures a miss in spreads, so the distance does too.
        gaps = (student[:, : teacher.shape[1]].float() - teacher).abs()
        return (gaps[..., :2] / teacher[..., 2:].float().sigmoid().clamp(min=1e-3) + gaps[..., 2:]).sum(2)
