"""Spatial feature distillation: PLOP's local POD."""

import math
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mmikl.methods import Context, Method, Outputs, Step
from mmikl.methods.student import Ability
from mmikl.pose.losses import MAP_SIDE
from mmikl.registry import METHODS

_GRIDS = (1, 2, 4)
_STAGE = re.compile(r"(layer|stage)\d+")


def local_pod(maps: Tensor) -> Tensor:
    """(B, C, H, W) to (B, N): the row and column means of the squared maps, in each region of each grid."""
    squared, means = maps.float().square(), []
    for grid in _GRIDS:
        means += [columns.mean(3) for columns in squared.tensor_split(grid, 3) if columns.numel()]
        means += [rows.mean(2) for rows in squared.tensor_split(grid, 2) if rows.numel()]
    return torch.cat(means, 2).flatten(1)


def _maps(output: Any) -> Iterator[Tensor]:
    for each in [output] if isinstance(output, Tensor) else output:
        yield from [each] if isinstance(each, Tensor) else _maps(each)


@METHODS.register_module()
class SFD(Method[Tensor, Tensor]):
    """Douillard et al., "PLOP: Learning without Forgetting for Continual Semantic Segmentation", 2021.

    The L2 distance between the student's and the teacher's local POD, averaged over the tapped maps and scaled by
    sqrt(all keypoints / new ones). Ours: the maps are the backbone's stages and the old heatmaps, and the distance,
    which grows with the square root of their height plus width, is scaled to that of 64x64 heatmaps.
    """

    task = "pose"
    needs = Ability.HEATMAPS
    weight_option = "alpha"

    def __init__(self, alpha: float = 10.0) -> None:
        self.alpha = float(alpha)

    def taps(self, step: Step) -> tuple[str, ...]:
        stages = (name for name, _ in step.model.backbone.named_children() if _STAGE.fullmatch(name))
        return tuple(f"backbone.{name}" for name in stages) or ("backbone",)

    def losses(self, context: Context[Tensor, Tensor]) -> dict[str, Tensor]:
        labels, taps = context.step.labels, self.taps(context.step)

        def embeddings(outputs: Outputs[Tensor]) -> Iterator[Tensor]:
            return map(
                local_pod, _maps([*(outputs.taps[name].output for name in taps), outputs.head[:, : len(labels.old)]])
            )

        pairs = zip(embeddings(context.student), embeddings(context.teacher()), strict=True)
        distance = torch.stack([(ours - theirs).norm(dim=1) for ours, theirs in pairs]).mean()
        growth, size = len(labels.names) / max(len(labels.new), 1), sum(context.student.head.shape[2:]) / (2 * MAP_SIDE)
        return {"loss_sfd": self.alpha * math.sqrt(growth / size) * context.step.model.loss_unit * distance}
