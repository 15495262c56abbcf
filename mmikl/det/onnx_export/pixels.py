"""A detector's test pipeline and data preprocessor, as operations that can be traced for any size of image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmdet.datasets.transforms import Pad, Resize
from mmdet.models import DetDataPreprocessor
from mmengine.dataset import Compose
from torch import Tensor
from torch.nn import functional

from mmikl.det.onnx_export.parts import NoOnnxForm, known_kind
from mmikl.registry import type_name

_LOADERS = ("LoadImageFromFile", "LoadPixels")


@dataclass(frozen=True)
class Frame:
    """The network's input, (1, C, H, W).

    Attributes:
        limits: (4,), the width and height, twice, to which the host clips boxes.
        scale: (4,), by which the image's x and y, twice, were multiplied.
    """

    inputs: Tensor
    limits: Tensor
    scale: Tensor


class Preparation:
    """Call it while tracing, on an image of (H, W, 3) in BGR, or of (H, W) if ``grey``."""

    def __init__(self, pipeline: list[dict[str, Any]], preprocessor: Any) -> None:
        loader, *steps = (step for step in pipeline if type_name(step) != "LoadAnnotations")
        if type_name(loader) not in _LOADERS:
            raise NoOnnxForm(type_name(loader))
        known_kind(preprocessor, [DetDataPreprocessor], "forward")
        self.preprocessor, self.grey = preprocessor, loader.get("color_type", "").startswith("grayscale")
        #: The host's own transforms, from a loaded image to a packed sample.
        self.transforms = Compose(steps)
        self.pads: list[Any] = self.transforms.transforms[:-1]
        self.resize: Any = self.pads.pop(0) if self.pads and type(self.pads[0]) is Resize else None
        if self.resize and not (self.resize.scale and self.resize.interpolation == "bilinear"):
            raise NoOnnxForm("Resize, which needs a scale and bilinear interpolation")
        if self.resize and self.resize.backend != "cv2":
            raise NoOnnxForm(f"Resize by {self.resize.backend}")
        for pad in self.pads:
            if type(pad) is not Pad or pad.padding_mode != "constant":
                raise NoOnnxForm(f"{type(pad).__name__} in the test pipeline")
        self.colours = [self._colour(pad) for pad in self.pads]

    def _colour(self, pad: Pad) -> list[float]:
        """Seen on a padded image, since OpenCV does not give a lone number to every channel."""
        padded = pad(dict(img=np.zeros((1, 2) if self.grey else (1, 2, 3), np.uint8)))["img"]
        return np.atleast_1d(padded[-1, -1]).astype(float).tolist()

    def facts(self) -> dict[str, Any]:
        """What the graph does to an image before the network, in order."""
        preprocessor, normalises = self.preprocessor, self.preprocessor._enable_normalize
        pads = zip(self.pads, self.colours, strict=True)
        return dict(
            in_graph=True,
            channels="grey" if self.grey else "BGR",
            resize=self.resize and dict(scale=self.resize.scale, keep_ratio=self.resize.keep_ratio),
            pad=[dict(size=p.size, divisor=p.size_divisor, square=p.pad_to_square, colour=c) for p, c in pads],
            bgr_to_rgb=preprocessor._channel_conversion,
            mean=preprocessor.mean.flatten().tolist() if normalises else None,
            std=preprocessor.std.flatten().tolist() if normalises else None,
            pad_size_divisor=preprocessor.pad_size_divisor,
            pad_value=preprocessor.pad_value,
        )

    def __call__(self, image: Tensor) -> Frame:
        pixels = (image[None] if self.grey else image.permute(2, 0, 1))[None].float()
        before = _size(pixels)
        if self.resize:
            fitted: Any = _fitted(before, self.resize.scale, self.resize.keep_ratio)
            pixels = functional.interpolate(pixels, (fitted[1], fitted[0]), mode="bilinear")
        scale = _size(pixels).float() / before.float()
        for pad, colour in zip(self.pads, self.colours, strict=True):
            ground = torch.tensor(colour)[:, None, None]
            pixels = _padded(pixels - ground, _padded_size(_size(pixels), pad), 0) + ground
        limits, preprocessor = _size(pixels), self.preprocessor
        if preprocessor._channel_conversion:
            pixels = pixels.index_select(1, torch.tensor([2, 1, 0]))
        if preprocessor._enable_normalize:
            pixels = (pixels - preprocessor.mean) / preprocessor.std
        pixels = _padded(pixels, _rounded_up(limits, preprocessor.pad_size_divisor), preprocessor.pad_value)
        return Frame(pixels, limits.float().repeat(2), scale.repeat(2))


def _size(pixels: Any) -> Tensor:
    """Width and height. While tracing, a shape holds tensors."""
    return torch.stack([pixels.shape[3], pixels.shape[2]])


def _fitted(size: Tensor, scale: tuple[int, int], keep_ratio: bool) -> Tensor:
    if not keep_ratio:
        return torch.tensor(scale)
    sides = torch.stack([size.max(), size.min()]).double()
    factor = (torch.tensor([max(scale), min(scale)], dtype=torch.float64) / sides).min()
    return (size.double() * factor + 0.5).long().clamp(min=1)


def _rounded_up(size: Tensor, divisor: int) -> Tensor:
    return size + (divisor - size % divisor) % divisor


def _padded_size(size: Tensor, pad: Pad) -> Tensor:
    size = size.max().repeat(2) if pad.pad_to_square else size
    if pad.size_divisor:
        return _rounded_up(size, pad.size_divisor)
    return torch.tensor(pad.size) if pad.size else size


def _padded(pixels: Tensor, size: Tensor, value: float) -> Tensor:
    more: Any = (size - _size(pixels)).clamp(min=0)
    return functional.pad(pixels, (0, more[0], 0, more[1]), value=value)
