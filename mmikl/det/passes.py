"""What a forward pass of a detector gives its losses and its methods."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import bbox2roi
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from mmikl.networks.measures import input_channels

#: No detection under this score is reported, or takes part in choosing pseudo-labels.
LOWEST_SCORE = 0.05
_PROBE_SIDE = 256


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


class DetectorPass(ABC):
    """What a detector that is not training makes of its features. Each result is computed on first use."""

    def __init__(self, network: Any, features: tuple[Tensor, ...], samples: list[Any]) -> None:
        self.network, self.features, self.samples = network, features, samples

    @cached_property
    @abstractmethod
    def detections(self) -> list[InstanceData]:
        """For each image, in the batch's own pixels."""


class TeacherPass(DetectorPass):
    """Of a two-stage detector."""

    @cached_property
    def proposals(self) -> list[InstanceData]:
        """For each image, best first."""
        return self.network.rpn_head.predict(self.features, self.samples, rescale=False)

    @cached_property
    def detections(self) -> list[InstanceData]:
        head, metas = self.network.roi_head, [sample.metainfo for sample in self.samples]
        settings = ConfigDict({**head.test_cfg, "score_thr": LOWEST_SCORE})
        return head.predict_bbox(self.features, metas, self.proposals, settings, rescale=False)


class DenseTeacherPass(DetectorPass):
    """Of a detector with a dense head."""

    @cached_property
    def maps(self) -> Any:
        return self.network.bbox_head(self.features)

    @cached_property
    def detections(self) -> list[InstanceData]:
        settings = ConfigDict({**self.network.bbox_head.test_cfg, "score_thr": LOWEST_SCORE})
        metas = [sample.metainfo for sample in self.samples]
        return self.network.bbox_head.predict_by_feat(*self.maps, batch_img_metas=metas, cfg=settings, rescale=False)


class PlainTeacherPass(DetectorPass):
    """Of a detector whose head is known only to predict."""

    @cached_property
    def detections(self) -> list[InstanceData]:
        found = self.network.bbox_head.predict(self.features, self.samples, rescale=False)
        return [each[each.scores >= LOWEST_SCORE] for each in found]


class Proposals(NamedTuple):
    """A transformer's encoder at each of N places: logits (B, N, K), its box layer's outputs, and its centres."""

    logits: Tensor
    shifts: Tensor
    centres: Tensor


@dataclass(frozen=True)
class QueryPass:
    """What a transformer's Q queries give after each of the decoder's L layers. Denoising queries are left out.

    Attributes:
        logits: (L, B, Q, K), or K + 1 under a softmax.
        boxes: (L, B, Q, 4): centres and sizes, as shares of each image's sides.
        proposals: Only where the encoder proposes the queries.
        head_inputs: The arguments of the stock head's ``loss``.
    """

    logits: Tensor
    boxes: Tensor
    proposals: Proposals | None
    head_inputs: dict[str, Any]


@contextmanager
def _proposing(network: Any) -> Iterator[list[Proposals]]:
    """Yields a list that gets the encoder's proposals, of which the stock model keeps only the best."""
    found: list[Proposals] = []

    def recorded(*arguments: Any, **options: Any) -> tuple[Tensor, Tensor]:
        memory, priors = type(network).gen_encoder_output_proposals(network, *arguments, **options)
        logits, shifts = (each[-1](memory) for each in (network.bbox_head.cls_branches, network.bbox_head.reg_branches))
        found.append(Proposals(logits, shifts, (shifts.detach() + priors)[..., :2].sigmoid()))
        return memory, priors

    network.gen_encoder_output_proposals = recorded
    try:
        yield found
    finally:
        del network.gen_encoder_output_proposals


@torch.no_grad()
def least_side(network: Any) -> int:
    """Of a square image with as many places as the network, in eval mode, picks queries from. 0 if it picks none."""
    if not getattr(network, "as_two_stage", False):
        return 0
    blank = next(network.parameters()).new_zeros(1, input_channels(network), _PROBE_SIDE, _PROBE_SIDE)
    places = sum(level[0, 0].numel() for level in network.extract_feat(blank))
    return math.ceil(_PROBE_SIDE * math.sqrt(network.num_queries / places))


def query_pass(network: Any, features: tuple[Tensor, ...], samples: list[Any], for_loss: bool = False) -> QueryPass:
    """Run a DETR's transformer and head. Only ``for_loss`` do they need the samples' labels."""
    training, network.training = network.training, for_loss  # of the detector alone, and not of its layers
    try:
        with _proposing(network) as proposals:
            given = network.forward_transformer(features, samples)
    finally:
        network.training = training
    logits, boxes = network.bbox_head(*(given[key] for key in ("hidden_states", "references") if key in given))
    first = (given.get("dn_meta") or {}).get("num_denoising_queries", 0)
    return QueryPass(logits[:, :, first:], boxes[:, :, first:], next(iter(proposals), None), given)


class QueryTeacherPass(DetectorPass):
    """Of a DETR."""

    @cached_property
    def queries(self) -> QueryPass:
        return query_pass(self.network, self.features, self.samples)

    @cached_property
    def detections(self) -> list[InstanceData]:
        metas = [sample.metainfo for sample in self.samples]
        found = self.network.bbox_head.predict_by_feat(self.queries.logits, self.queries.boxes, metas, rescale=False)
        return [each[each.scores >= LOWEST_SCORE] for each in found]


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
