"""Makes sure that the old model sees its subject in a step's crops. Where it does not, nothing protects it."""

from dataclasses import replace

import numpy as np

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.config_text import read_config
from mmikl.core.model_dir import Model
from mmikl.errors import InputError
from mmikl.networks.branches import stock_config
from mmikl.pose.adapters import adapter_for
from mmikl.pose.framing import MAKING_A_DETECTOR
from mmikl.pose.inference import predict_keypoints
from mmikl.tasks.data import Framing

_SAMPLE = 24
# A crop's mean confidence: under the first it shows nothing, and above the second it needs no second look.
_NOTHING, _ENOUGH = 0.25, 0.45
_SHARE_OF_BEST_VIEW = 0.6
_SURE_POINT = 0.6


def _other_views(image: ImageRecord, instance: Instance) -> tuple[Instance, ...]:
    """The whole image, and squares of a half and a quarter of it that have the box at their middle or lower edge."""
    assert instance.box is not None
    x, y, width, height = instance.box
    sides = (share * max(image.frame[2:]) for share in (0.5, 0.25))
    squares = (
        Box(x + (width - side) / 2, y + height / 2 - up * side, side, side) for side in sides for up in (0.5, 0.9)
    )
    return tuple(replace(instance, box=box) for box in (image.frame, *squares))


def check_recognition(old: Model, labels: Labels, framing: Framing) -> list[str]:
    """Refuse crops in most of which the old model finds nothing, or far less than in another view of the image.

    Returns what else there is to say. A model that is sure of no point in any view may just be barely trained.
    """
    old = old.whole or old
    floor = adapter_for(stock_config(read_config(old.config)["model"], -1)["head"]).confidence_floor
    if floor is None or framing.trust_boxes:
        return []
    pairs = list(labels.instances())
    pairs = pairs[:: -(-len(pairs) // _SAMPLE)]

    def confidences(images: list[ImageRecord]) -> np.ndarray:
        """(instances, views, keypoints)"""
        found = predict_keypoints(old, replace(labels, images=tuple(images)), framing.device).images
        return np.array([[[p.score for p in view.points.values()] for view in i.instances] for i in found]) - floor

    own = confidences([replace(image, instances=(instance,)) for image, instance in pairs]).mean((1, 2))
    if np.median(own) >= _ENOUGH:
        return []
    views = confidences([replace(image, instances=(each, *_other_views(image, each))) for image, each in pairs])
    empty = int((own < np.maximum(_NOTHING, _SHARE_OF_BEST_VIEW * views.mean(2).max(1))).sum())
    finding = f"The old model finds nothing in {empty} of {len(pairs)} sampled crops"
    if 2 * empty <= len(pairs):
        return [f"{finding}."] if empty else []
    if views.max() < _SURE_POINT:
        return [f"{finding}, nor anywhere else in those images, so they protect little of what it knows."]
    raise InputError(
        f"{finding} of {labels.source}, so training on them would not keep its keypoints. The crops must show the "
        "whole subject: pass --detector MODEL, or give the instances such boxes. --trust-boxes goes on as they are. "
        f"{MAKING_A_DETECTOR}"
    )
