"""MMDetection's other dense heads. Most differ from RetinaNet's in nothing that a step needs to know."""

from typing import Any

import torch
from mmdet.models import detectors
from torch import Tensor

from mmikl.det.detectors.one_stage import OneStageStudent
from mmikl.det.distances import by_place
from mmikl.registry import MODELS

_LEAST_SCORE = 1e-7


class _Dense(OneStageStudent):
    """Their assigners differ too much to be wrapped, so it is their scores that are spared."""

    assigner = None


def _in_pixels(head: Any, distances: list[Tensor]) -> list[Tensor]:
    """Of a head that counts in strides while it trains, and in pixels otherwise."""
    return (
        [level * stride for level, stride in zip(distances, head.strides, strict=True)] if head.training else distances
    )


@MODELS.register_module()
class IncrementalFCOS(_Dense, detectors.FCOS):
    heads = ("FCOSHead", "NASFCOSHead")
    class_layer = "conv_cls"
    shared_factor = True

    def box_outputs(self, head: Any, maps: Any) -> Tensor:
        return by_place(_in_pixels(head, maps[1]) if head.norm_on_bbox else maps[1], 4)


@MODELS.register_module()
class IncrementalNASFCOS(IncrementalFCOS, detectors.NASFCOS):
    pass


@MODELS.register_module()
class IncrementalAutoAssign(_Dense, detectors.AutoAssign):
    heads = ("AutoAssignHead",)
    class_layer = "conv_cls"
    shared_factor = True


@MODELS.register_module()
class IncrementalFOVEA(_Dense, detectors.FOVEA):
    heads = ("FoveaHead",)
    class_layer = "conv_cls"


@MODELS.register_module()
class IncrementalCenterNet(_Dense, detectors.CenterNet):
    heads = ("CenterNetUpdateHead",)
    class_layer = "conv_cls"

    @classmethod
    def fault(cls, model: Any) -> str | None:
        """Its loss has no ``use_sigmoid``, and its head always takes one."""
        return super().fault(dict(bbox_head=dict(type=model["bbox_head"].get("type"))))

    def box_outputs(self, head: Any, maps: Any) -> Tensor:
        return by_place(_in_pixels(head, maps[1]), 4)


@MODELS.register_module()
class IncrementalFSAF(_Dense, detectors.FSAF):
    heads = ("FSAFHead",)
    class_layer = "retina_cls"


@MODELS.register_module()
class IncrementalYOLOF(_Dense, detectors.YOLOF):
    heads = ("YOLOFHead",)
    class_layer = "cls_score"


@MODELS.register_module()
class IncrementalATSS(_Dense, detectors.ATSS):
    heads = ("ATSSHead",)
    class_layer = "atss_cls"
    shared_factor = True


@MODELS.register_module()
class IncrementalDDOD(_Dense, detectors.DDOD):
    heads = ("DDODHead",)
    class_layer = "atss_cls"
    shared_factor = True


@MODELS.register_module()
class IncrementalPAA(_Dense, detectors.PAA):
    heads = ("PAAHead",)
    class_layer = "atss_cls"
    shared_factor = True

    def log_scores(self, maps: Any, classes: int) -> Tensor:
        """It reports the root of the product."""
        return super().log_scores(maps, classes) / 2


@MODELS.register_module()
class IncrementalGFL(_Dense, detectors.GFL):
    heads = ("GFLHead",)
    class_layer = "gfl_cls"

    def box_outputs(self, head: Any, maps: Any) -> Tensor:
        """Each side is the mean of a distribution."""
        spread = by_place(maps[1], maps[1][0].shape[1])
        return head.integral(spread).view(len(spread), -1, 4)


@MODELS.register_module()
class IncrementalVFNet(_Dense, detectors.VFNet):
    heads = ("VFNetHead",)
    class_layer = "vfnet_cls"

    def box_outputs(self, head: Any, maps: Any) -> Tensor:
        """The refined boxes. In training, the first ones come before them."""
        return by_place(maps[-1], 4)


@MODELS.register_module()
class IncrementalRepPointsDetector(_Dense, detectors.RepPointsDetector):
    heads = ("RepPointsHead",)
    class_layer = "reppoints_cls_out"

    def box_outputs(self, head: Any, maps: Any) -> Tensor:
        return by_place(list(map(head.points2bbox, maps[2])) if head.training else maps[1], 4)


@MODELS.register_module()
class IncrementalTOOD(_Dense, detectors.TOOD):
    """Its head gives probabilities where the others give logits, and corners where they give distances."""

    heads = ("TOODHead",)
    class_layer = "tood_cls"
    no_chance = 0.0

    def take_over(self, teacher: Any) -> None:
        """A trained head needs no first epochs with another assigner."""
        super().take_over(teacher)
        self.bbox_head.initial_epoch = 0

    def class_logits(self, maps: Any, classes: int) -> Tensor:
        return by_place(maps[0], classes).logit(_LEAST_SCORE)

    def box_outputs(self, head: Any, maps: Any) -> Tensor:
        levels = zip(maps[1], head.prior_generator.strides, strict=True)
        corners = by_place([level * stride[0] for level, stride in levels], 4)
        return corners - torch.cat([self.places(maps)] * 2, 1)
