"""Makes an endless variety of images out of a few."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_TILE_SHARES = (0.35, 1.0)
_LEAST_CROP = 0.7


def _between(low: float, high: float) -> float:
    return low + (high - low) * torch.rand(()).item()


def _tile(image: Tensor, side: int) -> Tensor:
    """A random square of the image, scaled to ``side`` and perhaps mirrored."""
    crop = max(1, round(min(image.shape[1:]) * _between(_LEAST_CROP, 1)))
    top, left = (int(_between(0, length - crop + 1)) for length in image.shape[1:])
    square = image[None, :, top : top + crop, left : left + crop].float()
    return F.interpolate(square, (side, side), mode="bilinear")[0]


def collage(images: Sequence[Tensor], height: int, width: int, scale: int, flip: bool) -> Tensor:
    """(C, height, width): tiles from random ``images``, of one random size that is a share of ``scale``."""
    side = round(scale * math.exp(_between(*map(math.log, _TILE_SHARES))))
    rows, columns = math.ceil(height / side), math.ceil(width / side)
    tiles = [_tile(images[index], side) for index in torch.randint(len(images), (rows * columns,)).tolist()]
    tiles = [tile.flip(2) if flip and _between(0, 1) < 0.5 else tile for tile in tiles]
    whole = torch.cat([torch.cat(tiles[row * columns : (row + 1) * columns], 2) for row in range(rows)], 1)
    top, left = int(_between(0, rows * side - height + 1)), int(_between(0, columns * side - width + 1))
    return whole[:, top : top + height, left : left + width]
