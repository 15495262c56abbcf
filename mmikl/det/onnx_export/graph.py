"""A whole detector as one module to trace."""

from typing import Any

from mmdet.models.detectors import DetectionTransformer, SingleStageDetector, TwoStageDetector
from torch import Tensor, nn

from mmikl.det.onnx_export.boxes import Boxes, joined
from mmikl.det.onnx_export.dense import dense_boxes, proposals
from mmikl.det.onnx_export.parts import NoOnnxForm, known_kind
from mmikl.det.onnx_export.pixels import Frame, Preparation
from mmikl.det.onnx_export.queries import query_boxes
from mmikl.det.onnx_export.regions import region_boxes, region_masks
from mmikl.det.passes import LOWEST_SCORE
from mmikl.networks.branches import Branched


class DetectorGraph(nn.Module):
    """An image in, and out its boxes, scores and classes, best first, and their masks if ``with_masks``."""

    def __init__(self, network: Any, pipeline: list[dict[str, Any]]) -> None:
        super().__init__()
        self.network, self.branched = network, isinstance(network, Branched)
        self.detectors: list[Any] = list(network.branches) if self.branched else [network]
        for detector in self.detectors:
            kind = known_kind(detector, [SingleStageDetector, TwoStageDetector, DetectionTransformer], "predict")
            if kind is TwoStageDetector and not detector.with_rpn:
                raise NoOnnxForm("need for proposals from elsewhere")
        self.prepare = Preparation(pipeline, network.data_preprocessor)
        self.has_masks = any(detector.with_mask for detector in self.detectors)
        self.with_masks = self.has_masks and not self.branched

    def axes(self) -> dict[str, dict[int, str]]:
        outputs = ("boxes", "scores", "labels", *(["masks"] if self.with_masks else []))
        return dict(image={0: "height", 1: "width"}) | {name: {0: "found"} for name in outputs}

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        frame = self.prepare(image)
        features = self.network.extract_feat(frame.inputs)
        if not self.branched:
            boxes = _boxes(self.network, features, frame)
            return (*boxes, *([region_masks(self.network.roi_head, features, boxes, frame)] if self.with_masks else []))
        found = []
        for index, branch in enumerate(self.detectors):
            own = _boxes(branch, branch.extract_feat(features), frame)
            found.append(own._replace(labels=own.labels + sum(self.network.counts[:index])))
        boxes = joined(found)
        return tuple(boxes.at(boxes.scores.argsort(descending=True)))


def _boxes(detector: Any, features: tuple[Tensor, ...], frame: Frame) -> Boxes:
    if isinstance(detector, TwoStageDetector):
        boxes = region_boxes(detector.roi_head, features, proposals(detector.rpn_head, features, frame), frame)
    elif isinstance(detector, DetectionTransformer):
        boxes = query_boxes(detector, features, frame)
    else:
        boxes = dense_boxes(detector.bbox_head, features, frame)
    return boxes.where(boxes.scores >= LOWEST_SCORE)
