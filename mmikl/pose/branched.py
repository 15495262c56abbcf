"""A keypoint model with several heads on one backbone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.structures import InstanceData
from mmpose.models.pose_estimators.base import BasePoseEstimator
from torch import Tensor

from mmikl.networks.branches import Branched
from mmikl.pose.adapters import adapter_for
from mmikl.registry import MODELS


@MODELS.register_module()
class BranchedPoseEstimator(Branched, BasePoseEstimator):
    """A keypoint model with one backbone and several heads, as `lock` writes it. It only predicts.

    Each branch's head has a row for every keypoint up to its own step, and answers for that step's alone.

    Args:
        branches: Configs of ``TopdownPoseEstimator`` without ``backbone``. Each has its own flip test, or none.
    """

    def __init__(self, backbone: Mapping[str, Any], branches: Sequence[Mapping[str, Any]], **estimator: Any) -> None:
        super().__init__(backbone, head=branches[0]["head"], **estimator)
        del self.head  # the base class insists on one
        self.build_branches(backbone, branches)
        self.adapters = [adapter_for(branch["head"]) for branch in branches]
        for branch in self.branches:
            branch.test_cfg.pop("output_keypoint_indices", None)  # it would hide the later branches' keypoints
        counts = [adapter.keypoint_count for adapter in self.adapters]
        self.rows = list(map(slice, [0, *counts], counts))

    def predict(self, inputs: Tensor, data_samples: list[Any]) -> list[Any]:
        flips = [bool(branch.test_cfg.get("flip_test")) for branch in self.branches]
        sides = [self.backbone(inputs), *([self.backbone(inputs.flip(-1))] if any(flips) else [])]
        found = []
        for branch, flip, rows in zip(self.branches, flips, self.rows, strict=True):
            features = list(map(branch.extract_feat, sides)) if flip else branch.extract_feat(sides[0])
            samples = [_up_to(sample, rows.stop) for sample in data_samples]
            found.append(branch.head.predict(features, samples, test_cfg={**branch.test_cfg, "output_heatmaps": False}))
        merged = [self._joined(parts) for parts in zip(*found, strict=True)]
        return self.branches[-1].add_pred_to_datasample(merged, None, data_samples)

    def exported(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """What the heads' decoder reads, with every keypoint from its own branch."""
        maps, outputs = self.backbone(inputs), []
        for branch, adapter, rows in zip(self.branches, self.adapters, self.rows, strict=True):
            outputs.append([each[:, rows] for each in adapter.exported(branch.head(branch.extract_feat(maps)))])
        return tuple(torch.cat(parts, 1) for parts in zip(*outputs, strict=True))

    def _joined(self, parts: Sequence[InstanceData]) -> InstanceData:
        own = list(zip(parts, self.rows, strict=True))
        keys = ("keypoints", "keypoint_scores")
        return InstanceData(**{key: np.concatenate([part[key][:, rows] for part, rows in own], 1) for key in keys})


def _up_to(sample: Any, count: int) -> Any:
    """The sample as the model saw it when it had ``count`` keypoints, before any of them found a later partner."""
    partners = enumerate(sample.metainfo.get("flip_indices", ())[:count])
    return sample.new(metainfo=dict(flip_indices=[other if other < count else own for own, other in partners]))
