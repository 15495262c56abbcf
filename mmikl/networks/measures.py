"""What a recipe knows of a network: figures that are measured on it, whatever it is called."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.structures import BaseDataElement
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmikl.annotations.records import Box, ImageRecord
from mmikl.core.pixels import read_image

_NUDGE = 1e-5
_STRIDE_PROBE = 256


@dataclass(frozen=True)
class Size:
    """Of the backbone and the neck: their convolutions and linear layers, and their multiplications for one input."""

    layers: int
    multiplications: float


def flattened(outputs: Any) -> Tensor:
    """Nested tensors as one vector of float32."""
    return outputs.float().flatten() if isinstance(outputs, Tensor) else torch.cat(list(map(flattened, outputs)))


def _weighted_layers(network: nn.Module) -> list[Any]:
    return [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Linear)]


def depth_of(network: nn.Module) -> int:
    """How many convolutions and linear layers it has."""
    return len(_weighted_layers(network))


def fan_in(network: nn.Module) -> float:
    """How many inputs an output channel has, on average. It is small in a narrow or depthwise network."""
    weights = [layer.weight for layer in _weighted_layers(network)]
    return sum(weight.numel() for weight in weights) / max(1, sum(map(len, weights)))


def probe_inputs(network: Any, crops: list[tuple[ImageRecord, Box]], size: tuple[int, int]) -> Tensor:
    """Those parts of the images, stretched to (width, height) and normalised as the network wants them."""
    pictures = []
    for image, (x, y, width, height) in crops:
        placing = np.array([[width / size[0], 0, x], [0, height / size[1], y]])
        pixels = read_image(image.path, image.video_frame)
        pixels = cv2.warpAffine(pixels, placing, size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
        pictures.append(torch.from_numpy(pixels).permute(2, 0, 1)[: input_channels(network)])
    return network.data_preprocessor(dict(inputs=pictures, data_samples=[BaseDataElement() for _ in crops]))["inputs"]


def input_channels(network: Any) -> int:
    """1 for a model that takes grey images, else 3."""
    return 1 if next(iter(_weighted_layers(network.backbone))).weight.shape[1] == 1 else 3


@torch.no_grad()
def largest_stride(network: Any) -> int:
    """Of the backbone, which must be in eval mode. A neck may need an image's sides to be multiples of it."""
    blank = next(network.parameters()).new_zeros(1, input_channels(network), _STRIDE_PROBE, _STRIDE_PROBE)
    return _STRIDE_PROBE // min(level.shape[-1] for level in network.backbone(blank))


@torch.no_grad()
def size_of(network: Any, inputs: Tensor) -> Size:
    work: list[int] = []

    def count(layer: Any, _: Any, output: Tensor) -> None:
        work.append(output.numel() * layer.weight[0].numel())

    handles = [layer.register_forward_hook(count) for layer in _weighted_layers(network)]
    network.extract_feat(inputs[:1])
    for handle in handles:
        handle.remove()
    return Size(len(work), float(sum(work)))


@contextmanager
def _scratch_copy(network: nn.Module, batch_statistics: bool) -> Iterator[Any]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        copy = deepcopy(network)
        for module in copy.modules():
            module.training = batch_statistics and isinstance(module, _BatchNorm)
        yield copy


def _change(after: Tensor, before: Tensor) -> float:
    return float((after - before).norm() / before.norm().clamp(min=1e-12))


def sensitivity(network: nn.Module, inputs: Tensor, batch_statistics: bool) -> float:
    """By what share of their size the features move in one update of Adam, for each unit of its learning rate.

    Adam's first update moves every weight by the rate. Its signs come from a loss that pulls each channel up or down.
    """
    with _scratch_copy(network, batch_statistics) as copy:
        maps = every = copy.requires_grad_(True).extract_feat(inputs)
        while not all(isinstance(each, Tensor) for each in maps):  # a multi-stage backbone gives lists of lists
            maps = maps[-1]
        pulls = [(each.movedim(1, -1) * torch.randn(each.shape[1])).square().mean() for each in maps]
        torch.stack(pulls).sum().backward()
        with torch.no_grad():
            before = flattened(every)
            for parameter in copy.parameters():
                if parameter.grad is not None:
                    parameter -= _NUDGE * parameter.grad.sign()
            return _change(flattened(copy.extract_feat(inputs)), before) / _NUDGE


@torch.no_grad()
def batch_noise(network: Any, inputs: Tensor) -> float:
    """By what share of their size the outputs move when BatchNorm takes its statistics from this batch."""
    with _scratch_copy(network, batch_statistics=True) as copy:
        return _change(flattened(copy(inputs, None)), flattened(network(inputs, None)))
