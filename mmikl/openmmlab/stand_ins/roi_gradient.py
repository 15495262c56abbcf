"""RoIAlign's gradient as two matrix products. On a CPU and a small map, that beats torchvision's loop many times."""

import torch
from torch import Tensor

#: The products cover the whole map for every region, so from about this many cells on they lose.
MOST_CELLS = 2048


def _axis_weights(start: Tensor, length: Tensor, bins: int, sampling_ratio: int, cells: int) -> Tensor:
    """(regions, bins, cells): what each cell along one axis gives to each bin."""
    step = (length / bins)[:, None, None]
    counts = torch.full_like(step, sampling_ratio) if sampling_ratio > 0 else step.ceil()
    samples = torch.arange(max(int(counts.max()), 1))
    places = start[:, None, None] + step * (torch.arange(bins)[:, None] + (samples + 0.5) / counts.clamp(min=1))
    shares = ((samples < counts) & (places >= -1) & (places <= cells)) / counts.clamp(min=1)
    nearness = (1 - (places.clamp(0, cells - 1)[..., None] - torch.arange(cells)).abs()).clamp(min=0)
    return (nearness * shares[..., None]).sum(2)


def roi_align_gradient(
    pooled: Tensor, rois: Tensor, shape: torch.Size, scale: float, sampling_ratio: int, aligned: bool
) -> Tensor:
    """The gradient of maps of ``shape`` (B, C, H, W), from that of their (regions, C, h, w) bins."""
    gradient = pooled.new_zeros(shape)
    for index in rois[:, 0].unique().int().tolist():
        own = rois[:, 0] == index
        corners = rois[own, 1:].to(pooled.dtype) * scale - 0.5 * aligned
        sides = corners[:, 2:] - corners[:, :2]
        sides = sides if aligned else sides.clamp(min=1)
        across = _axis_weights(corners[:, 0], sides[:, 0], pooled.shape[3], sampling_ratio, shape[3])
        down = _axis_weights(corners[:, 1], sides[:, 1], pooled.shape[2], sampling_ratio, shape[2])
        rows = pooled[own].transpose(1, 2).flatten(1, 2) @ across
        gradient[index] = (
            (down.flatten(0, 1).T @ rows.view(-1, shape[1] * shape[3])).view(-1, *shape[1::2]).transpose(0, 1)
        )
    return gradient
