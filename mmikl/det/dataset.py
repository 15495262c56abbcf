"""A data set in which names, not positions, tie a file to the model's classes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import AspectRatioBatchSampler, BaseDetDataset

from mmikl.det.mask_targets import image_masks
from mmikl.errors import InputError, listing
from mmikl.formats.reading import read_labels
from mmikl.registry import DATA_SAMPLERS, DATASETS


@DATASETS.register_module()
class BoxDataset(BaseDetDataset):
    """Reads a file that boxes any of the ``classes`` in ``metainfo``. An image with no box stays, as a negative.

    ``CocoDataset`` numbers only the categories in the file, which would make the first new class label 0.
    Each sample gets ``searched``, a (K,) mask: the image's ``searched_for``, or else the classes that the file boxes.

    Args:
        unlabelled: How many images, at the end of the file, were searched for nothing.
    """

    def __init__(self, *arguments: Any, unlabelled: int = 0, **options: Any) -> None:
        self.unlabelled = unlabelled
        super().__init__(*arguments, **options)

    def load_data_list(self) -> list[dict[str, Any]]:
        index = {name: position for position, name in enumerate(self.metainfo["classes"])}
        labels = read_labels(Path(self.ann_file), boxes_only=True, may_be_empty=True)
        faulty = [i.origin for _, i in labels.instances() if i.category not in index or i.box is None]
        if faulty:
            raise InputError(f"{self.ann_file}: {listing(faulty)} has no box, or a class that the metainfo lacks.")
        marked, labelled = labels.labelled_names, len(labels.images) - self.unlabelled
        searched = [marked if image.searched is None else image.searched for image in labels.images[:labelled]]
        masks = [np.array([name in names for name in index]) for names in (*searched, *[()] * self.unlabelled)]
        outlines = image_masks(labels, index)
        return [
            dict(
                img_id=image_id,
                img_path=str(Path(self.data_prefix.get("img", ""), image.path)),
                **dict(zip(("width", "height"), image.size or (), strict=False)),
                searched=masks[image_id],
                unlabelled=not masks[image_id].any(),  # for a pipeline whose meta_keys lack the mask
                **(dict(masks=outlines[image_id]) if outlines else {}),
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
