"""A data set in which names, not positions, tie a file to the model's classes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmdet.datasets import AspectRatioBatchSampler, BaseDetDataset

from mmikl.errors import InputError, listing
from mmikl.formats.reading import read_labels
from mmikl.registry import DATA_SAMPLERS, DATASETS


@DATASETS.register_module()
class BoxDataset(BaseDetDataset):
    """Reads a file that boxes any of the ``classes`` in ``metainfo``. An image with no box stays, as a negative.

    ``CocoDataset`` numbers only the categories in the file, which would make the first new class label 0.

    Args:
        unlabelled: How many images, at the end of the file, have not been searched for the new classes.
    """

    def __init__(self, *arguments: Any, unlabelled: int = 0, **options: Any) -> None:
        self.unlabelled = unlabelled
        super().__init__(*arguments, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        index = {name: position for position, name in enumerate(self.metainfo["classes"])}
        labels = read_labels(Path(self.ann_file), boxes_only=True)
        faulty = [i.origin for _, i in labels.instances() if i.category not in index or i.box is None]
        if faulty:
            raise InputError(f"{self.ann_file}: {listing(faulty)} has no box, or a class that the metainfo lacks.")
        return [
            dict(
                img_id=image_id,
                img_path=str(Path(self.data_prefix.get("img", ""), image.path)),
                **dict(zip(("width", "height"), image.size or (), strict=False)),
                unlabelled=image_id >= len(labels.images) - self.unlabelled,
                instances=[
                    dict(bbox=list(i.box.corners), bbox_label=index[i.category], ignore_flag=int(i.crowd))
                    for i in image.instances
                    if i.box
                ],
            )
            for image_id, image in enumerate(labels.images)
        ]


@DATA_SAMPLERS.register_module()
class ShapeBatchSampler(AspectRatioBatchSampler):
    """MMDetection's batches of upright or of wide images. A pass that is cut short leaves nothing to the next."""

    def __iter__(self) -> Iterator[list[int]]:
        return iter(AspectRatioBatchSampler(self.sampler, self.batch_size, self.drop_last))
