"""Runs the mask heads of a two-stage detector, and gives their losses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures.bbox import bbox2roi
from torch import Tensor

from mmikl.det.mask_targets import filled, mask_indices, mask_targets
from mmikl.methods import Step

# For each image and head. A region costs a mask head many times what it costs a box head.
_MOST_WITH_MASKS, _MOST_WITHOUT = 32, 16
_REHEARSED, _REHEARSAL_WEIGHT = 4, 4.0


def has_mask_head(model: Mapping[str, Any]) -> bool:
    """Whether the config is that of a detector whose regions get masks."""
    return bool((model.get("roi_head") or {}).get("mask_head"))


def mask_logits(network: Any, features: tuple[Tensor, ...], boxes: list[Tensor], *stage: int) -> Tensor:
    """(N, K or 1, h, w) for each image's (n, 4) boxes, at a cascade's stage."""
    return network.roi_head._mask_forward(*stage, features, bbox2roi(boxes))["mask_preds"].float()


def own_channels(logits: Tensor, labels: Tensor) -> Tensor:
    """(N, h, w): the mask of each region's class. A class-agnostic head has one for all."""
    return logits[torch.arange(len(labels)), labels.clamp(max=logits.shape[1] - 1)]


def mask_divergence(logits: Tensor, old_logits: Tensor) -> Tensor:
    """(..., h, w) to (...): the KL divergence from the old model's probabilities, as the mean over the pixels."""
    wanted = old_logits.sigmoid()
    ours, least = (F.binary_cross_entropy_with_logits(each, wanted, reduction="none") for each in (logits, old_logits))
    return (ours - least).mean((-2, -1))


@dataclass(frozen=True)
class MaskRegions:
    """The N regions on objects that one mask head trains on.

    Attributes:
        stage: The head's place in a cascade, as :func:`mask_logits` takes it.
        boxes: Each image's (n, 4).
        logits: (N, K or 1, h, w).
        targets: (N, h, w), which count where the object's mask is ``known``.
        outlined: (N,) whether the labels have any mask of the region's class.
        weight: Of the head's stage.
    """

    stage: tuple[int, ...]
    boxes: list[Tensor]
    labels: Tensor
    logits: Tensor
    targets: Tensor
    known: Tensor
    outlined: Tensor
    weight: float


def _drawn(among: Tensor, most: int) -> Tensor:
    return among.nonzero()[torch.randperm(int(among.sum()))[:most], 0]


def mask_regions(
    model: Any, features: tuple[Tensor, ...], sampled: Sequence[Any], samples: Sequence[Any], *stage: int
) -> MaskRegions:
    """Run a student's mask head on some of the positives of the host's sampling result for each image.

    In a first step, a class that has no mask at all learns to fill its box.
    """
    drawn = []
    for result, sample in zip(sampled, samples, strict=True):
        indices = mask_indices(sample, result.pos_gt_bboxes, result.pos_gt_labels)
        rows = torch.cat([_drawn(indices >= 0, _MOST_WITH_MASKS), _drawn(indices < 0, _MOST_WITHOUT)])
        drawn.append((result.pos_priors[rows], result.pos_gt_bboxes[rows], result.pos_gt_labels[rows], indices[rows]))
    boxes = [regions for regions, *_ in drawn]
    logits, columns = mask_logits(model, features, boxes, *stage), []
    for sample, (regions, objects, labels, indices) in zip(samples, drawn, strict=True):
        targets, known = mask_targets(sample, regions, indices, logits.shape[2:]), indices >= 0
        outlined = known.new_tensor(sample.masks.outlined)[labels] if "masks" in sample else known
        if not model.step.labels.old:
            targets = torch.where(outlined[:, None, None], targets, filled(regions, objects, logits.shape[2:]))
            known = known | ~outlined
        columns.append((labels, targets, known, outlined))
    labels, targets, known, outlined = map(torch.cat, zip(*columns, strict=True))
    weight = model.roi_head.stage_loss_weights[stage[0]] if stage else 1.0
    return MaskRegions(stage, boxes, labels, logits, targets, known, outlined, weight)


def mask_loss(model: Any, regions: MaskRegions) -> Tensor:
    """The stock loss, on the regions whose mask is known."""
    head = model.roi_head.mask_head[regions.stage[0]] if regions.stage else model.roi_head.mask_head
    logits, targets = own_channels(regions.logits, regions.labels)[regions.known], regions.targets[regions.known]
    if not len(logits):
        return logits.sum()  # DDP waits for a gradient of every parameter
    return regions.weight * head.loss_mask(logits[:, None], targets, regions.labels.new_zeros(len(logits))).sum()


def mask_imitation(logits: Tensor, old_logits: Tensor, shares: Tensor) -> Tensor:
    """The divergence between the old classes' masks in N regions. ``shares`` (N, old K) weighs each class in each."""
    divergence = mask_divergence(logits[:, : old_logits.shape[1]], old_logits)
    return (divergence * shares).sum() / max(len(shares), 1)


def rehearsed_masks(step: Step, features: tuple[Any, Any], boxes: list[Tensor], chances: Tensor, *stage: int) -> Tensor:
    """That divergence in those of each image's ``boxes`` which the old model most takes for objects.

    Args:
        features: The student's and the old model's.
        chances: (N, old K) the old model's probabilities for all the boxes.
    """
    by_image = chances.split([len(each) for each in boxes])
    best = [own.sum(1).argsort(descending=True)[:_REHEARSED] for own in by_image]
    regions, shares = ([own[rows] for own, rows in zip(each, best, strict=True)] for each in (boxes, by_image))
    with torch.no_grad():
        old_logits = mask_logits(step.teacher, features[1], regions, *stage)
    logits = mask_logits(step.model, features[0], regions, *stage)
    return _REHEARSAL_WEIGHT * mask_imitation(logits, old_logits, torch.cat(shares))
