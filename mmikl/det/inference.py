"""Runs a stock detector over images, and draws what it finds."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmdet.visualization import DetLocalVisualizer
from mmengine.dataset import Compose, pseudo_collate
from mmengine.structures import InstanceData

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.config_text import read_config
from mmikl.core.console import track
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.core.pixels import read_image
from mmikl.det.passes import LOWEST_SCORE
from mmikl.networks.building import load_network
from mmikl.networks.pipelines import able_to_load, prediction_pipeline
from mmikl.networks.precision import for_prediction
from mmikl.openmmlab.scope import host_scope


def predict_boxes(model: Model, labels: Labels, device: torch.device) -> Labels:
    """One image at a time, so that no result depends on how its batch was padded."""
    names, images = model.labels.names, []
    with host_scope("mmdet"), torch.no_grad():
        network: Any = for_prediction(load_network(model.config, model.weights, model.trusted), device)
        pipeline = Compose(prediction_pipeline(able_to_load(read_config(model.config), labels.images)))
        for image in track(labels.images, "Predicting", len(labels.images)):
            sample = pipeline(dict(img_path=str(image.path), video_frame=image.video_frame, img_id=0, instances=[]))
            found = network.test_step(pseudo_collate([sample]))[0].pred_instances
            found = found[found.scores >= LOWEST_SCORE]
            rows = zip(found.bboxes.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True)
            instances = (
                Instance(names[k], Box(x, y, x2 - x, y2 - y), score=score) for (x, y, x2, y2), k, score in rows
            )
            images.append(replace(image, instances=tuple(instances), searched=None))
    return Labels(labels.source, tuple(images), names)


def draw_boxes(image: ImageRecord, labels: LabelSpace, threshold: float) -> np.ndarray:
    pixels = read_image(image.path, image.video_frame)[..., ::-1].copy()
    shown = [instance for instance in image.instances if (instance.score or 0) >= threshold]
    if not shown:
        return pixels
    boxes = InstanceData(
        bboxes=torch.tensor([instance.box.corners for instance in shown if instance.box]),
        labels=torch.tensor([labels.names.index(instance.category) for instance in shown]),
    )
    names = [name.replace("$", r"\$") for name in labels.names]  # matplotlib would read $...$ as a formula
    palette = [labels.colours[name] for name in labels.names]
    return DetLocalVisualizer(line_width=2)._draw_instances(pixels, boxes, names, palette)
