"""Feeds decoded pictures to a stock network, in batches that reach across pictures."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from mmengine.dataset import Compose, pseudo_collate

from mmikl.annotations.records import ImageRecord
from mmikl.core.config_text import read_config
from mmikl.core.model_dir import Model
from mmikl.core.pixels import read_image
from mmikl.core.video import Picture
from mmikl.networks.building import load_network
from mmikl.networks.folding import fold_batch_norm
from mmikl.networks.pipelines import able_to_load, prediction_pipeline
from mmikl.networks.precision import for_prediction, fuse_activations
from mmikl.openmmlab.scope import host_scope
from mmikl.openmmlab.shuffling import shuffling_channels_last
from mmikl.registry import type_name

# A batch ends at this many input pixels. On a CPU, a larger one no longer fits the caches.
_CPU_BATCH, _GPU_BATCH = 500_000, 8_000_000
# It also ends when this many pictures, or bytes of them, are waiting for it.
_MOST_PICTURES, _MOST_BYTES = 64, 64e6
_LOADERS = ("LoadImage", "LoadImageFromFile", "LoadPixels")
_HOSTS = ("mmcv", "mmdet", "mmpose")

Sample = dict[str, Any]


def pictures_of(images: Iterable[ImageRecord]) -> Iterator[Picture]:
    return (Picture(image, read_image(image.path, image.video_frame)) for image in images)


class Feeder:
    """A model's network and its test pipeline, loaded once.

    The host's scope is entered for each batch, so that none of it is in force while the caller has a result.
    """

    def __init__(self, model: Model, scope: str, device: torch.device) -> None:
        self._scope, self._config = scope, read_config(model.config)
        self._budget = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        steps = prediction_pipeline(self._config)
        self._loader = steps.pop(0) if type_name(steps[0]) in _LOADERS else None
        with host_scope(scope):
            network = fuse_activations(fold_batch_norm(load_network(model.config, model.weights, model.trusted)))
            self.network: Any = for_prediction(network, device)
            self._pipeline = Compose(steps)
        self._may_overwrite = any(type(t).__module__.partition(".")[0] not in _HOSTS for t in self._pipeline.transforms)

    def results(
        self,
        pictures: Iterable[Picture],
        infos: Callable[[ImageRecord], list[Sample]],
        run: Callable[[Any], Iterable[Any]],
    ) -> Iterator[tuple[Picture, list[Any]]]:
        """Each picture, in order, with what ``run`` makes of the batched samples that start as its ``infos``.

        A batch holds inputs of one size, so that no result depends on padding.
        """
        waiting: deque[tuple[Picture, int]] = deque()
        batch: list[Sample] = []
        done: deque[Any] = deque()

        def flush() -> None:
            if batch:
                with host_scope(self._scope), torch.no_grad(), shuffling_channels_last(self.network.backbone):
                    done.extend(run(pseudo_collate(batch)))
                batch.clear()

        def finished() -> Iterator[tuple[Picture, list[Any]]]:
            while waiting and waiting[0][1] <= len(done):
                picture, count = waiting.popleft()
                yield picture, [done.popleft() for _ in range(count)]

        for picture in pictures:
            own = infos(picture.image)
            waiting.append((picture, len(own)))
            for sample in self._samples(picture, own):
                shape = sample["inputs"].shape
                if batch and shape != batch[0]["inputs"].shape:
                    flush()
                batch.append(sample)
                if (len(batch) + 1) * shape[-2] * shape[-1] > self._budget:
                    flush()
            if len(waiting) >= _MOST_PICTURES or sum(each.pixels.nbytes for each, _ in waiting) > _MOST_BYTES:
                flush()
            yield from finished()
        flush()
        yield from finished()

    def _samples(self, picture: Picture, infos: list[Sample]) -> list[Sample]:
        with host_scope(self._scope):
            loaded = self._loaded(picture) if infos else {}
            copying = self._may_overwrite and "img" in loaded
            return [
                self._pipeline(info | loaded | (dict(img=loaded["img"].copy()) if copying else {})) for info in infos
            ]

    def _loaded(self, picture: Picture) -> Sample:
        """What the pipeline's loader adds to a sample. One that is the user's own stays in the pipeline."""
        image, pixels = picture
        if self._loader is None:
            able_to_load(self._config, [image])  # it refuses what only mmikl can read
            return {}
        if all(key == "type" or value in (None, False, "color") for key, value in self._loader.items()):
            return dict(img=pixels, img_shape=pixels.shape[:2], ori_shape=pixels.shape[:2])
        plain = image.conversion is None and image.video_frame is None
        kept = {key: value for key, value in self._loader.items() if key in ("color_type", "to_float32")}
        loader = self._loader if plain else dict(type="mmikl.LoadPixels", **kept)
        return Compose([loader])(dict(img_path=str(image.path), video_frame=image.video_frame))


def backbone_maps(network: Any, batch: Any) -> tuple[list[torch.Tensor], int]:
    """Those of the backbone's outputs that are (B, C, H, W), however it nests them, and the width of its input."""

    def within(part: Any) -> list[torch.Tensor]:
        return [part] if isinstance(part, torch.Tensor) else [each for inner in part for each in within(inner)]

    inputs = network.data_preprocessor(batch, False)["inputs"]
    return [each for each in within(network.backbone(inputs)) if each.ndim == 4], inputs.shape[-1]
