"""Chooses the few images that best stand for all the others, and most of all for those that a model is unsure of.

Each image shows some things: subjects, boxes or just itself. A thing costs its weight times its distance to the nearest
thing in a labelled or chosen image, and each choice is the image that lowers the total cost most: greedy facility
location. So the first choice is a typical image and not an odd one, and no choice repeats another.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.decomposition import PCA

_DIMENSIONS = 32
#: The cost is summed over at most so many things, which bounds the table of distances.
_MOST_THINGS = 4000
#: What the least sure thing weighs, beside 1 for the surest.
_UNSURE_WEIGHT = 3.0


def embedded(*blocks: np.ndarray) -> np.ndarray:
    """(N, D) features of several kinds as one table, in which each kind has a total variance of 1."""
    parts = []
    for block in blocks:
        centred = (block - block.mean(0)).astype(np.float32)
        if centred.shape[1] > _DIMENSIONS < len(centred) and centred.any():
            centred = PCA(_DIMENSIONS, svd_solver="randomized", random_state=0).fit_transform(centred)
        parts.append(centred / (np.sqrt(centred.var(0).sum()) or 1))
    return np.hstack(parts)


def standardised(features: np.ndarray) -> np.ndarray:
    """With the columns on one scale. One that hardly varies stays small."""
    spread = features.std(0)
    return features / ((spread + 0.1 * spread.mean()) if spread.any() else 1)


def doubt_weights(doubts: np.ndarray) -> np.ndarray:
    """By rank, since heads give their confidences on all sorts of scales."""
    return 1 + (_UNSURE_WEIGHT - 1) * (rankdata(doubts) - 1) / max(len(doubts) - 1, 1)


def most_covering(images: Sequence[np.ndarray], weights: np.ndarray, labelled: np.ndarray, count: int) -> list[int]:
    """The positions of ``count`` images, the most useful first.

    Args:
        images: For each, the (n, D) features of its things. There is at least one in each.
        weights: For all those things, in order.
        labelled: (m, D) for the things that are labelled already.
    """
    things = np.concatenate(images)
    kept = np.random.default_rng(0).permutation(len(things))[:_MOST_THINGS]
    things, weights = things[kept], weights[kept]
    costs = np.stack([(cdist(own, things).min(0) * weights).astype(np.float32) for own in images])
    now = (cdist(labelled, things).min(0) * weights).astype(np.float32) if len(labelled) else costs.max(0)
    chosen: list[int] = []
    for _ in range(min(count, len(images))):
        totals = np.minimum(costs, now).sum(1)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
        now = np.minimum(now, costs[chosen[-1]])
    return chosen
