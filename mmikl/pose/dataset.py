"""A data set in which names, not positions, tie a file to the model's channels."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmpose.datasets.datasets.base import BaseCocoStyleDataset

from mmikl.annotations.records import ImageRecord, Instance, Labels, Point
from mmikl.errors import InputError, listing
from mmikl.formats.reading import read_labels
from mmikl.pose.metainfo import keypoint_names
from mmikl.registry import DATASETS, TRANSFORMS

_LEAST_CONFIDENCE, _MOST_WEIGHT = 0.01, 10


def sample_info(image: ImageRecord, instance: Instance, keypoints: Sequence[str]) -> dict[str, Any]:
    """What MMPose's pipelines take for one instance. A keypoint that it lacks gets weight 0."""
    points = np.array([instance.points.get(name, Point(0, 0, 0))[:3] for name in keypoints], dtype=np.float32)
    return dict(
        img_path=str(image.path),
        video_frame=image.video_frame,
        bbox=np.array([(instance.box or image.frame).corners], dtype=np.float32),
        bbox_score=np.ones(1, dtype=np.float32),
        keypoints=points[None, :, :2].copy(),
        keypoints_visible=np.minimum(points[None, :, 2], 1),
        raw_ann_info=dict(pixel_spacing=image.spacing, head_size=instance.head_size),
    )


def label_weights(labels: Labels, keypoints: Sequence[str], predicted_weight: float) -> np.ndarray:
    """(instances, K), with a mean of 1 over the points that are marked, unless a true one would weigh above 10."""

    def weight(point: Point | None) -> float:
        if point is None or point.score is None:
            return float(point is not None)
        return predicted_weight * min(max(point.score, _LEAST_CONFIDENCE), 1)

    rows = [[weight(instance.points.get(name)) for name in keypoints] for _, instance in labels.instances()]
    weights = np.array(rows, dtype=np.float32)
    return weights / max(weights[weights > 0].mean(), 1 / _MOST_WEIGHT) if weights.any() else weights


@DATASETS.register_module()
class KeypointDataset(BaseCocoStyleDataset):
    """A top-down data set whose file may label any subset of the keypoints in ``metainfo``, in any order.

    It takes the arguments of ``CocoDataset``. Unlike that, it neither clips boxes nor drops instances.

    Args:
        predicted_weight: For :class:`WeighKeypoints`, the weight of a fully confident model-labelled point beside a
            true one. The weights are scaled to a mean of 1, so that the old keypoints get their usual share.
    """

    def __init__(self, *arguments: Any, predicted_weight: float = 1.0, **options: Any) -> None:
        self.predicted_weight = predicted_weight
        #: By a sample's index, (K, 3): points that a model has marked during training, and whether each counts.
        self.filled: Mapping[int, np.ndarray] = {}
        super().__init__(*arguments, **options)

    def get_data_info(self, idx: int) -> dict[str, Any]:
        info = super().get_data_info(idx)
        if idx in self.filled:
            taken = self.filled[idx][:, 2] > 0
            info["keypoints"][0, taken], info["keypoints_visible"][0, taken] = self.filled[idx][taken, :2], 1
            info["label_weights"][taken] = self.predicted_weight * info["label_weights"].max()
        return info

    @classmethod
    def _load_metainfo(cls, metainfo: dict[str, Any] | None = None) -> dict[str, Any]:
        # MMEngine saves a config's keys as 0, 1, 10, 2, and MMPose takes their order for the channels' when it flips.
        if metainfo and "keypoint_info" in metainfo:
            metainfo = {**metainfo, "keypoint_info": dict(sorted(metainfo["keypoint_info"].items()))}
        return super()._load_metainfo(metainfo)

    def load_data_list(self) -> list[dict[str, Any]]:
        names = keypoint_names(self.metainfo)
        labels = read_labels(Path(self.ann_file))
        unknown = [name for name in labels.keypoints if name not in names]
        if unknown:
            raise InputError(f"{self.ann_file} has the keypoints {listing(unknown)}, which the metainfo lacks.")
        samples: list[dict[str, Any]] = []
        weights = label_weights(labels, names, self.predicted_weight)
        for image_id, image in enumerate(labels.images):
            searched = np.array([image.was_searched_for(name) for name in names])
            for instance in image.instances:
                if instance.box is None and image.size is None:
                    raise InputError(f"{self.ann_file}, {instance.origin} has no box, and its image no size.")
                place = dict(id=len(samples), img_id=image_id, img_path=str(Path(self.data_prefix["img"], image.path)))
                marks = dict(label_weights=weights[len(samples)], searched=searched, subject=instance.category)
                samples.append(sample_info(image, instance, names) | place | marks)
        return samples


@TRANSFORMS.register_module()
class WeighKeypoints:
    """Multiplies the targets' weights by :class:`KeypointDataset`'s. It goes after ``GenerateTarget``.

    They cannot travel as visibilities, below one half of which the codecs draw no target.

    Args:
        factors: Each output's weight is also multiplied by its entry here, whether or not the image is flipped.
    """

    def __init__(self, factors: Sequence[float] = (1,)) -> None:
        self.factors = np.array(factors, dtype=np.float32)

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        order = results["flip_indices"] if results.get("flip") else slice(None)
        weights = results["label_weights"][order] * self.factors
        return results | dict(keypoint_weights=results["keypoint_weights"] * weights)
