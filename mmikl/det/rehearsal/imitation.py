"""Matches a detector's heads to the old model's, on images that both have seen."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmikl.det.distances import (
    absence_loss,
    box_distance,
    by_place,
    centred_logit_error,
    score_divergence,
    softmax_divergence,
)
from mmikl.det.mask_heads import rehearsed_masks
from mmikl.det.passes import TeacherPass, box_head_outputs, box_head_stages, query_pass
from mmikl.det.rehearsal.queries import query_imitation
from mmikl.methods import Step
from mmikl.methods.student import Ability

_PROPOSALS = 32
_LOGITS = 0.1
# For each place. It keeps the loss of an image in which the old model sees nothing from dwarfing the others.
_USUAL_OBJECTS = 0.002


def dense_imitation(step: Step, ours: Any, theirs: Any, counted: Tensor, mistaken: Tensor | None = None) -> Tensor:
    """Between two dense heads' outputs: the scores everywhere, and the boxes where the old model sees something.

    Args:
        counted: (B, K): whether the class is matched in that image. A new class is matched to a score of 0.
        mistaken: (B, places, old K): where the old model's score is matched as 0 too.
    """
    model, old = step.model, len(step.labels.old)
    targets = model.log_scores(theirs, old).exp() * counted[:, None, :old]
    targets = targets if mistaken is None else targets.masked_fill(mistaken, 0)
    scores = model.log_scores(ours, len(step.labels.names))
    divergence = score_divergence(scores, F.pad(targets, (0, scores.shape[2] - old))) * counted[:, None]
    seen = targets.amax(2).square()
    boxes = box_distance(model.box_outputs(model.bbox_head, ours), model.box_outputs(step.teacher.bbox_head, theirs))
    logits = (model.class_logits(ours, scores.shape[2])[..., :old] - model.class_logits(theirs, old)).square()
    logits = (logits * counted[:, None, :old]).mean(2)
    return (divergence.sum() + ((boxes + _LOGITS * logits) * seen).sum()) / (seen.sum() + _USUAL_OBJECTS * seen.numel())


def _best_proposals(network: Any, maps: Any, samples: Sequence[Any]) -> list[Tensor]:
    found = network.rpn_head.predict_by_feat(*maps, batch_img_metas=[sample.metainfo for sample in samples])
    return [each.bboxes[:_PROPOSALS].detach() for each in found]


def region_imitation(step: Step, ours: Any, theirs: Any, samples: Sequence[Any], counted: Tensor) -> Tensor:
    """Between two RPNs, and between the box heads on the old model's best proposals. It takes both models' features.

    A class that is not ``counted`` (B, K) is as good as background in that image.
    """
    model, old = step.model, len(step.labels.old)
    teacher: Any = step.teacher
    with torch.no_grad():
        maps = teacher.rpn_head(theirs)
        boxes = _best_proposals(teacher, maps, samples)
    objects, wanted = by_place(model.rpn_head(ours)[0], 1), by_place(maps[0], 1).sigmoid()
    total = score_divergence(F.logsigmoid(objects), wanted).sum() / (wanted.sum() + len(samples))
    known = torch.cat([own.expand(len(each), -1) for own, each in zip(counted, boxes, strict=True)])
    for stage in box_head_stages(model) if len(known) else ():
        with torch.no_grad():
            old_logits, old_deltas = box_head_outputs(teacher, theirs, boxes, *stage)
        logits, deltas = box_head_outputs(model, ours, boxes, *stage)
        total = total + softmax_divergence(logits, old_logits, known)
        if counted[:, :old].all():
            total = total + _LOGITS * centred_logit_error(logits, old_logits)
        moved = box_distance(deltas[:, : old_deltas.shape[1]], old_deltas)
        chances = old_logits.softmax(1)[:, :old] * known[:, :old]
        total = total + (moved * chances).sum(1).mean()
        if model.with_mask:
            total = total + rehearsed_masks(step, (ours, theirs), boxes, chances, *stage)
    return total


def head_imitation(step: Step, ours: Any, theirs: Any, samples: list[Any], counted: Tensor) -> Tensor:
    """Whichever of the imitations fits the model, from both models' features."""
    model: Any = step.model
    teacher: Any = step.teacher
    if Ability.DENSE_HEAD in model.abilities:
        return dense_imitation(step, model.bbox_head(ours), teacher.bbox_head(theirs), counted)
    if Ability.QUERIES in model.abilities:
        passes = query_pass(model, ours, samples), query_pass(teacher, theirs, samples)
        return query_imitation(step, *passes, samples, counted)
    return region_imitation(step, ours, theirs, samples, counted)


def absent_class_imitation(step: Step, features: Any, teacher: TeacherPass, absent: Sequence[int]) -> Tensor:
    """On the step's own images: the probabilities of the ``absent`` classes, on the old model's best proposals.

    Nothing there tells a new class from an absent one that looks like it. Under a softmax the new one would take all
    of the probability, for the old one's true objects too.
    """
    boxes = [each.bboxes[:_PROPOSALS] for each in teacher.proposals]
    classes = torch.arange(len(step.labels.names), device=features[0].device)
    known = torch.isin(classes, classes[list(absent)]).expand(sum(map(len, boxes)), -1)
    total = features[0].new_zeros(())
    for stage in box_head_stages(step.model) if len(known) else ():
        with torch.no_grad():
            old_logits, _ = box_head_outputs(step.teacher, teacher.features, boxes, *stage)
        total = total + softmax_divergence(box_head_outputs(step.model, features, boxes, *stage)[0], old_logits, known)
    return total


def false_alarms(step: Step, features: Any, samples: list[Any]) -> Tensor:
    """The student's loss on images that are known to show no new object."""
    model, old, count = step.model, len(step.labels.old), len(step.labels.names)
    if Ability.DENSE_HEAD in model.abilities:
        return absence_loss(model.log_scores(model.bbox_head(features), count)[..., old:]).sum() / len(samples)
    if Ability.QUERIES in model.abilities:
        return absence_loss(model.log_scores(query_pass(model, features, samples).logits)[..., old:]).sum() / len(
            samples
        )
    with torch.no_grad():
        boxes = _best_proposals(model, model.rpn_head(features), samples)
    logits = torch.cat([box_head_outputs(model, features, boxes, *stage)[0] for stage in box_head_stages(model)])
    return -logits[:, old:].log_softmax(1)[:, -1].sum() / max(len(logits), 1)
