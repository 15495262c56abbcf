"""What the old model says of each image, noted once and recalled in every epoch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.structures.bbox import bbox_flip, bbox_project
from mmengine import dist
from mmengine.structures import InstanceData
from torch import Tensor

from mmikl.core.console import track
from mmikl.det.distances import centred_logit_error
from mmikl.det.methods.pseudo import Pseudo, in_batch, in_file, placing
from mmikl.det.passes import box_head_outputs, box_head_stages
from mmikl.methods import Batch, Context, Outputs, Step
from mmikl.registry import METHODS

_NOTED, _DISTILLED = 128, 32


class _Note(NamedTuple):
    """In pixels of the image file: n detections, and m proposals with the logits (m, stages, K + 1) that they got."""

    bboxes: Tensor
    scores: Tensor
    labels: Tensor
    proposals: Tensor
    logits: Tensor


def _logits(network: Any, features: tuple[Tensor, ...], boxes: list[Tensor]) -> Tensor:
    """(boxes, box heads, K + 1)"""
    return torch.stack([box_head_outputs(network, features, boxes, *stage)[0] for stage in box_head_stages(network)], 1)


def _mirrored(batch: Batch, boxes: list[Tensor]) -> tuple[Batch, list[Tensor]]:
    """The padding stays on the right."""
    inputs, shapes = batch.inputs.clone(), [sample.img_shape for sample in batch.samples]
    for image, (_, width) in zip(inputs, shapes, strict=True):
        image[..., :width] = image[..., :width].flip(2)
    return Batch(inputs, batch.samples), list(map(bbox_flip, boxes, shapes))


@METHODS.register_module()
class Recall(Pseudo):
    """Distils from the old model's outputs, which are stored for each image before training.

    Its confident boxes become labels, and its doubtful ones are never background. Where there is a box head, the
    student also matches the old logits on the old model's best proposals, whatever those show. That slows the loss
    of a class that no image has. A class that the step refines is left free.

    Args:
        threshold: A box that scores above it is a label.
        doubt: One between this score and ``threshold`` is left out of the background.
        weight: Of the squared error between the mean-centred logits.
        background: Whether the background's logit is among them.
    """

    weight_option = "weight"
    same_object = 0.6

    def __init__(
        self, threshold: float = 0.7, doubt: float = 0.2, weight: float = 0.1, background: bool = True
    ) -> None:
        super().__init__(threshold)
        self.low, self.weight = min(float(doubt), self.high), float(weight)
        self.background = background
        self._notes: dict[Any, _Note] = {}

    def _distils(self, step: Step[Any]) -> bool:
        return bool(self.weight and box_head_stages(step.model) and set(step.labels.old) - set(step.refined))

    def prepare(self, step: Step) -> None:
        notes: dict[Any, _Note] = {}
        for batch in track(step.batches(), "Noting what the old model sees", len(step.dataloader)):
            notes |= self._observed(step, batch)
        self._notes = {key: note for shard in dist.all_gather_object(notes) for key, note in shard.items()}

    @torch.no_grad()
    def _observed(self, step: Step[Any], batch: Batch) -> dict[Any, _Note]:
        teacher = step.teacher_outputs(batch)
        proposals, logits = [torch.empty(0, 4)] * len(batch.samples), [torch.empty(0)] * len(batch.samples)
        if self._distils(step):
            proposals = [found.bboxes[:_NOTED].float() for found in teacher.head.proposals]
            every = _logits(step.teacher, teacher.features, proposals)
            if "flip" in batch.samples[0]:  # one side's quirks would be noise to a student that sees both
                mirrored, regions = _mirrored(batch, proposals)
                every = (every + _logits(step.teacher, step.model.features(step.teacher, mirrored), regions)) / 2
            logits = list(every.half().cpu().split([len(each) for each in proposals]))
        notes = {}
        for sample, found, best, own in zip(batch.samples, teacher.head.detections, proposals, logits, strict=True):
            found = in_file(found[found.scores > self.low], sample)
            best = bbox_project(best.float().cpu(), np.linalg.inv(placing(sample)))
            notes[sample.img_id] = _Note(found.bboxes, found.scores, found.labels, best, own.clone())
        return notes

    def detections(self, batch: Batch, teacher: Callable[[], Outputs]) -> list[InstanceData]:
        notes = [self._notes[sample.img_id] for sample in batch.samples]
        return [in_batch(note, each).to(batch.inputs.device) for note, each in zip(notes, batch.samples, strict=True)]

    def losses(self, context: Context) -> dict[str, Tensor]:
        model, device = context.step.model, context.batch.inputs.device
        if not self._distils(context.step):
            return {}
        boxes, logits = [], []
        for sample in context.batch.samples:
            note = self._notes[sample.img_id]
            drawn = torch.randperm(len(note.proposals))[:_DISTILLED]
            boxes.append(bbox_project(note.proposals[drawn], placing(sample)).to(device))
            logits.append(note.logits[drawn])
        held = [k for k, name in enumerate(context.step.labels.old) if name not in context.step.refined]
        held += [-1] if self.background else []
        both = _logits(model, context.student.features, boxes), torch.cat(logits).to(device).float()
        return {"loss_recall": self.weight * centred_logit_error(*(each.flatten(0, 1)[:, held] for each in both))}

    def finish(self, step: Step) -> None:
        self._notes = {}  # they describe the user's images, and are of no use to the next step

    def state_dict(self) -> dict[str, Any]:
        """Each field of all the notes as one tensor, which is far quicker to save than thousands."""
        columns = list(zip(*self._notes.values(), strict=True))
        packed = dict(tensors=list(map(torch.cat, columns)), lengths=[list(map(len, column)) for column in columns])
        return dict(images=list(self._notes), **packed) if self._notes else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        columns = (part.cpu().split(lengths) for part, lengths in zip(state["tensors"], state["lengths"], strict=True))
        self._notes = dict(zip(state["images"], map(_Note, *columns), strict=True))
