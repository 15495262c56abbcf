"""GDA's pseudo-labels, with thresholds from a Gaussian mixture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine import dist
from sklearn.mixture import GaussianMixture

from mmikl.core.console import note, track
from mmikl.det.methods.pseudo import Pseudo, apart_from
from mmikl.det.passes import DetectorPass
from mmikl.methods import Step
from mmikl.registry import METHODS

_ON_A_NEW_OBJECT = 0.8
_WITHOUT_A_MIXTURE = 0.5


def mixture_thresholds(scores: Sequence[float], alpha: float, low: str = "midpoint") -> tuple[float, float]:
    """The low and the high threshold, from two Gaussians of one variance.

    With fewer than two distinct scores, both are 0.5. Where the high one would fall under the low one, it is raised
    to it, and no object is latent.
    """
    if len(set(scores)) < 2:
        return _WITHOUT_A_MIXTURE, _WITHOUT_A_MIXTURE
    mixture = GaussianMixture(2, covariance_type="tied", random_state=0).fit(np.reshape(scores, (-1, 1)))
    (mean_low, mean_high), margin = sorted(mixture.means_.ravel().tolist()), alpha * mixture.covariances_.item() ** 0.5
    lower = (mean_low + mean_high) / 2 if low == "midpoint" else mean_low + margin
    return lower, max(lower, mean_high - margin)


@METHODS.register_module()
class GMPseudo(Pseudo):
    """Luo et al., "Gradient Decomposition and Alignment for Incremental Object Detection", ICCV 2025.

    A detection above the high threshold is a label, and one between the two is a latent object, which is never
    background. Unlike the authors, we drop a latent box that lies on a new object, and leave its regions unsampled
    where they give them weight 0. The mixture sees the images as they are augmented for training.

    Args:
        alpha: The high threshold is the upper mean less ``alpha`` deviations. The paper has 1 on VOC and 2 on COCO.
        low: ``'midpoint'`` of the two means, or the lower one plus the same ``'margin'``.
        latent_in_rpn: ``'ignore'``, as the supplement says, or ``'positive'``, as the authors' program does.
    """

    def __init__(self, alpha: float = 1.0, low: str = "midpoint", latent_in_rpn: str = "ignore") -> None:
        if low not in ("midpoint", "margin") or latent_in_rpn not in ("ignore", "positive"):
            raise ValueError("low is 'midpoint' or 'margin', and latent_in_rpn is 'ignore' or 'positive'.")
        super().__init__()
        self.alpha, self.low_rule, self.latent_in_rpn = float(alpha), low, latent_in_rpn

    def prepare(self, step: Step[DetectorPass]) -> None:
        scores: list[float] = []
        for batch in track(step.batches(), "Scoring old objects", len(step.dataloader)):
            for sample, found in zip(batch.samples, step.teacher_outputs(batch).head.detections, strict=True):
                scores += apart_from(found, sample.gt_instances.bboxes, _ON_A_NEW_OBJECT).scores.tolist()
        scores = [score for shard in dist.all_gather_object(scores) for score in shard]
        self.low, self.high = mixture_thresholds(scores, self.alpha, self.low_rule)
        note(f"GM-Pseudo, from {len(scores)} boxes: labels above {self.high:.2f}, latent objects above {self.low:.2f}.")

    def state_dict(self) -> dict[str, Any]:
        return dict(low=self.low, high=self.high)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.low, self.high = state["low"], state["high"]
