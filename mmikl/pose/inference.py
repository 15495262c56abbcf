"""Runs a stock keypoint model over labelled or boxed instances, in batches."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmpose.datasets.datasets.utils import parse_pose_metainfo

from mmikl.annotations.records import Instance, Labels, Point
from mmikl.core.config_text import read_config
from mmikl.core.console import track
from mmikl.core.model_dir import Model
from mmikl.networks.building import load_network
from mmikl.networks.pipelines import able_to_load, prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.pose.dataset import sample_info
from mmikl.pose.metainfo import to_metainfo

_BATCH_SIZE = 16


def predict_keypoints(
    model: Model,
    labels: Labels,
    device: torch.device,
    run: Callable[[Model, Labels, torch.device], Iterator[Any]] | None = None,
) -> Labels:
    """One prediction for each instance, made from its box alone. ``run`` may take the place of the stock network."""
    names, category = model.labels.names, model.manifest.traits["category"]
    with host_scope("mmpose"):
        found = iter(
            list(track((run or _run)(model, labels, device), "Predicting", sum(1 for _ in labels.instances())))
        )

    def predicted(instance: Instance) -> Instance:
        assert instance.box is not None
        result = next(found)
        centre = np.reshape(instance.box.corners, (2, 2)).mean(0)
        # Sub-pixel decoding divides by zero on a perfectly flat map.
        places = np.where(np.isfinite(result.keypoints[0]), result.keypoints[0], centre).tolist()
        scores = np.nan_to_num(result.keypoint_scores[0]).tolist()
        points = {name: Point(x, y, 2, score) for name, (x, y), score in zip(names, places, scores, strict=True)}
        return Instance(category, instance.box, points, score=sum(scores) / len(scores))

    images = labels.with_instances(predicted(instance) for _, instance in labels.instances()).images
    return Labels(labels.source, images, (category,), names, model.labels.skeleton)


def _run(model: Model, labels: Labels, device: torch.device) -> Iterator[Any]:
    network: Any = load_network(model.config, model.weights, model.trusted).to(device)
    network.test_cfg.pop("output_keypoint_indices", None)  # it would hide some of the named keypoints
    pipeline = Compose(prediction_pipeline(able_to_load(read_config(model.config), labels.images)))
    flip = dict(flip_indices=parse_pose_metainfo(to_metainfo(model.labels))["flip_indices"])
    samples = (pipeline(sample_info(*pair, model.labels.names) | flip) for pair in labels.instances())
    while batch := list(islice(samples, _BATCH_SIZE)):
        with torch.no_grad():
            results = network.test_step(pseudo_collate(batch))
        yield from (result.pred_instances for result in results)
