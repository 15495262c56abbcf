"""Decoding, choosing and suppressing boxes, in operations whose trace holds for any number of them, even none."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torchvision
from mmdet.models.task_modules import DeltaXYWHBBoxCoder, DistancePointBBoxCoder
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from mmikl.det.onnx_export.parts import NoOnnxForm, known_kind

_NMS_KEYS = {"type", "iou_threshold", "class_agnostic", "split_thr"}


class Boxes(NamedTuple):
    """(N, 4) corners, and (N,) scores and classes."""

    corners: Tensor
    scores: Tensor
    labels: Tensor

    def at(self, rows: Tensor) -> "Boxes":
        return Boxes(*(each.index_select(0, rows) for each in self))

    def where(self, kept: Tensor) -> "Boxes":
        return self.at(rows_where(kept))

    def over(self, scale: Tensor) -> "Boxes":
        return self._replace(corners=self.corners / scale)


def joined(parts: Sequence[Boxes]) -> Boxes:
    return Boxes(*map(torch.cat, zip(*parts, strict=True)))


def rows_where(kept: Tensor) -> Tensor:
    return kept.nonzero()[:, 0]


def best_pairs(scores: Tensor, least: float, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """The values, rows and columns of the (N, K) scores above ``least``: the ``most`` best, if that is positive."""
    flat = scores.flatten()
    if most > 0:  # the filler makes sure that there are as many
        places = torch.cat([flat, torch.full((most,), -1.0)]).topk(most)
        chosen = places.indices[rows_where(places.values > max(least, -1))]
    else:
        chosen = rows_where(flat > least)
    return flat[chosen], chosen // scores.shape[1], chosen % scores.shape[1]


def decoded(coder: Any, priors: Any, deltas: Tensor, limits: Tensor) -> Tensor:
    """The host's coders clip with a module of MMDetection 2 while they are exported, so that is done here."""
    known_kind(coder, [DeltaXYWHBBoxCoder, DistancePointBBoxCoder], "decode")
    corners = get_box_tensor(coder.decode(get_box_tensor(priors), deltas))
    return clipped(corners, limits) if coder.clip_border else corners


def clipped(corners: Tensor, limits: Tensor) -> Tensor:
    return torch.minimum(corners.clamp(min=0), limits)


def large_enough(boxes: Boxes, settings: Mapping[str, Any]) -> Boxes:
    if (least := settings.get("min_bbox_size", -1)) < 0:
        return boxes
    sides = boxes.corners[:, 2:] - boxes.corners[:, :2]
    return boxes.where((sides[:, 0] > least) & (sides[:, 1] > least))


def suppressed(boxes: Boxes, nms: Mapping[str, Any], most: int = -1) -> Boxes:
    """What NMS leaves within each class, best first."""
    if nms.get("type", "nms") != "nms":
        raise NoOnnxForm(f"{nms['type']} in test_cfg")
    if unknown := sorted(set(nms) - _NMS_KEYS):
        raise NoOnnxForm(f"NMS with {unknown[0]} in test_cfg")
    corners = boxes.corners
    if not nms.get("class_agnostic"):  # each class moves to a place of its own
        span = torch.cat([corners.flatten(), torch.zeros(1)]).max() + 1
        corners = corners + (boxes.labels.float() * span)[:, None]
    kept = torchvision.ops.nms(corners, boxes.scores, float(nms["iou_threshold"]))
    return boxes.at(kept[:most] if most > 0 else kept)
