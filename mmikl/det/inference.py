"""Runs a stock detector over images, and draws what it finds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import torch
from mmdet.visualization import DetLocalVisualizer
from mmengine.structures import InstanceData
from torchvision.ops import roi_align

from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.console import track
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.core.thresholds import Threshold, open_thresholds
from mmikl.core.video import Picture
from mmikl.det.passes import LOWEST_SCORE
from mmikl.networks.feeding import Feeder, Sample, backbone_maps, pictures_of
from mmikl.openmmlab.tracking import tracked
from mmikl.tasks.data import Framing
from mmikl.tasks.prediction import Predictor

# The boxes that describe an image: those that score at least this, and at most so many of them.
_NOTICED, _MOST_NOTICED = 0.1, 30


def predict_boxes(model: Model, labels: Labels, device: torch.device) -> Labels:
    marked = BoxPredictor(model, Framing(device=device)).mark(pictures_of(labels.images))
    images = tuple(image for image, _ in track(marked, "Predicting", len(labels.images)))
    return Labels(labels.source, images, model.labels.names)


class BoxPredictor(Predictor):
    def __init__(self, model: Model, framing: Framing, threshold: Threshold | None = None) -> None:
        super().__init__(model, framing)
        self._least = open_thresholds(threshold, model.labels.names)
        self._feeder = Feeder(model, "mmdet", framing.device)

    @property
    def layout(self) -> Labels:
        return Labels("", (), self.model.labels.names)

    def mark(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        def run(batch: Any) -> Iterator[tuple[Instance, ...]]:
            return (self._instances(sample.pred_instances) for sample in self._feeder.network.test_step(batch))

        for (image, pixels), (instances,) in self._feeder.results(pictures, _infos, run):
            yield Picture(replace(image, instances=instances, searched=None), pixels)

    def follow(self, frames: Iterable[Picture], rate: float) -> Iterator[Picture]:
        return tracked(self.mark(frames), rate, self.trimmed)

    def trimmed(self, image: ImageRecord) -> ImageRecord:
        return replace(image, instances=tuple(x for x in image.instances if (x.score or 0) >= self._least[x.category]))

    def draw(self, picture: Picture, paths: bool = False) -> np.ndarray:
        return draw_boxes(Picture(self.trimmed(picture.image), picture.pixels), self.model.labels, 0)

    def appearances(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, np.ndarray, np.ndarray]]:
        """The whole image and each notable box, by the backbone's mean over it. A score of 0.5 is least sure."""

        def maps(batch: Any) -> Iterator[tuple[torch.Tensor, list[torch.Tensor]]]:
            """For each image, what turns its pixels into shares of the input's width, and its maps."""
            levels, width = backbone_maps(self._feeder.network, batch)
            for at, sample in enumerate(batch["data_samples"]):
                yield torch.tensor(sample.get("scale_factor", (1, 1))).repeat(2) / width, [x[at] for x in levels]

        for picture, ((scale, levels),) in self._feeder.results(self.mark(pictures), _infos, maps):
            noticed = [each for each in picture.image.instances if (each.score or 0) >= _NOTICED][:_MOST_NOTICED]
            frame = picture.image.frame
            boxes = torch.tensor([frame.corners, *(each.box.corners for each in noticed if each.box)])
            boxes = boxes.nan_to_num().clamp(min=0).minimum(torch.tensor(frame[2:]).repeat(2)) * scale
            pooled = [roi_align(x[None], [boxes.to(x)], 1, x.shape[-1], aligned=True).flatten(1) for x in levels]
            doubts = [1 - abs(2 * (each.score or 0) - 1) for each in noticed]
            yield picture, torch.cat(pooled, 1).cpu().numpy(), np.array([np.mean(doubts or [0]), *doubts])

    def _instances(self, found: InstanceData) -> tuple[Instance, ...]:
        found, names = found[found.scores >= LOWEST_SCORE], self.model.labels.names
        rows = zip(found.bboxes.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True)
        masks = map(Mask.of_pixels, found.masks.cpu().numpy()) if "masks" in found else repeat(None)
        return tuple(
            Instance(names[k], Box(x, y, x2 - x, y2 - y), score=score, mask=mask)
            for ((x, y, x2, y2), k, score), mask in zip(rows, masks, strict=False)
        )


def _infos(image: ImageRecord) -> list[Sample]:
    return [dict(img_path=str(image.path), video_frame=image.video_frame, img_id=0, instances=[])]


def draw_boxes(picture: Picture, labels: LabelSpace, threshold: float) -> np.ndarray:
    image, pixels = picture.image, picture.pixels[..., ::-1].copy()
    shown = [instance for instance in image.instances if (instance.score or 0) >= threshold]
    if not shown:
        return pixels
    boxes = InstanceData(
        bboxes=torch.tensor([instance.box.corners for instance in shown if instance.box]),
        labels=torch.tensor([labels.names.index(instance.category) for instance in shown]),
    )
    masks = [each.mask.pixels((pixels.shape[1], len(pixels))) for each in shown if each.mask]
    if len(masks) == len(shown):
        boxes.masks = torch.from_numpy(np.stack(masks))
    names = [name.replace("$", r"\$") for name in labels.names]  # matplotlib would read $...$ as a formula
    palette = [labels.colours[name] for name in labels.names]
    return DetLocalVisualizer(line_width=2)._draw_instances(pixels, boxes, names, palette)
