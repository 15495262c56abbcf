"""The student's points as labels, on the instances that were not searched for a new keypoint."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.dataset import Compose, pseudo_collate

from mmikl.labelling.filling import Fill, score_for_precision
from mmikl.methods import Step
from mmikl.registry import METHODS

_BATCH_SIZE = 16
# Of the box's longest side.
_CLOSE = 0.05
_FOR_TRAINING = ("Random", "GenerateTarget", "WeighKeypoints")


def belonging(subjects: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """(N, K): whether a keypoint is marked on any instance of the same kind of subject. A cat gets no beak."""
    kinds, kind_of = np.unique(subjects, return_inverse=True)
    return np.stack([marked[subjects == kind].any(0) for kind in kinds])[kind_of]


@METHODS.register_module()
class FillKeypoints(Fill):
    """Pseudo-labels a new keypoint with the student, on the instances that were not searched for it.

    The points go into the step's ``KeypointDataset``, so they are augmented and flipped as true ones are.
    """

    task = "pose"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._filled: dict[int, np.ndarray] = {}

    def before_epoch(self, step: Step[Any], epoch: int, epochs: int) -> None:
        super().before_epoch(step, epoch, epochs)
        dataset: Any = step.dataloader.dataset
        if dataset.filled is not self._filled:
            dataset.filled = self._filled
            step.dataloader._iterator = None  # persistent workers would go on with their copies of the data set

    def mark(self, step: Step[Any]) -> tuple[int, list[str]]:
        dataset: Any = step.dataloader.dataset
        dataset.filled = {}
        infos = [dataset.get_data_info(index) for index in range(len(dataset))]
        found = dict(pair for shard in dist.all_gather_object(list(self._predicted(step))) for pair in shard)
        predicted = np.stack([found[index] for index in range(len(infos))])
        true, marked, searched, boxes = (
            np.stack([np.reshape(info[key], shape) for info in infos])
            for key, shape in (("keypoints", (-1, 2)), ("keypoints_visible", -1), ("searched", -1), ("bbox", (2, 2)))
        )
        reach = _CLOSE * (boxes[:, 1] - boxes[:, 0]).max(1, keepdims=True)
        scores, right = predicted[..., 2], np.linalg.norm(predicted[..., :2] - true, axis=2) <= reach
        least = np.full(len(step.labels.names), np.inf)
        new = range(len(step.labels.old), len(least))
        for k in new:
            tried = marked[:, k] > 0
            least[k] = score_for_precision(list(zip(scores[tried, k], right[tried, k], strict=True)), self.precision)
        subjects = np.array([info["subject"] for info in infos])
        taken = (
            ~searched
            & (marked == 0)
            & belonging(subjects, marked > 0)
            & (scores >= least)
            & np.isfinite(predicted).all(2)
        )
        predicted[..., 2] = taken
        self._filled = {index: predicted[index] for index in np.flatnonzero(taken.any(1)).tolist()}
        return int(taken.sum()), [step.labels.names[k] for k in new if np.isinf(least[k])]

    @staticmethod
    def _predicted(step: Step[Any]) -> Iterator[tuple[int, np.ndarray]]:
        """For this process's share of the instances: each one's index, and its (K, 3) places and scores."""
        dataset: Any = step.dataloader.dataset
        plain = Compose([t for t in dataset.pipeline.transforms if not type(t).__name__.startswith(_FOR_TRAINING)])
        own = range(dist.get_rank(), len(dataset), dist.get_world_size())
        for indices in (own[start : start + _BATCH_SIZE] for start in range(0, len(own), _BATCH_SIZE)):
            batch = pseudo_collate([plain(dataset.get_data_info(index)) for index in indices])
            for index, result in zip(indices, step.model.test_step(batch), strict=True):
                found = result.pred_instances
                yield index, np.column_stack([found.keypoints[0], found.keypoint_scores[0]]).astype(np.float32)

    def finish(self, step: Step[Any]) -> None:
        self._filled = {}

    def state_dict(self) -> dict[str, Any]:
        points = torch.tensor(np.array(list(self._filled.values())))
        return dict(instances=list(self._filled), points=points) if self._filled else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._filled = dict(zip(state["instances"], state["points"].cpu().numpy(), strict=True))
