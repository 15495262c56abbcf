"""From the queries of a DETR to its boxes."""

from types import SimpleNamespace
from typing import Any

from mmdet.models.dense_heads import ConditionalDETRHead, DABDETRHead, DeformableDETRHead, DETRHead
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from torch import Tensor

from mmikl.det.onnx_export.boxes import Boxes, clipped
from mmikl.det.onnx_export.parts import known_kind
from mmikl.det.onnx_export.pixels import Frame

_HEADS = (DETRHead, ConditionalDETRHead, DABDETRHead, DeformableDETRHead)


def query_boxes(detector: Any, features: tuple[Tensor, ...], frame: Frame) -> Boxes:
    """In the image's pixels, best first. While it is exported, the host attends to all of the frame."""
    head, shape = detector.bbox_head, frame.inputs.shape[2:]
    known_kind(head, _HEADS, "predict", "predict_by_feat", "_predict_by_feat_single")
    states = detector.forward_transformer(features, [SimpleNamespace(batch_input_shape=shape, img_shape=shape)])
    logits, centred = (layers[-1, 0] for layers in head(**states))
    most = head.test_cfg.get("max_per_img", detector.num_queries)
    if head.loss_cls.use_sigmoid:
        scores, pairs = logits.sigmoid().flatten().topk(most)
        rows, labels = pairs // head.num_classes, pairs % head.num_classes
    else:
        scores, labels = logits.softmax(1)[:, :-1].max(1)
        scores, rows = scores.topk(most)
        labels = labels[rows]
    corners = clipped(bbox_cxcywh_to_xyxy(centred[rows]) * frame.limits, frame.limits)
    return Boxes(corners, scores, labels).over(frame.scale)
