"""Matches a transformer's queries to the old model's, on images that both have seen."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision.ops import box_iou

from mmikl.det.assigner import inside_boxes
from mmikl.det.distances import score_divergence
from mmikl.det.passes import QueryPass
from mmikl.methods import Step

# Of the error in a box's centre and size, as in the stock loss.
_BOXES = 5.0
# In the pairing, for a query that sees nothing. Such queries pair up by their boxes, and give way to the others.
_IDLE = 0.02
_SAME_OBJECT = 0.6


def partners(scores: Tensor, boxes: Tensor, old_scores: Tensor, old_boxes: Tensor) -> Tensor:
    """(Q,): the old model's query for each of the student's, one to one. It takes (Q, K) scores and (Q, 4) boxes.

    A query's position in the list says nothing where the encoder proposes them, and queries hand objects on as they
    learn.
    """
    apart = _BOXES * torch.cdist(boxes, old_boxes, p=1) * (old_scores.amax(1) + _IDLE)
    cost = (apart + torch.cdist(scores, old_scores, p=1)).detach().nan_to_num().cpu()
    return torch.as_tensor(linear_sum_assignment(cost)[1], device=scores.device)


def _labelled(sample: Any, like: Tensor) -> Tensor:
    """Its boxes (n, 4) as shares of its sides."""
    if "gt_instances" not in sample:
        return like.new_zeros(0, 4)
    return sample.gt_instances.bboxes / like.new_tensor(sample.img_shape[::-1] * 2)


def query_imitation(step: Step, ours: QueryPass, theirs: QueryPass, samples: Sequence[Any], counted: Tensor) -> Tensor:
    """After each layer of the decoder: the scores of all queries, and the boxes of those that see something.

    Where the old model takes a labelled object for one of its own, its score counts as 0.

    Args:
        counted: (B, K): whether the class is matched in that image. A new class is matched to a score of 0.
    """
    model, old = step.model, len(step.labels.old)
    scores, targets = model.log_scores(ours.logits), model.log_scores(theirs.logits).exp() * counted[:, None, :old]
    total, objects = scores.new_zeros(()), targets.new_tensor(float(len(samples)))
    for image, sample in enumerate(samples):
        boxes, old_boxes, wanted = ours.boxes[:, image], theirs.boxes[:, image], targets[:, image]
        overlaps = box_iou(bbox_cxcywh_to_xyxy(old_boxes[-1]), _labelled(sample, boxes))
        wanted = wanted.masked_fill((overlaps > _SAME_OBJECT).any(1)[:, None], 0)
        order = partners(scores[-1, image, :, :old].exp() * counted[image, :old], boxes[-1], wanted[-1], old_boxes[-1])
        wanted, seen = F.pad(wanted[:, order], (0, scores.shape[3] - old)), wanted[:, order].amax(2).square()
        total = total + (score_divergence(scores[:, image], wanted) * counted[image]).sum()
        total = total + _BOXES * ((boxes - old_boxes[:, order]).abs().sum(2) * seen).sum()
        objects += seen[-1].sum()
    return total / objects + _proposal_imitation(step, ours, theirs, samples, counted)


def _proposal_imitation(step: Step, ours: QueryPass, theirs: QueryPass, samples: Sequence[Any], counted: Tensor) -> Any:
    """The encoder's scores at every place outside the labelled boxes, and its boxes where it sees something."""
    if ours.proposals is None or theirs.proposals is None:
        return 0
    old = len(step.labels.old)
    if any(layout.by_position for layout in step.model.row_layouts.values()):  # one score stands for all classes
        counted, old = counted[:, :old].any(1, keepdim=True), 1
    (logits, shifts, centres), (old_logits, old_shifts, _) = ours.proposals, theirs.proposals
    free = [~inside_boxes(own, _labelled(sample, own)).any(1) for own, sample in zip(centres, samples, strict=True)]
    counted = counted[:, None] & torch.stack(free)[..., None]
    wanted = F.pad(old_logits[..., :old].sigmoid(), (0, counted.shape[2] - old)) * counted
    divergence = score_divergence(F.logsigmoid(logits[..., : counted.shape[2]]), wanted) * counted
    seen = wanted.amax(2).square()
    return (divergence.sum() + ((shifts - old_shifts).abs().sum(2) * seen).sum()) / (seen.sum() + len(samples))


def query_miss(model: Any, found: QueryPass, classes: Tensor, boxes: Tensor) -> Tensor:
    """How far the queries are from finding objects of these ``classes`` (B, n) in these corners (B, n, 4), 0 to 1."""
    wanted = torch.cat([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], 2)
    scores = model.log_scores(found.logits[-1]).transpose(1, 2)[torch.arange(len(classes))[:, None], classes]
    apart = _BOXES * (wanted[:, :, None] - found.boxes[-1][:, None]).abs().sum(3)
    nearest = (apart - scores.exp()).argmin(2, keepdim=True)
    return (apart - scores).gather(2, nearest).mean()
