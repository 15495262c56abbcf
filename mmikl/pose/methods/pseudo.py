"""The old model's points as labels."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mmikl.methods import Batch, Method, Outputs, Step
from mmikl.methods.student import Ability
from mmikl.pose.methods.relabelling import relabelled
from mmikl.registry import METHODS


@METHODS.register_module()
class PseudoKeypoints(Method[Tensor, Tensor]):
    """The old model's confident points become ordinary labels, as in DeepLabCut's memory replay.

    They are predicted on each augmented batch, and a point that is labelled keeps its label.

    Args:
        threshold: The confidence above which a point is taken.
        weight: Of such a point, where a labelled one has 1.
    """

    task = "pose"
    needs = Ability.HEATMAPS
    weight_option = "weight"

    def __init__(self, threshold: float = 0.3, weight: float = 0.1) -> None:
        self.threshold, self.weight = float(threshold), float(weight)

    def configure(self, step: Step) -> None:
        self.adapter, self.codec = step.model.adapter, step.model.head.decoder

    def targets(self, batch: Batch, teacher: Callable[[], Outputs[Tensor]]) -> Batch:
        heatmaps, weights = self.adapter.targets(batch)
        heatmaps, old = heatmaps * self.adapter.peak, teacher().head
        for index, maps in enumerate((old.float() * self.adapter.peak).cpu().numpy()):
            points, scores = self.codec.decode(maps)
            sure = (scores - self.adapter.confidence_floor > self.threshold) & np.isfinite(points).all(2)
            encoded = self.codec.encode(np.nan_to_num(points), sure.astype(np.float32))
            taken = torch.as_tensor(encoded["keypoint_weights"][0] > 0).to(old.device) & (
                weights[index, : len(maps)] == 0
            )
            heatmaps[index, : len(maps)][taken] = torch.as_tensor(encoded["heatmaps"]).to(heatmaps)[taken]
            weights[index, : len(maps)][taken] = self.weight
        return relabelled(batch, weights, heatmaps)
