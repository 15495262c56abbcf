"""Detectors with one dense head, which scores each class by itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.detectors import RetinaNet, RTMDet
from torch import Tensor

from mmikl.det.assigner import PointsAwareAssigner, UnknownAwareAssigner, spared_classes
from mmikl.det.detectors.base import NO_CHANCE, IncrementalDetector, summed, wrong_part
from mmikl.det.distances import by_place
from mmikl.det.passes import DenseTeacherPass
from mmikl.methods import Batch, Outputs
from mmikl.methods.student import Ability
from mmikl.networks.measures import flattened
from mmikl.registry import MODELS, type_name


class OneStageStudent(IncrementalDetector):
    """The stock head and loss. A new class starts with the head's own initial rows, which find nothing."""

    abilities = (Ability.INDEPENDENT_OUTPUTS, Ability.DENSE_HEAD, Ability.ONE_STAGE)
    #: The types of head that fit, and their module that has a row for each anchor and class.
    heads: tuple[str, ...]
    class_layer: str
    #: What keeps ignored boxes out of the background. With None, their classes' scores are hidden inside them.
    assigner: type[UnknownAwareAssigner] | None = UnknownAwareAssigner
    #: Whether the head's third output, such as a centerness, is a logit by whose sigmoid all scores are multiplied.
    shared_factor = False
    #: The head's output for a class that is surely not there.
    no_chance = NO_CHANCE

    @classmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        head = model.get("bbox_head") or {}
        softmax = not head.get("loss_cls", dict(use_sigmoid=True)).get("use_sigmoid")
        return wrong_part((head, cls.heads)) or ("needs a loss_cls with use_sigmoid=True" if softmax else None)

    @classmethod
    def rate_factors(cls) -> dict[str, float]:
        # A new class's rows are narrow and start far below the threshold. At the common rate they lag a whole step.
        return {f".{cls.class_layer}.": 10.0}

    def wrap_assigners(self) -> None:
        if self.assigner:
            self.bbox_head.assigner = self.assigner(self.bbox_head.assigner)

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

    def class_logits(self, maps: Any, classes: int) -> Tensor:
        """(B, places, classes), given the outputs of this head or of the old one."""
        return by_place(maps[0], classes)

    def log_scores(self, maps: Any, classes: int) -> Tensor:
        """(B, places, classes): the logarithm of each score, given the outputs of this head or of the old one."""
        scores = F.logsigmoid(self.class_logits(maps, classes))
        return scores + F.logsigmoid(by_place(maps[2], 1)) if self.shared_factor else scores

    def box_outputs(self, head: Any, maps: Any) -> Tensor:
        """(B, places, n): what a ``head`` says of each place's box, in one form whether or not it is training."""
        return by_place(maps[1], maps[1][0].shape[1] // self.anchors)

    def _hiding(self, maps: Any, batch: Batch, unknown: Tensor) -> list[Tensor]:
        """The head's scores, without the ``unknown`` classes (B, K) and whatever no assigner spares."""
        hidden = [unknown.repeat(1, self.anchors)[..., None, None]] * len(maps[0])
        if not self.assigner and any(len(sample.get("ignored_instances", ())) for sample in batch.samples):
            places = self.places(maps)
            spared = torch.stack([spared_classes(places, sample, unknown.shape[1]) for sample in batch.samples])
            levels = (spared | unknown[:, None]).split([self.anchors * level[0, 0].numel() for level in maps[0]], 1)
            hidden = [
                own.reshape(len(own), *level.shape[2:], -1).permute(0, 3, 1, 2)
                for own, level in zip(levels, maps[0], strict=True)
            ]
        return [level.masked_fill(own, self.no_chance) for level, own in zip(maps[0], hidden, strict=True)]

    def _stock_losses(self, maps: Any, batch: Batch, hidden: Tensor) -> dict[str, Tensor]:
        """The head's own losses, in which the classes that are ``hidden`` (B, K) have no part."""
        if not (check := flattened(maps).sum()).isfinite():  # many heads would stop with a bare assertion
            return dict(loss_cls=check)
        labelled, metas = [s.gt_instances for s in batch.samples], [s.metainfo for s in batch.samples]
        ignored = [sample.get("ignored_instances") if self.assigner else None for sample in batch.samples]
        others = map(list, maps[1:])  # copies, since some heads replace the levels
        return summed(self.bbox_head.loss_by_feat(self._hiding(maps, batch, hidden), *others, labelled, metas, ignored))

    def task_losses(self, outputs: Outputs[Sequence[list[Tensor]]], batch: Batch) -> dict[str, Tensor]:
        return self._stock_losses(outputs.head, batch, self.unknown_classes(batch))


@MODELS.register_module()
class IncrementalRetinaNet(OneStageStudent, RetinaNet):
    heads = ("RetinaHead", "RetinaSepBNHead", "FreeAnchorRetinaHead", "PISARetinaHead")
    class_layer = "retina_cls"

    def wrap_assigners(self) -> None:
        """FreeAnchor's loss asks no assigner."""
        if type_name(self.bbox_head) == "FreeAnchorRetinaHead":
            self.assigner = None
        super().wrap_assigners()


@MODELS.register_module()
class IncrementalRTMDet(OneStageStudent, RTMDet):
    heads = ("RTMDetSepBNHead", "RTMDetHead")
    class_layer = "rtm_cls"
    assigner = PointsAwareAssigner
