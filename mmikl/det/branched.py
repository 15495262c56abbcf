"""A detector with several necks and heads on one backbone."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models.detectors import BaseDetector
from mmengine.structures import InstanceData
from torch import Tensor

from mmikl.core.config_text import ConfigData
from mmikl.core.growth import only_rows
from mmikl.det.classes import class_count
from mmikl.networks.branches import Branched
from mmikl.networks.building import build_network
from mmikl.registry import MODELS


def _numbered_from(first: int, found: InstanceData) -> InstanceData:
    masks = dict(masks=found.masks) if "masks" in found else {}
    return InstanceData(bboxes=found.bboxes, scores=found.scores, labels=found.labels + first, **masks)


@MODELS.register_module()
class BranchedDetector(Branched, BaseDetector):
    """A detector with one backbone and a neck and head for each step, as `lock` writes it. It only predicts.

    Each branch finds its own classes, with its own suppression and its own limit on their number. So a new box never
    displaces an old one.

    Args:
        branches: Configs of stock detectors without ``backbone``, in the order of their classes.
    """

    def __init__(self, backbone: Mapping[str, Any], branches: Sequence[Mapping[str, Any]], **detector: Any) -> None:
        super().__init__(**detector)
        self.build_branches(backbone, branches)
        self.counts = [class_count(dict(branch)) or 0 for branch in branches]

    def extract_feat(self, batch_inputs: Tensor) -> Any:
        return self.backbone(batch_inputs)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: list[Any] | None = None) -> tuple[Any, ...]:
        maps = self.extract_feat(batch_inputs)
        return tuple(branch._forward(maps, batch_data_samples) for branch in self.branches)

    def predict(self, batch_inputs: Tensor, batch_data_samples: list[Any], rescale: bool = True) -> list[Any]:
        maps, found = self.extract_feat(batch_inputs), []
        for index, branch in enumerate(self.branches):
            samples = branch.predict(maps, [sample.new() for sample in batch_data_samples], rescale=rescale)
            found.append([_numbered_from(sum(self.counts[:index]), sample.pred_instances) for sample in samples])
        joined = map(InstanceData.cat, map(list, zip(*found, strict=True)))
        ranked = [each[each.scores.argsort(descending=True, stable=True)] for each in joined]
        return BaseDetector.add_pred_to_datasample(self, batch_data_samples, ranked)


def own_branch(
    model: ConfigData, student: ConfigData, weights: dict[str, torch.Tensor]
) -> tuple[ConfigData, dict[str, torch.Tensor]]:
    """A locked student's stock config and weights, without the rows of the old classes."""
    network: Any = build_network(student, "The step")
    labels = network.step.labels
    own = only_rows(weights, network.row_names(labels.names), network.row_names(labels.new))
    return network.for_classes(model, len(labels.new)), own
