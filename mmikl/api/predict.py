"""Marks new images and video."""

from dataclasses import replace
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import ImageRecord
from mmikl.api.save_predictions import marked
from mmikl.core.thresholds import Threshold
from mmikl.formats.coco import to_coco


def predict(
    model: AnyPath,
    images: AnyPath,
    *,
    weights: AnyPath | None = None,
    trust_weights: bool = False,
    boxes: AnyPath | None = None,
    detector: AnyPath | None = None,
    detector_weights: AnyPath | None = None,
    detector_class: str | None = None,
    spacing: float | None = None,
    out: AnyPath | None = None,
    paths: bool = False,
    device: str | None = None,
    save: AnyPath | None = None,
    format: str | None = None,
    threshold: Threshold | None = None,
) -> dict[str, Any]:
    """Run a model on an image, a video or a folder of them, and return the contents of a COCO file.

    All predictions are held in memory. For long videos there are :func:`mmikl.iter_predictions` and
    :func:`mmikl.save_predictions`.

    Args:
        boxes: A label file whose boxes are the instances of a keypoint model.
        detector: A model that finds those boxes. With neither, each image is one instance.
        spacing: The images' millimetres per pixel, by which a landmark agent scales them.
        out: A folder to draw the predictions into.
        paths: Also draw the path that a landmark agent took to each point.
        save: A label file or folder to write, in the ``format`` of that name or else by its suffix.
        threshold: The least score of a box or a point that is kept: a number, one for each label, or the file of
            ``eval --json``.
    """
    options = {key: value for key, value in locals().items() if key not in ("model", "images")}
    found: list[ImageRecord] = []
    _, layout = marked(model, images, found.append, **options)
    return to_coco(replace(layout, images=tuple(found)))
