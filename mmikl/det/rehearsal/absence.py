"""Which old classes a step's images lack."""

import math
from collections import Counter
from itertools import islice
from typing import Any

import torch
from mmengine import dist
from torchvision.ops import box_iou

from mmikl.det.passes import DenseTeacherPass, TeacherPass
from mmikl.det.searched import searched_for
from mmikl.methods import Step

SURVEYED = 100
_SURE, _SAME_OBJECT, _FEWEST_SIGHTINGS = 0.5, 0.5, 2


def absent_classes(step: Step[TeacherPass | DenseTeacherPass]) -> tuple[list[int], list[torch.Size]]:
    """Their indices, and the shapes of the batches that were looked at. Every process must call it.

    A class is absent if the old model finds it in hardly any image, or mostly where a new object is. What it finds
    beside those is then likely to be a part of one. Where an image was searched for a class, only its boxes count.
    """
    sampler: Any = step.dataloader.batch_sampler
    batches = math.ceil(SURVEYED / (sampler.batch_size * dist.get_world_size()))
    seen, mistaken, shapes = Counter[int](), Counter[int](), []
    for batch in islice(step.batches(), batches):
        shapes.append(batch.inputs.shape)
        for sample, found in zip(batch.samples, step.teacher_outputs(batch).head.detections, strict=True):
            found, labelled = found[(found.scores > _SURE) & ~searched_for(sample, found.labels)], sample.gt_instances
            on_a_label = (box_iou(found.bboxes.float(), labelled.bboxes) > _SAME_OBJECT).any(1)
            marked = set(labelled.labels.tolist())
            seen.update(marked.union(found.labels[~on_a_label].tolist()))
            mistaken.update(set(found.labels[on_a_label].tolist()) - marked)
    shards = dist.all_gather_object((seen, mistaken, shapes))
    seen, mistaken = (sum((shard[part] for shard in shards), Counter[int]()) for part in (0, 1))
    dataset: Any = step.dataloader.dataset
    for info in map(dataset.get_data_info, range(len(dataset)) if step.refined else ()):
        seen.update({each["bbox_label"] for each in info["instances"]})
    absent = [k for k in range(len(step.labels.old)) if seen[k] < max(_FEWEST_SIGHTINGS, mistaken[k] / 2)]
    return absent, [shape for shard in shards for shape in shard[2]]
