"""Average precision with weights on the images, and the threshold that suits a class best.

Each function takes one class's boxes from the surest down, without those that are ignored. ``hits`` says which of
them found a true box.
"""

import numpy as np
from scipy.sparse import csr_matrix

from mmikl.core.bootstrap import ratio
from mmikl.core.examination import Best

#: Where VOC 2007 and COCO read the curve. These are their own expressions, whose rounding decides ties.
VOC07_RECALLS = np.arange(0, 1 + 1e-3, 0.1)
COCO_RECALLS = np.linspace(0, 1, 101)
_DIGITS = 3


def average_precision(
    hits: np.ndarray, images: np.ndarray, totals: np.ndarray, weights: np.ndarray, recalls: np.ndarray | None = None
) -> np.ndarray:
    """(B,) the area under the interpolated curve, or its mean at ``recalls``, with each image counted by its weight.

    Args:
        images: The index of each box's image.
        totals: (B,) the weighted number of true boxes. Where it is 0, the result is NaN.
        weights: (N, B) whole numbers.
    """
    places = np.flatnonzero(hits)
    if not len(places):
        return ratio(np.zeros(len(totals)), totals)
    # Precision peaks only at a hit, so the false alarms between two hits can be weighed as one.
    ends = np.append(0, places + 1)
    runs = csr_matrix((np.ones(ends[-1], weights.dtype), images[: ends[-1]], ends), (len(places), len(weights)))
    gains = weights[images[places]]
    found, given = gains.cumsum(0), (runs @ weights).cumsum(0)
    best_from_here = np.maximum.accumulate((found / np.maximum(given, 1))[::-1])[::-1]
    if recalls is None:
        return ratio((best_from_here * gains).sum(0, np.float64), totals)
    reached = _first_to_reach(found, _hits_needed(recalls, totals))
    read = np.take_along_axis(np.vstack([best_from_here, np.zeros_like(found[:1])]), reached, 0)
    return np.where(totals > 0, read.mean(0, np.float64), np.nan)


def _hits_needed(recalls: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """(R, B) the fewest for which ``hits / total >= recall`` holds in floating point."""
    sizes, which = np.unique(np.maximum(totals, 1), return_inverse=True)
    nearest = np.rint(recalls[:, None] * sizes)
    return (nearest + (nearest / sizes < recalls[:, None])).astype(np.int64)[:, which]


def _first_to_reach(found: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """``searchsorted`` down each column, done at once by lifting every column above the one before."""
    columns = np.arange(found.shape[1])
    lifts = columns * (int(max(found[-1].max(), needed.max())) + 1)
    places = np.searchsorted((found.astype(np.int64) + lifts).ravel("F"), (needed + lifts).ravel("F"))
    return places.reshape(needed.shape, order="F") - columns * len(found)


def curve(hits: np.ndarray, total: int) -> np.ndarray:
    """(D, 2) recall and precision after each box."""
    found = hits.cumsum()
    return np.column_stack([found / total, found / np.arange(1, len(hits) + 1)])


def best_threshold(hits: np.ndarray, scores: np.ndarray, total: int, lowest: float) -> Best | None:
    """Halfway between the last box that F1 wants and the next, or the ``lowest`` score there can be. Needs a hit."""
    if not hits.any():
        return None
    below = np.append(scores[1:], min(lowest, scores[-1]))
    can_cut = np.append(scores[:-1] > scores[1:], True)
    f1 = 2 * hits.cumsum() / (np.arange(1, len(hits) + 1) + total)
    last = int((f1 * can_cut).argmax())
    middle = float(scores[last] + below[last]) / 2
    threshold = round(middle, _DIGITS) if below[last] < round(middle, _DIGITS) <= scores[last] else middle
    recall, precision = curve(hits, total)[last].tolist()
    return Best(threshold, 100 * precision, 100 * recall, 100 * float(f1[last]))
