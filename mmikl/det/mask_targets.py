"""Takes labelled masks from a file to the regions that a mask head trains on.

A mask stays in its file's pixels and never becomes a bitmap in the pipeline. So a pseudo-label needs none, and an
image may have masks for only some of its boxes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmdet.structures.bbox import bbox_project
from torch import Tensor
from torchvision.ops import box_iou

from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Labels
from mmikl.errors import InputError

_SAME_BOX = 0.95
_SAMPLES_PER_SIDE = 2


@dataclass(frozen=True)
class ImageMasks:
    """The n masks of an image, which its sample carries as ``masks``.

    Attributes:
        boxes, labels: (n, 4) in the file's pixels, and (n,).
        outlined: (K,) the classes that have a mask in any image of the set.
    """

    masks: tuple[Mask, ...]
    boxes: np.ndarray
    labels: np.ndarray
    outlined: np.ndarray

    def __deepcopy__(self, memo: object) -> "ImageMasks":
        """MMEngine copies a sample's metainfo whenever it makes a new sample."""
        return self


def outlined_classes(labels: Labels) -> set[str]:
    """Those that have a mask to learn from."""
    return {each.category for _, each in labels.instances() if each.mask and not each.crowd}


def image_masks(labels: Labels, index: Mapping[str, int]) -> list[ImageMasks]:
    """For each image, unless the labels have no mask at all. ``index`` numbers the model's classes."""
    outlined, result = np.isin(list(index), list(outlined_classes(labels))), []
    for image in labels.images if outlined.any() else ():
        own = [(i.mask, i.box.corners, index[i.category]) for i in image.instances if i.mask and i.box and not i.crowd]
        masks, boxes, classes = zip(*own, strict=True) if own else ((), (), ())
        result.append(ImageMasks(masks, np.array(boxes, np.float32).reshape(-1, 4), np.array(classes, int), outlined))
    return result


def _places(regions: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The x (n, 1, w) and the y (n, h, 1) of the centres of the cells that (n, 4) regions are cut into."""
    left, top, right, bottom = regions.T[..., None, None]
    down, across = ((np.arange(side) + 0.5) / side for side in shape)
    return left + (right - left) * across, top + (bottom - top) * down[:, None]


def cropped(pixels: np.ndarray, regions: np.ndarray, to_file: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """(n, h, w): the share of each cell of (n, 4) regions that a bitmap covers.

    Args:
        to_file: The matrix that takes the regions' pixels to the bitmap's.
    """
    x, y = _places(regions, [_SAMPLES_PER_SIDE * side for side in shape])
    across, down, scale = (a * x + b * y + c for a, b, c in to_file)
    columns, rows = np.floor(across / scale).astype(int), np.floor(down / scale).astype(int)
    inside = (rows >= 0) & (rows < pixels.shape[0]) & (columns >= 0) & (columns < pixels.shape[1])
    covered = pixels[rows * inside, columns * inside] & inside
    return covered.reshape(len(regions), shape[0], _SAMPLES_PER_SIDE, shape[1], _SAMPLES_PER_SIDE).mean((2, 4))


def filled(regions: Tensor, boxes: Tensor, shape: Sequence[int]) -> Tensor:
    """(n, h, w): the cells of each region whose centres lie in its box."""
    x, y = _places(regions.cpu().numpy(), shape)
    left, top, right, bottom = boxes.cpu().numpy().T[..., None, None]
    return regions.new_tensor((left <= x) & (x < right) & (top <= y) & (y < bottom))


def mask_indices(sample: Any, boxes: Tensor, labels: Tensor) -> Tensor:
    """For each of a sample's boxes, in the batch's pixels, the index of its mask among the image's, or -1."""
    own: ImageMasks | None = sample.get("masks")
    if own is None or not own.masks:
        return torch.full_like(labels, -1)
    if "homography_matrix" not in sample:
        raise InputError("Masks need 'homography_matrix' among the meta_keys of the pipeline's PackDetInputs.")
    placed = bbox_project(boxes.new_tensor(own.boxes), sample.homography_matrix, sample.img_shape)
    overlap, index = (box_iou(boxes, placed).nan_to_num() * (labels[:, None] == labels.new_tensor(own.labels))).max(1)
    return index.masked_fill(overlap < _SAME_BOX, -1)


def mask_targets(sample: Any, regions: Tensor, indices: Tensor, shape: Sequence[int]) -> Tensor:
    """(n, h, w): each region's part of the mask with that index. It is empty where the index is -1."""
    targets, places, wanted = np.zeros((len(regions), *shape), np.float32), regions.cpu().numpy(), indices.cpu().numpy()
    for index in np.unique(wanted[wanted >= 0]):
        pixels = sample.masks.masks[index].pixels(sample.ori_shape[1::-1])
        to_file = np.linalg.inv(sample.homography_matrix)
        targets[wanted == index] = cropped(pixels, places[wanted == index], to_file, shape)
    return torch.from_numpy(targets).to(regions.device)
