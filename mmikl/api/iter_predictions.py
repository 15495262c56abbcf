"""Gives predictions one image or frame at a time."""

from collections.abc import Iterator
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.core.coco_stream import coco_entries
from mmikl.step.allocator import reusing_memory
from mmikl.tasks.marking import Marking, open_marking


def iter_predictions(model: AnyPath, images: AnyPath, **options: Any) -> Iterator[dict[str, Any]]:
    """Yield the predictions for one image or frame at a time, so that a long video takes no more memory.

    Each item is an entry of COCO's ``images`` with its own ``annotations``, and each of those has the name of its
    ``category``. ``keypoint_names`` gives the order of the points. The model is loaded by this call.

    Args:
        options: Those of :func:`mmikl.predict`, except those that write files.
    """
    return _entries(open_marking(model, images, **options))


def _entries(marking: Marking) -> Iterator[dict[str, Any]]:
    layout = marking.predictor.layout
    images = (marking.reported(image) for _, pictures in marking.parts() for image, _ in pictures)
    with reusing_memory():
        for entry, annotations in coco_entries(layout, images):
            named = [each | dict(category=layout.categories[each["category_id"] - 1]) for each in annotations]
            yield (
                entry | dict(annotations=named) | (dict(keypoint_names=[*layout.keypoints]) if layout.keypoints else {})
            )
