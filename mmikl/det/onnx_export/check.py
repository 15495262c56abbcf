"""Compares the boxes of an ONNX file with those that MMDetection predicts."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from mmdet.models.roi_heads.mask_heads.fcn_mask_head import _do_paste_mask
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData

from mmikl.det.onnx_export.graph import DetectorGraph
from mmikl.det.onnx_export.pixels import Preparation
from mmikl.det.passes import LOWEST_SCORE
from mmikl.networks.onnx_files import TOLERANCE, run_onnx


@dataclass(frozen=True)
class Comparison:
    """The gap and the class of each pair of boxes that agree, and how many boxes of either side have no partner."""

    gaps: list[float]
    labels: list[int]
    lone: int


def compared(contents: bytes, graph: DetectorGraph, image: np.ndarray) -> Comparison:
    """On the image, and on the image on its side, in case the trace holds for one shape alone."""
    pictures = [_picture(graph.prepare, each) for each in (image, image.swapaxes(0, 1))]
    gaps, labels, lone = [], [], 0
    for picture, outputs in zip(pictures, run_onnx(contents, *pictures), strict=True):
        expected = _predicted(graph, picture)
        pairs = paired(outputs, expected, max(picture.shape))
        for ours, theirs, gap in pairs:
            if graph.with_masks:
                threshold = graph.network.roi_head.test_cfg.mask_thr_binary
                gap = max(gap, mask_gap(outputs[3][ours], expected.bboxes[theirs], expected.masks[theirs], threshold))
            if gap <= TOLERANCE:
                gaps.append(gap)
                labels.append(int(expected.labels[theirs]))
        lone += len(outputs[0]) + len(expected)
    return Comparison(gaps, labels, lone - 2 * len(gaps))


def paired(outputs: list[np.ndarray], expected: InstanceData, side: int) -> list[tuple[int, int, float]]:
    """The rows of boxes that agree, and their gap: that of their scores, or of their corners as a share of ``side``."""
    (corners, scores, labels), pairs = outputs[:3], []
    free = np.ones(len(scores), bool)
    for theirs, (box, score, label) in enumerate(zip(expected.bboxes, expected.scores, expected.labels, strict=True)):
        gaps = np.maximum(np.abs(corners - box.numpy()).max(1) / side, np.abs(scores - score.item()))
        if (near := np.flatnonzero(free & (labels == label.item()) & (gaps <= TOLERANCE))).size:
            ours = int(near[gaps[near].argmin()])
            free[ours] = False
            pairs.append((ours, theirs, float(gaps[ours])))
    return pairs


def mask_gap(probabilities: np.ndarray, box: torch.Tensor, expected: torch.Tensor, threshold: float) -> float:
    """How far on the wrong side of the threshold a mask gets, once it is laid over the image as the host does."""
    pasted, window = _do_paste_mask(torch.from_numpy(probabilities)[None, None], box[None], *expected.shape)
    wrong = (pasted[0] >= threshold) != expected[window]
    return float((pasted[0][wrong] - threshold).abs().max()) if wrong.any() else 0.0


def _picture(prepare: Preparation, image: np.ndarray) -> np.ndarray:
    """At exactly twice the network's size. OpenCV rounds as it resizes and ONNX does not, but here both are exact."""
    image = np.ascontiguousarray(image)
    image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if prepare.grey else image
    return prepare.resize(dict(img=image))["img"].repeat(2, 0).repeat(2, 1) if prepare.resize else image


def _predicted(graph: DetectorGraph, picture: np.ndarray) -> InstanceData:
    shape, network = picture.shape[:2], graph.network
    loaded: dict[str, Any] = dict(img=picture, img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0))
    sample = graph.prepare.transforms(loaded | dict(img_id=0, img_path=None))
    with torch.no_grad():
        found = network.test_step(pseudo_collate([sample]))[0].pred_instances
    return found[found.scores >= LOWEST_SCORE]
