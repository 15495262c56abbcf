"""Runs a landmark agent over a stream of pictures."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mmikl.cgcrl import configs
from mmikl.cgcrl.drawing import draw_landmarks
from mmikl.core.model_dir import Model
from mmikl.core.thresholds import Threshold
from mmikl.core.video import Picture
from mmikl.networks.building import load_network
from mmikl.openmmlab.scope import host_scope
from mmikl.tasks.data import Framing
from mmikl.tasks.prediction import PointPredictor, with_instances


class LandmarkPredictor(PointPredictor):
    def __init__(self, model: Model, framing: Framing, threshold: Threshold | None = None) -> None:
        super().__init__(model, framing, threshold)
        with host_scope(configs.SCOPE):
            self._agent: Any = load_network(model.config, model.weights, model.trusted).to(framing.device)

    def mark(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        (category,) = self.layout.categories
        for picture in pictures:
            pairs = [(picture.image, each) for each in picture.image.instances]
            found = self._agent.predict(pairs) if pairs else ()
            yield with_instances(picture, (replace(each, category=category) for each in found))

    def draw(self, picture: Picture, paths: bool = False) -> np.ndarray:
        if not paths:
            picture = with_instances(picture, (replace(each, paths={}) for each in picture.image.instances))
        return draw_landmarks(self.sure_points(picture), self.model.labels, 0.5)
