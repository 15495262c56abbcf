"""Which classes an image was searched for, as the losses and the methods ask it."""

from typing import Any

import torch
from torch import Tensor


def searched_for(sample: Any, classes: Tensor, are_new: bool = False) -> Tensor:
    """For each of these class indices, whether the lack of a box means that there is no such object.

    A data set other than ``BoxDataset`` does not say. Its images count as searched for the new classes, and for the
    old ones that they have a box of.
    """
    if "searched" in sample:
        return torch.as_tensor(sample.searched, device=classes.device)[classes]
    if are_new:
        return torch.full_like(classes, not sample.get("unlabelled"), dtype=torch.bool)
    return torch.isin(classes, sample.gt_instances.labels)
