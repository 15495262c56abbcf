"""The hosts' test pipelines, and our loader for the images that theirs cannot read."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

import cv2
import numpy as np
from mmengine.dataset import Compose
from torch.utils.data import get_worker_info

from mmikl.annotations.records import ImageRecord
from mmikl.core.pixels import read_image
from mmikl.errors import InputError, first_line
from mmikl.registry import TRANSFORMS, type_name

# Those of the hosts' transforms that need labels, or are random without saying so.
_FOR_TRAINING = (
    *("GenerateTarget", "FilterAnnotations", "PhotometricDistortion", "PhotoMetricDistortion", "YOLOXHSVRandomAug"),
    *("Mosaic", "CachedMosaic", "MixUp", "CachedMixUp", "YOLOXMixUp", "CopyPaste", "CutOut", "Expand"),
    *("MinIoURandomCrop", "AutoAugment", "RandAugment"),
)


@TRANSFORMS.register_module()
class LoadPixels:
    """Takes the place of a host's image loader, and reads whatever :func:`mmikl.read_image` does."""

    def __init__(self, color_type: str = "color", to_float32: bool = False) -> None:
        self.grey, self.to_float32 = color_type.startswith("grayscale"), to_float32

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        pixels = read_image(results["img_path"], results.get("video_frame"))
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if self.grey else pixels
        shapes = dict(img_shape=pixels.shape[:2], ori_shape=pixels.shape[:2])
        return results | shapes | dict(img=pixels.astype(np.float32) if self.to_float32 else pixels)


@TRANSFORMS.register_module()
class CachePixels:
    """Wraps an image loader, and keeps what it has decoded until the bound is reached. A grey image takes a third.

    Nothing is ever dropped to make room: under shuffled epochs, no other choice of images would be hit more often.
    Data workers keep nothing, since they end with their epoch.
    """

    def __init__(self, loader: dict[str, Any], megabytes: float = 100) -> None:
        self.load, self._room = Compose([loader]), megabytes * 1e6
        self._kept: dict[tuple[str, int | None], tuple[np.ndarray, tuple[int, ...]]] = {}

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        key = results["img_path"], results.get("video_frame")
        if key in self._kept:
            pixels, shape = self._kept[key]
            pixels = pixels.copy() if pixels.shape == shape else cv2.merge([pixels] * shape[2])
            return results | dict(img=pixels, img_shape=shape[:2], ori_shape=shape[:2])
        try:
            results = self.load(results)
        except InputError:
            raise
        except Exception as error:  # the hosts' loaders assert, or fail on what OpenCV did not return
            raise InputError(f"{key[0]} can no longer be read ({first_line(error)}). Mend it, and --resume.") from error
        pixels = results["img"]
        if get_worker_info() is None and pixels.nbytes <= 3 * self._room:
            first, *others = cv2.split(pixels)
            kept = first if others and all(np.array_equal(first, other) for other in others) else pixels.copy()
            if kept.nbytes <= self._room:
                self._kept[key], self._room = (kept, pixels.shape), self._room - kept.nbytes
        return results


def caching_pixels(pipeline: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A training pipeline with its loader cached, if that is one whose results are known to be just the pixels."""
    if not _is_stock_loader(pipeline[0]) and pipeline[0].get("type") != "mmikl.LoadPixels":
        return pipeline
    return [dict(type="mmikl.CachePixels", loader=pipeline[0]), *pipeline[1:]]


def _is_stock_loader(transform: dict[str, Any]) -> bool:
    return type_name(transform) in ("LoadImage", "LoadImageFromFile")


def datasets_of(config: dict[str, Any], *splits: str) -> Iterator[dict[str, Any]]:
    """The configs of these splits' datasets, each followed by those that it wraps."""

    def within(part: Any) -> Iterator[dict[str, Any]]:
        for each in part if isinstance(part, list | tuple) else [part]:
            if isinstance(each, dict):
                yield each
                yield from within(each.get("dataset") or each.get("datasets"))

    for loaders in (config.get(f"{split}_dataloader") or () for split in splits):
        for loader in [loaders] if isinstance(loaders, dict) else loaders:
            yield from within(loader.get("dataset"))


def prediction_dataset(config: dict[str, Any]) -> dict[str, Any]:
    """The first test dataset that has a pipeline, or else the first such validation dataset.

    Who has no images to spare switches both loaders off. The training set then stands in, with ``test_pipeline``.
    """

    def first(*splits: str) -> dict[str, Any]:
        return next((dataset for dataset in datasets_of(config, *splits) if dataset.get("pipeline")), {})

    loose = config.get("test_pipeline")
    return first("test", "val") or (first("train") | dict(pipeline=loose) if loose else {})


def _is_for_training(transform: dict[str, Any]) -> bool:
    name = type_name(transform)
    return (name.startswith("Random") or name in _FOR_TRAINING) and not transform.get("test_mode")


def prediction_pipeline(config: dict[str, Any]) -> list[dict[str, Any]]:
    """That dataset's transforms, which are the config's own objects, without those that are meant for training."""
    return [step for step in prediction_dataset(config).get("pipeline", ()) if not _is_for_training(step)]


def trains_flipped(config: dict[str, Any]) -> bool:
    return any(
        str(step["type"]).endswith("RandomFlip") for step in config["train_dataloader"]["dataset"].get("pipeline", ())
    )


def able_to_load(config: dict[str, Any], images: Iterable[ImageRecord]) -> dict[str, Any]:
    """The config, with our loader in its pipeline if any of these images needs that."""
    if not prediction_pipeline(config) or all(i.conversion is None and i.video_frame is None for i in images):
        return config
    config = deepcopy(config)
    pipeline = prediction_pipeline(config)
    if not _is_stock_loader(pipeline[0]):
        raise InputError(f"The model loads images with {pipeline[0].get('type')}, so give it 8-bit image files.")
    kept = {key: value for key, value in pipeline[0].items() if key in ("color_type", "to_float32")}
    pipeline[0] = dict(type="mmikl.LoadPixels", **kept)
    return config | dict(test_dataloader=dict(dataset=prediction_dataset(config) | dict(pipeline=pipeline)))
