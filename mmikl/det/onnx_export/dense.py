"""From the maps of a one-stage head, or of an RPN, to its boxes."""

from typing import Any

import torch
from mmdet.models.dense_heads import GFLHead, RPNHead, YOLOXHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from torch import Tensor

from mmikl.det.onnx_export.boxes import Boxes, best_pairs, decoded, joined, large_enough, suppressed
from mmikl.det.onnx_export.parts import known_kind
from mmikl.det.onnx_export.pixels import Frame
from mmikl.det.passes import LOWEST_SCORE

_PREDICTING = ("predict", "predict_by_feat", "_predict_by_feat_single", "_bbox_post_process")


def dense_boxes(head: Any, features: tuple[Tensor, ...], frame: Frame) -> Boxes:
    """In the image's pixels."""
    kind, settings = known_kind(head, [BaseDenseHead, GFLHead, YOLOXHead], *_PREDICTING), head.test_cfg
    if kind is YOLOXHead:
        return suppressed(_yolox_candidates(head, features).over(frame.scale), settings.nms)
    boxes = joined(_candidates(head, features, frame, max(settings.get("score_thr", 0), LOWEST_SCORE)))
    return suppressed(large_enough(boxes.over(frame.scale), settings), settings.nms, settings.max_per_img)


def proposals(head: Any, features: tuple[Tensor, ...], frame: Frame) -> Tensor:
    """(N, 4), in the frame's pixels. Each level suppresses its own, as if it were a class."""
    known_kind(head, [RPNHead], *_PREDICTING)
    levels, settings = _candidates(head, features, frame, -1), head.test_cfg
    boxes = joined([level._replace(labels=level.labels + index) for index, level in enumerate(levels)])
    return suppressed(large_enough(boxes, settings), settings.nms, settings.max_per_img).corners


def _rows(level: Tensor, width: int) -> Tensor:
    return level.permute(0, 2, 3, 1).reshape(-1, width)


def _priors(head: Any, maps: list[Tensor], **options: Any) -> list[Tensor]:
    return head.prior_generator.grid_priors([level.shape[-2:] for level in maps], device="cpu", **options)


def _candidates(head: Any, features: tuple[Tensor, ...], frame: Frame, least: float) -> list[Boxes]:
    """Those of each level. A third output of the head, such as centerness, scales the scores of those chosen."""
    logits, deltas, *factors = head(features)
    levels = []
    for index, priors in enumerate(_priors(head, logits)):
        if isinstance(head, GFLHead):
            distances = head.integral(deltas[index].permute(0, 2, 3, 1)) * head.prior_generator.strides[index][0]
            corners = decoded(head.bbox_coder, head.anchor_center(priors), distances, frame.limits)
        else:
            corners = decoded(head.bbox_coder, priors, _rows(deltas[index], 4), frame.limits)
        scores = _scores(head, _rows(logits[index], head.cls_out_channels))
        scores, rows, labels = best_pairs(scores, least, head.test_cfg.get("nms_pre", -1))
        if factors:
            scores = scores * _rows(factors[0][index], 1)[:, 0].sigmoid()[rows]
        levels.append(Boxes(corners[rows], scores, labels))
    return levels


def _scores(head: Any, logits: Tensor) -> Tensor:
    if getattr(head.loss_cls, "custom_cls_channels", False):
        return head.loss_cls.get_activation(logits)
    return logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(1)[:, :-1]


def _yolox_candidates(head: Any, features: tuple[Tensor, ...]) -> Boxes:
    """Each point answers with its best class alone."""
    maps, widths = head(features), (head.cls_out_channels, 4, 1)
    logits, deltas, objectness = (
        torch.cat([_rows(level, width) for level in each]) for each, width in zip(maps, widths, strict=True)
    )
    corners = head._bbox_decode(torch.cat(_priors(head, maps[0], with_stride=True)), deltas)
    best, labels = logits.sigmoid().max(1)
    scores = best * objectness[:, 0].sigmoid()
    return Boxes(corners, scores, labels).where(scores >= max(head.test_cfg.score_thr, LOWEST_SCORE))
