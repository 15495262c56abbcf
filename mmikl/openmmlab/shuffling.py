"""MMPose's channel shuffle, for Lite-HRNet and ShuffleNet, without its leaving channels-last after every block."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn


def channel_shuffle(maps: Tensor, groups: int) -> Tensor:
    """Interleaves the channels of (B, C, H, W) maps from ``groups`` runs. The result is channels-last."""
    return maps.permute(0, 2, 3, 1).unflatten(3, (groups, -1)).transpose(3, 4).flatten(3).permute(0, 3, 1, 2)


@contextmanager
def shuffling_channels_last(backbone: nn.Module) -> Iterator[None]:
    """The values are the same, so nothing else that runs meanwhile is the worse for it."""
    source: Any = inspect.getmodule(type(backbone))
    if not (source.__name__.startswith("mmpose.") and hasattr(source, "channel_shuffle")):
        yield
        return
    own, source.channel_shuffle = source.channel_shuffle, channel_shuffle
    try:
        yield
    finally:
        source.channel_shuffle = own
