"""Detectors with one dense head, which scores each class by itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models.detectors import RetinaNet, RTMDet
from torch import Tensor

from mmikl.core.growth import RowNames
from mmikl.det.assigner import PointsAwareAssigner, UnknownAwareAssigner
from mmikl.det.detectors.base import NO_CHANCE, IncrementalDetector, is_unlabelled, wrong_part
from mmikl.det.passes import DenseTeacherPass
from mmikl.engine.incremental import flattened
from mmikl.methods import Batch, Outputs
from mmikl.registry import MODELS


class OneStageStudent(IncrementalDetector):
    """The stock head and loss. A new class starts with the head's own initial rows, which find nothing."""

    abilities = ("independent outputs",)
    #: The types of head that fit, and their module that has a row for each anchor and class.
    heads: tuple[str, ...]
    class_layer: str
    assigner: type[UnknownAwareAssigner] = UnknownAwareAssigner

    @classmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        head = model.get("bbox_head") or {}
        softmax = not head.get("loss_cls", dict(use_sigmoid=True)).get("use_sigmoid")
        return wrong_part((head, cls.heads)) or ("needs a loss_cls with use_sigmoid=True" if softmax else None)

    @classmethod
    def class_heads(cls, model: Mapping[str, Any]) -> list[dict[str, Any]]:
        return [model["bbox_head"]]

    @classmethod
    def rate_factors(cls) -> dict[str, float]:
        # A new class's rows are narrow and start far below the threshold. At the common rate they lag a whole step.
        return {f".{cls.class_layer}.": 10.0}

    def wrap_assigners(self) -> None:
        self.bbox_head.assigner = self.assigner(self.bbox_head.assigner)

    def row_names(self, labels: Sequence[str]) -> RowNames:
        rows = [(anchor, name) for anchor in range(self.bbox_head.num_base_priors) for name in labels]
        return {key: rows for key in self.state_dict() if key.startswith(f"bbox_head.{self.class_layer}.")}

    def student_pass(self, batch: Batch) -> Outputs:
        features = self.features(self, batch)
        return Outputs(features, self.bbox_head(features))

    def teacher_pass(self, teacher: Any, batch: Batch) -> Outputs:
        features = self.features(teacher, batch)
        return Outputs(features, DenseTeacherPass(teacher, features, batch.samples))

    def output_vector(self, network: Any, batch: Batch) -> Tensor:
        return flattened(network.bbox_head(self.features(network, batch)))

    def task_losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        labelled, metas = [s.gt_instances for s in batch.samples], [s.metainfo for s in batch.samples]
        ignored = [sample.get("ignored_instances") for sample in batch.samples]
        scores, *others = outputs.head
        if any(flags := [is_unlabelled(sample) for sample in batch.samples]):
            new = [name in self.step.labels.new for name in self.step.labels.names] * self.bbox_head.num_base_priors
            unknown = scores[0].new_tensor([[flag and row for row in new] for flag in flags], dtype=torch.bool)
            scores = [level.masked_fill(unknown[..., None, None], NO_CHANCE) for level in scores]
        by_level = self.bbox_head.loss_by_feat(scores, *others, labelled, metas, ignored)
        return {name: torch.stack(terms).sum() for name, terms in by_level.items()}


@MODELS.register_module()
class IncrementalRetinaNet(OneStageStudent, RetinaNet):
    heads = ("RetinaHead", "RetinaSepBNHead")
    class_layer = "retina_cls"


@MODELS.register_module()
class IncrementalRTMDet(OneStageStudent, RTMDet):
    heads = ("RTMDetSepBNHead", "RTMDetHead")
    class_layer = "rtm_cls"
    assigner = PointsAwareAssigner
