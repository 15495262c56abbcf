"""The user's unlabelled photos, and which of them cannot show a new object."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmikl.core.console import track
from mmikl.core.pixels import read_image
from mmikl.det.rehearsal.dreams import prepared
from mmikl.networks.measures import input_channels

_LONGEST, _GLANCE = 640, 128
_MARGIN = 1.5
_FEWEST = 10  # labelled images; fewer say little of how such images vary


def read_photos(paths: Sequence[Path], network: Any) -> list[Tensor]:
    """(C, H, W) bytes, of a size that memory can hold hundreds of."""
    photos = []
    for path in track(paths, "Reading the photos", len(paths)):
        pixels = torch.from_numpy(read_image(path)).permute(2, 0, 1)
        if (shrink := _LONGEST / max(pixels.shape[1:])) < 1:
            size = [max(1, round(side * shrink)) for side in pixels.shape[1:]]
            pixels = F.interpolate(pixels[None].float(), size, mode="area")[0].byte()
        photos.append(pixels[: input_channels(network)])
    return photos


@torch.no_grad()
def impressions(model: Any, teacher: Any, photos: Sequence[Tensor]) -> Tensor:
    """(N, D): the mean of each of the old backbone's channels over a small copy of each photo."""
    small = torch.cat([F.interpolate(photo[None].float(), (_GLANCE, _GLANCE), mode="area") for photo in photos])
    maps = (teacher.backbone(prepared(model, part).inputs) for part in small.split(16))
    return torch.cat([torch.cat([level.mean((2, 3)) for level in levels], 1) for levels in maps]).cpu()


def unlike(labelled: Tensor, others: Tensor) -> Tensor:
    """For each of ``others``, whether it lies well outside the cloud of the ``labelled`` impressions."""
    spread = torch.cat([labelled, others]).std(0).clamp(min=1e-6)
    own, theirs = (((each - labelled.mean(0)) / spread).norm(dim=1) for each in (labelled, others))
    return (theirs > _MARGIN * own.quantile(0.95)) & (len(labelled) >= _FEWEST)
