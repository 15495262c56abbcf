"""VOC's average precision for MMEngine's test loop, on a file whose images were not all searched for every class."""

from collections.abc import Sequence
from typing import Any

from mmdet.evaluation import VOCMetric

from mmikl.registry import METRICS

_PARTS = ("pred_instances", "gt_instances", "ignored_instances")


@METRICS.register_module()
class BoxMetric(VOCMetric):
    """MMDetection's ``VOCMetric``, which here scores a class only on the images that were searched for it.

    It takes that from ``mmikl.BoxDataset``, if the pipeline's ``meta_keys`` include ``searched``.
    """

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        super().process(data_batch, [_searched_part(each) if "searched" in each else each for each in data_samples])


def _searched_part(sample: dict[str, Any]) -> dict[str, Any]:
    def part(boxes: dict[str, Any]) -> dict[str, Any]:
        kept = boxes["labels"].new_tensor(sample["searched"]).bool()[boxes["labels"]]
        return {key: boxes[key][kept] for key in ("bboxes", "labels", "scores") if key in boxes}

    return {key: part(sample[key]) for key in _PARTS}
