"""Turns one detector's predictions into labels for another to learn from."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import box_iou

from mmikl.annotations.records import CONFIDENT, Instance, Labels
from mmikl.core.console import note
from mmikl.core.model_dir import Model
from mmikl.errors import counted

_SAME_OBJECT = 0.6
# Shares of a class's best score. One-stage detectors are seldom as sure as 0.7, so no fixed score suits every model.
_SURE, _DOUBTFUL = 0.5, 0.2
_CLEARLY_SURER = 0.2


def as_labels(model: Model, predicted: Labels, rival: Callable[[], Labels] | None) -> Labels:
    """Sure boxes become labels, and doubtful ones crowds, which are never background.

    An object that both models claim goes to this one, unless the ``rival`` is clearly surer of it.
    """
    best: dict[str, float] = defaultdict(float)
    for _, each in predicted.instances():
        best[each.category] = max(best[each.category], each.score or 0)
    claims = [image.instances for image in rival().images] if rival else [()] * len(predicted.images)
    images, yielded = [], 0
    for image, others in zip(predicted.images, claims, strict=True):
        marked = _marked(image.instances, best)
        overlaps, theirs = _overlaps(marked, others), torch.tensor([each.score or 0 for each in others])
        lost = [
            bool((row & (theirs > (each.score or 0) + _CLEARLY_SURER)).any())
            for each, row in zip(marked, overlaps, strict=True)
        ]
        yielded += sum(gone and not each.crowd for each, gone in zip(marked, lost, strict=True))
        own = (replace(each, score=None) for each, gone in zip(marked, lost, strict=True) if not gone)
        images.append(replace(image, instances=tuple(own)))
    if yielded:
        note(counted(yielded, "Both models find {} object[|s], and the first is clearly surer. Its label stays there."))
    return replace(predicted, images=tuple(images))


def _marked(found: Sequence[Instance], best: Mapping[str, float]) -> list[Instance]:
    """Each object once, under its best class."""
    ranked = sorted(
        (each for each in found if (each.score or 0) >= _DOUBTFUL * best[each.category]),
        key=lambda each: -(each.score or 0),
    )
    overlaps, kept = _overlaps(ranked, ranked), list[int]()
    for index in range(len(ranked)):
        if not overlaps[index, kept].any():
            kept.append(index)
    return [
        replace(each, crowd=(each.score or 0) < max(_SURE * best[each.category], CONFIDENT))
        for each in (ranked[index] for index in kept)
    ]


def _overlaps(ours: Sequence[Instance], theirs: Sequence[Instance]) -> Tensor:
    """(N, M): which of the boxes are of the same object."""
    first, second = (torch.tensor([i.box.corners for i in each if i.box]).reshape(-1, 4) for each in (ours, theirs))
    return box_iou(first, second) > _SAME_OBJECT
