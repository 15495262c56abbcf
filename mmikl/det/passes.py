"""What a forward pass of a detector gives its losses and its methods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from mmdet.structures.bbox import bbox2roi
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

#: No detection under this score is reported, or takes part in choosing pseudo-labels.
LOWEST_SCORE = 0.05


@dataclass(frozen=True)
class SampledRois:
    """The N regions that the box head trains on, for a model with K classes.

    Attributes:
        logits: (N, K + 1), the background last.
        labels: (N,), K for the background.
        class_losses, box_losses: (N,), each with the stock normaliser, so that their sums are the stock losses.
    """

    logits: Tensor
    labels: Tensor
    class_losses: Tensor
    box_losses: Tensor


@dataclass(frozen=True)
class StudentPass:
    """``rpn_old`` is the part of the two RPN losses that comes from anchors on old-class boxes."""

    rpn_class_loss: Tensor
    rpn_box_loss: Tensor
    rpn_old: Tensor
    rois: SampledRois


class TeacherPass:
    """The old model's proposals and detections in the batch's own pixels, each computed on first use."""

    def __init__(self, network: Any, features: tuple[Tensor, ...], samples: list[Any]) -> None:
        self.network, self.features, self.samples = network, features, samples

    @cached_property
    def proposals(self) -> list[InstanceData]:
        """For each image, best first."""
        return self.network.rpn_head.predict(self.features, self.samples, rescale=False)

    @cached_property
    def detections(self) -> list[InstanceData]:
        head, metas = self.network.roi_head, [sample.metainfo for sample in self.samples]
        settings = ConfigDict({**head.test_cfg, "score_thr": LOWEST_SCORE})
        return head.predict_bbox(self.features, metas, self.proposals, settings, rescale=False)


class DenseTeacherPass:
    """A one-stage old model's maps, and its detections in the batch's own pixels, computed on first use."""

    def __init__(self, network: Any, features: tuple[Tensor, ...], samples: list[Any]) -> None:
        self.head, self.features, self.samples = network.bbox_head, features, samples

    @cached_property
    def maps(self) -> Any:
        return self.head(self.features)

    @cached_property
    def detections(self) -> list[InstanceData]:
        settings = ConfigDict({**self.head.test_cfg, "score_thr": LOWEST_SCORE})
        metas = [sample.metainfo for sample in self.samples]
        return self.head.predict_by_feat(*self.maps, batch_img_metas=metas, cfg=settings, rescale=False)


def box_head_stages(network: Any) -> list[tuple[int, ...]]:
    """The ``stage`` arguments of :func:`box_head_outputs` for each of a detector's box heads, if it has any."""
    if not hasattr(network, "roi_head"):
        return []
    return [(i,) for i in range(network.roi_head.num_stages)] if hasattr(network.roi_head, "num_stages") else [()]


def box_head_outputs(
    network: Any, features: tuple[Tensor, ...], boxes: list[Tensor], *stage: int
) -> tuple[Tensor, Tensor]:
    """Logits (N, K + 1) and deltas (N, K or 1, 4), in float32 for each image's (n, 4) boxes, at a cascade's stage."""
    results = network.roi_head._bbox_forward(*stage, features, bbox2roi(boxes))
    return results["cls_score"].float(), torch.unflatten(results["bbox_pred"].float(), 1, (-1, 4))
