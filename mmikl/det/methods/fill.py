"""The student's boxes as labels, in the images that were not searched for a new class."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

from mmikl.det.methods.pseudo import Pseudo, in_batch, in_file
from mmikl.det.searched import searched_for
from mmikl.labelling.filling import Fill, Trial, score_for_precision, score_for_recall
from mmikl.methods import Batch, Outputs, Step
from mmikl.registry import METHODS

_SAME_OBJECT = 0.5
_RECALL = 0.7
# The student has trained on the objects that it is tried on, and scores others lower.
_MARGIN = 0.5


def _trials(found: InstanceData, labelled: InstanceData) -> Iterator[tuple[int, Trial]]:
    """Each detection's class and outcome. An object is found once, by its best detection."""
    found = found[found.scores.argsort(descending=True)]
    overlaps = box_iou(found.bboxes.float(), labelled.bboxes) * (found.labels[:, None] == labelled.labels)
    for label, score, row in zip(found.labels.tolist(), found.scores.tolist(), overlaps, strict=True):
        if right := bool((row >= _SAME_OBJECT).any()):
            overlaps[:, row.argmax()] = 0
        yield label, (score, right)


@METHODS.register_module()
class FillBoxes(Fill, Pseudo):
    """Pseudo-labels a new class with the student, in the images that were not searched for it.

    It starts once the student finds most of that class's labelled objects.
    Its sure boxes are then labels, its doubtful ones are left out of the loss, and the rest is background.
    """

    task = "det"
    same_object = _SAME_OBJECT

    def __init__(self, moments: Sequence[float] | float = (0.4, 0.7), precision: float = 0.9) -> None:
        Fill.__init__(self, moments, precision)
        Pseudo.__init__(self, threshold=1)  # a sure box's score is raised by 1
        self.low = 0.0
        self._trusted: list[int] = []
        self._boxes: dict[Any, InstanceData] = {}

    def mark(self, step: Step[Any]) -> tuple[int, list[str]]:
        trials, totals, boxes = defaultdict[int, list[Trial]](list), Counter[int](), dict[Any, InstanceData]()
        for own_trials, own_totals, own_boxes in dist.all_gather_object(self._look(step)):
            for label, outcome in own_trials:
                trials[label].append(outcome)
            totals, boxes = totals + own_totals, boxes | own_boxes
        sure, doubtful = torch.full((2, len(step.labels.names)), torch.inf)
        new = range(len(step.labels.old), len(step.labels.names))
        for label in new:
            if (least := score_for_recall(trials[label], totals[label], _RECALL)) is not None:
                sure[label] = score_for_precision(trials[label], self.precision)
                doubtful[label] = _MARGIN * min(least, float(sure[label]))
        self._trusted = [label for label in new if doubtful[label].isfinite()]
        self._boxes = {key: found[found.scores >= doubtful[found.labels]] for key, found in boxes.items()}
        for found in self._boxes.values():
            found.scores = found.scores + (found.scores >= sure[found.labels])
        count = sum(int((found.scores > self.high).sum()) for found in self._boxes.values())
        return count, [step.labels.names[label] for label in new if label not in self._trusted]

    @staticmethod
    def _look(step: Step[Any]) -> tuple[list[tuple[int, Trial]], Counter[int], dict[Any, InstanceData]]:
        """In this process's images: the trials and the true objects where there are labels, and else the boxes."""
        trials, totals, boxes = list[tuple[int, Trial]](), Counter[int](), {}
        for batch in step.batches():
            detections = step.model.teacher_pass(step.model, batch).head.detections
            for sample, found in zip(batch.samples, detections, strict=True):
                searched = searched_for(sample, found.labels, are_new=True)
                trials += _trials(found[searched], sample.gt_instances)
                totals.update(sample.gt_instances.labels.tolist())
                boxes[sample.img_id] = in_file(found[~searched], sample)
        return trials, totals, boxes

    def detections(self, batch: Batch, teacher: Callable[[], Outputs[Any]]) -> list[InstanceData]:
        return [in_batch(self._boxes[sample.img_id], sample).to(batch.inputs.device) for sample in batch.samples]

    def targets(self, batch: Batch, teacher: Callable[[], Outputs[Any]]) -> Batch:
        if not self._trusted:
            return batch
        batch = super().targets(batch, teacher)
        for sample in batch.samples:
            searched = np.array(sample.searched)
            searched[self._trusted] = True
            sample.set_metainfo(dict(searched=searched))
        return batch

    def finish(self, step: Step[Any]) -> None:
        self._trusted, self._boxes = [], {}

    def state_dict(self) -> dict[str, Any]:
        boxes = {key: dict(found.items()) for key, found in self._boxes.items() if len(found)}
        return dict(trusted=self._trusted, images=list(self._boxes), boxes=boxes) if self._trusted else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        none = dict(bboxes=torch.empty(0, 4), scores=torch.empty(0), labels=torch.empty(0, dtype=torch.long))
        self._trusted = state["trusted"]
        self._boxes = {key: InstanceData(**state["boxes"].get(key, none)).cpu() for key in state["images"]}
