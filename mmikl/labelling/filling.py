"""The student labels the images that were not searched for a label, once it is good enough at that label."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch

from mmikl.core.console import note
from mmikl.errors import counted, listing
from mmikl.methods import Method, Step

#: A prediction's confidence, and whether it was right.
Trial = tuple[float, bool]
_FEWEST_HITS = 5


def score_for_precision(trials: Sequence[Trial], precision: float) -> float:
    """The lowest score from which up that share of the predictions is right. Infinite if there is none."""
    lowest, hits = math.inf, 0
    for count, (score, right) in enumerate(sorted(trials, key=lambda trial: (-trial[0], trial[1])), 1):
        hits += right
        if right and hits >= max(precision * count, _FEWEST_HITS):
            lowest = score
    return lowest


def score_for_recall(trials: Sequence[Trial], total: int, recall: float) -> float | None:
    """The highest score from which up that share of ``total`` true objects is found, if any is low enough."""
    scores = sorted((score for score, right in trials if right), reverse=True)
    wanted = max(math.ceil(recall * total), _FEWEST_HITS)
    return scores[wanted - 1] if len(scores) >= wanted else None


class Fill(Method[Any, Any]):
    """Now and then the student marks its new labels in the images that nobody searched for them.

    How far it is trusted with a label is measured on the images that were searched for that label.

    Args:
        moments: When it does so, as shares of the epochs.
        precision: The share of its marks that must be right.
    """

    needs_teacher = False

    def __init__(self, moments: Sequence[float] | float = (0.4, 0.7), precision: float = 0.9) -> None:
        moments = moments if isinstance(moments, Sequence) else [moments]
        if not all(0 < share < 1 for share in (*moments, precision)):
            raise ValueError(f"moments are {moments} and precision is {precision}. Each must lie between 0 and 1.")
        self.moments, self.precision = tuple(moments), float(precision)

    def before_epoch(self, step: Step[Any], epoch: int, epochs: int) -> None:
        if epoch not in {math.ceil(share * epochs) for share in self.moments}:
            return
        step.model.eval()
        with torch.no_grad():
            count, waiting = self.mark(step)
        step.model.train()
        rest = f" It is not yet good enough at {listing(waiting)}." if waiting else ""
        note(
            f"After epoch {epoch}, the student made {counted(count, 'pseudo-label[|s]')} where nobody had "
            f"searched.{rest}"
        )

    @abstractmethod
    def mark(self, step: Step[Any]) -> tuple[int, list[str]]:
        """Replace the student's marks. Returns their number, and the labels that it is not trusted with."""
