"""From a two-stage detector's proposals to its boxes, and from those to their masks."""

from typing import Any

import torch
import torchvision
from mmcv.ops import RoIAlign
from mmdet.models.roi_heads import BBoxHead, CascadeRoIHead, FCNMaskHead, SingleRoIExtractor, StandardRoIHead
from torch import Tensor

from mmikl.det.onnx_export.boxes import Boxes, best_pairs, decoded, rows_where, suppressed
from mmikl.det.onnx_export.parts import NoOnnxForm, known_kind
from mmikl.det.onnx_export.pixels import Frame
from mmikl.det.passes import LOWEST_SCORE

_PREDICTING = ("predict", "predict_bbox", "predict_mask", "_bbox_forward", "_mask_forward", "_refine_roi")


def region_boxes(head: Any, features: tuple[Tensor, ...], regions: Tensor, frame: Frame) -> Boxes:
    """In the image's pixels. A cascade refines the regions at each stage, and averages its stages' logits."""
    stages, logits = _stages(head, "bbox"), []
    for extractor, stage in stages:
        known_kind(stage, [BBoxHead], "predict_by_feat", "_predict_by_feat_single", "regress_by_class")
        if not stage.with_reg:
            raise NoOnnxForm(f"{type(stage).__name__} without box regression")
        own, deltas = stage(_pooled(head, extractor, features, regions))
        logits.append(own)
        if stage is not stages[-1][1]:
            best = (stage.loss_cls.get_activation(own) if stage.custom_activation else own)[:, :-1].argmax(1)
            regions = _regressed(stage, regions, deltas, torch.arange(best.shape[0]), best, frame)
    mean, settings = torch.stack(logits).mean(0), head.test_cfg
    scores = stage.loss_cls.get_activation(mean) if stage.custom_cls_channels else mean.softmax(1)
    scores, rows, labels = best_pairs(scores[:, :-1], max(settings.score_thr, LOWEST_SCORE), -1)
    boxes = Boxes(_regressed(stage, regions, deltas, rows, labels, frame), scores, labels)
    return suppressed(boxes.over(frame.scale), settings.nms, settings.max_per_img)


def region_masks(head: Any, features: tuple[Tensor, ...], boxes: Boxes, frame: Frame) -> Tensor:
    """(N, S, S) probabilities, each of which spans its box."""
    regions, labels, masks = _with_a_spare(boxes.corners * frame.scale), _with_a_spare(boxes.labels), []
    for extractor, stage in _stages(head, "mask"):
        known_kind(stage, [FCNMaskHead], "predict_by_feat", "_predict_by_feat_single")
        logits = stage(_pooled(head, extractor, features, regions))
        masks.append(logits[:, 0] if stage.class_agnostic else logits[torch.arange(labels.shape[0]), labels])
    return torch.stack(masks).sigmoid().mean(0)[:-1]


def _stages(head: Any, output: str) -> list[tuple[Any, Any]]:
    """Each RoI extractor with its head."""
    kind = known_kind(head, [StandardRoIHead, CascadeRoIHead], *_PREDICTING)
    parts = getattr(head, f"{output}_roi_extractor"), getattr(head, f"{output}_head")
    return list(zip(*parts, strict=True)) if kind is CascadeRoIHead else [parts]


def _with_a_spare(rows: Tensor) -> Tensor:
    """With one more row, of zeros, for operations that onnxruntime cannot do on none."""
    return torch.cat([rows, rows.new_zeros((1, *rows.shape[1:]))])


def _regressed(stage: Any, regions: Tensor, deltas: Tensor, rows: Tensor, labels: Tensor, frame: Frame) -> Tensor:
    """The boxes of these regions, each as one of these classes."""
    own = deltas.reshape(-1, 4)[rows if stage.reg_class_agnostic else rows * stage.num_classes + labels]
    return decoded(stage.bbox_coder, _with_a_spare(regions[rows]), _with_a_spare(own), frame.limits)[:-1]


def _pooled(head: Any, extractor: Any, features: tuple[Tensor, ...], regions: Tensor) -> Tensor:
    """Each region's features, from the level that suits its size."""
    known_kind(extractor, [SingleRoIExtractor], "forward")
    rois = torch.cat([torch.zeros_like(regions[:, :1]), regions], 1)
    levels, pooled, taken = extractor.map_roi_levels(rois, extractor.num_inputs), [], []
    for index, layer in enumerate(extractor.roi_layers):
        if type(layer) is not RoIAlign or layer.pool_mode != "avg":
            raise NoOnnxForm(f"{type(layer).__name__}, which is not an averaging RoIAlign")
        taken.append(rows_where(levels == index))
        options = layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned
        pooled.append(torchvision.ops.roi_align(features[index], rois[taken[-1]], *options))
    in_order = torch.cat(pooled)[torch.cat(taken).argsort()]
    return head.shared_head(in_order) if head.with_shared_head else in_order
