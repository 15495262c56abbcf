"""How far a student's outputs are from its teacher's. Each term is 0 where the two agree."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_BELOW_CERTAINTY = -1e-5


def by_place(levels: Sequence[Tensor], width: int) -> Tensor:
    """A dense head's maps (B, anchors * width, H, W) as (B, places, width), level after level."""
    return torch.cat([level.permute(0, 2, 3, 1).reshape(len(level), -1, width) for level in levels], 1)


def feature_distance(student: Sequence[Tensor], teacher: Sequence[Tensor]) -> Tensor:
    """The squared error between two pyramids, as a share of the teacher's own square."""
    error = sum((ours - theirs).square().sum() for ours, theirs in zip(student, teacher, strict=True))
    return error / torch.stack([level.square().sum() for level in teacher]).sum().clamp(min=1e-12)


def absence_loss(log_scores: Tensor) -> Tensor:
    """Minus the log of the chance that there is no such object."""
    return -torch.log(-torch.expm1(log_scores.clamp(max=_BELOW_CERTAINTY)))


def score_divergence(log_scores: Tensor, targets: Tensor) -> Tensor:
    """The KL divergence from each target probability to the student's, whose logarithm is given."""
    entropy = -torch.xlogy(targets, targets) - torch.xlogy(1 - targets, 1 - targets)
    return -targets * log_scores + (1 - targets) * absence_loss(log_scores) - entropy


def box_distance(student: Tensor, teacher: Tensor) -> Tensor:
    """(..., n) to (...): the absolute error, relative to the teacher's size where that is above 1."""
    return (student - teacher).abs().sum(-1) / teacher.abs().mean(-1).clamp(min=1)


def centred_logit_error(student: Tensor, teacher: Tensor) -> Tensor:
    """Mean squared error between mean-centred logits, over the old classes and the background, which is last."""
    gap = torch.cat([student[:, : teacher.shape[1] - 1], student[:, -1:]], 1) - teacher
    return (gap - gap.mean(1, keepdim=True)).square().mean()


def softmax_divergence(logits: Tensor, old_logits: Tensor, known: Tensor) -> Tensor:
    """Over the classes that are ``known`` (N, K), of which a new one has no chance, and all the rest as one."""
    chances = F.pad(old_logits.softmax(1)[:, :-1], (0, logits.shape[1] - old_logits.shape[1])) * known
    log_p = logits.log_softmax(1)
    rest = log_p.masked_fill(F.pad(known, (0, 1)), -torch.inf).logsumexp(1, keepdim=True)
    targets = torch.cat([chances, (1 - chances.sum(1, keepdim=True)).clamp(min=0)], 1)
    return (torch.xlogy(targets, targets) - targets * torch.cat([log_p[:, :-1], rest], 1)).sum(1).mean()
