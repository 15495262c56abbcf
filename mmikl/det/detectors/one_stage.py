"""Detectors with one dense head, which scores each class by itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.detectors import RetinaNet, RTMDet
from torch import Tensor

from mmikl.core.growth import RowNames
from mmikl.det.assigner import PointsAwareAssigner, UnknownAwareAssigner
from mmikl.det.detectors.base import NO_CHANCE, IncrementalDetector, wrong_part
from mmikl.det.distances import by_place
from mmikl.det.passes import DenseTeacherPass
from mmikl.methods import Batch, Outputs
from mmikl.methods.student import Ability
from mmikl.networks.measures import flattened
from mmikl.registry import MODELS


class OneStageStudent(IncrementalDetector):
    """The stock head and loss. A new class starts with the head's own initial rows, which find nothing."""

    abilities = (Ability.INDEPENDENT_OUTPUTS, Ability.DENSE_HEAD)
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
        rows = [(anchor, name) for anchor in range(self.anchors) for name in labels]
        return {key: rows for key in self.state_dict() if key.startswith(f"bbox_head.{self.class_layer}.")}

    def student_pass(self, batch: Batch) -> Outputs:
        features = self.features(self, batch)
        return Outputs(features, self.bbox_head(features))

    def teacher_pass(self, teacher: Any, batch: Batch) -> Outputs:
        features = self.features(teacher, batch)
        return Outputs(features, DenseTeacherPass(teacher, features, batch.samples))

    def output_vector(self, network: Any, batch: Batch) -> Tensor:
        return flattened(network.bbox_head(self.features(network, batch)))

    @property
    def anchors(self) -> int:
        """How many places each cell of a map has."""
        return self.bbox_head.num_base_priors

    def places(self, maps: Any) -> Tensor:
        """(places, 2): where each lies in the image, given the head's outputs."""
        sizes, device = [level.shape[2:] for level in maps[0]], maps[0][0].device
        priors = torch.cat(self.bbox_head.prior_generator.grid_priors(sizes, device=device))
        return priors if priors.shape[1] == 2 else (priors[:, :2] + priors[:, 2:]) / 2

    def log_scores(self, maps: Any, classes: int) -> Tensor:
        """(B, places, classes): the logarithm of each score, given the outputs of this head or of the old one."""
        return F.logsigmoid(by_place(maps[0], classes))

    def _unknown_classes(self, batch: Batch, imitated: bool = True) -> Tensor:
        """(B, K): the classes that an image's boxes say nothing about, with or without those that are ``imitated``."""
        old = torch.arange(len(self.step.labels.names), device=batch.inputs.device) < len(self.step.labels.old)
        unknown = self.unsearched(batch) | (old & self.locked)
        if imitated and "imitated" in batch.samples[0]:
            return unknown | torch.stack([sample.imitated for sample in batch.samples])
        return unknown

    def _stock_losses(self, maps: Any, batch: Batch, hidden: Tensor) -> dict[str, Tensor]:
        """The head's own losses, in which the classes that are ``hidden`` (B, K) have no part."""
        labelled, metas = [s.gt_instances for s in batch.samples], [s.metainfo for s in batch.samples]
        ignored = [sample.get("ignored_instances") for sample in batch.samples]
        scores, *others = maps
        if hidden.any():
            scores = [level.masked_fill(hidden.repeat(1, self.anchors)[..., None, None], NO_CHANCE) for level in scores]
        losses = self.bbox_head.loss_by_feat(scores, *others, labelled, metas, ignored)
        return {
            name: terms if isinstance(terms, Tensor) else torch.stack(terms).sum() for name, terms in losses.items()
        }

    def task_losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        return self._stock_losses(outputs.head, batch, self._unknown_classes(batch))


@MODELS.register_module()
class IncrementalRetinaNet(OneStageStudent, RetinaNet):
    heads = ("RetinaHead", "RetinaSepBNHead")
    class_layer = "retina_cls"


@MODELS.register_module()
class IncrementalRTMDet(OneStageStudent, RTMDet):
    heads = ("RTMDetSepBNHead", "RTMDetHead")
    class_layer = "rtm_cls"
    assigner = PointsAwareAssigner
