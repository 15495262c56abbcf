"""Makes images from a detector alone, in which it finds its classes.

The pixels are optimised until the detector's BatchNorm layers see the statistics that they know, and it finds chosen
objects at chosen places. The idea is DeepInversion's (Yin et al., CVPR 2020).
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from mmikl.det.passes import box_head_outputs, box_head_stages, query_pass
from mmikl.det.rehearsal.queries import query_miss
from mmikl.det.rehearsal.statistics import moment_gap, recording_moments
from mmikl.methods import Batch
from mmikl.methods.student import Ability
from mmikl.networks.measures import input_channels

#: How many images are made together, and in how many steps if there is time.
BATCH, STEPS = 12, 60
_OBJECTS = 2
_VERSION = 1  # of this file's method, so that a cache never serves another's images
_PYRAMID = (32, 16, 8, 4, 2, 1)
_COLOUR = 0.35
_RATE, _STATISTICS, _FINDING, _JITTER = 0.1, 10.0, 0.5, 4


@dataclass(frozen=True)
class Dream:
    """One batch of images, yet to be made.

    Attributes:
        classes: The indices of those that it may show.
        moments: What the images are to look like; see :mod:`mmikl.det.rehearsal.statistics`.
        number: Counts the batches of the same classes, which take them in turn.
    """

    classes: Sequence[int]
    moments: Sequence[Tensor]
    number: int
    side: int
    steps: int

    def key(self, model_digest: str) -> str:
        facts = _VERSION, model_digest, list(self.classes), self.number, self.side, self.steps, digest_of(self.moments)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def digest_of(tensors: Any) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()


def prepared(model: Any, pixels: Tensor) -> Batch:
    """Images (B, C, H, W) of 0 to 255 in BGR as the model's batch, with no labels. Gradients pass."""
    size = tuple(pixels.shape[2:])
    samples = [DetDataSample(metainfo=dict(img_shape=size, ori_shape=size, scale_factor=(1, 1))) for _ in pixels]
    data = model.data_preprocessor(dict(inputs=pixels, data_samples=samples), False)
    return Batch(data["inputs"], data["data_samples"])


def _wanted_objects(dream: Dream) -> tuple[Tensor, Tensor]:
    """Classes (BATCH, objects) and boxes (BATCH, objects, 4): a large object, and a smaller one across from it."""
    count = BATCH * _OBJECTS
    turns = (torch.arange(count) + dream.number * count) % len(dream.classes)
    classes = torch.tensor(list(dream.classes))[turns[torch.randperm(count)]].view(BATCH, _OBJECTS)
    sides = torch.tensor([0.6, 0.3])[:, None] * (0.6 + 0.7 * torch.rand(BATCH, _OBJECTS, 2))
    corner = torch.randint(2, (BATCH, 1, 2)).bool() ^ torch.tensor([False, True])[:, None]
    centres = sides / 2 + 0.25 * torch.rand(BATCH, _OBJECTS, 2) * (1 - sides)
    centres = torch.where(corner, centres, 1 - centres)
    return classes, dream.side * torch.cat([centres - sides / 2, centres + sides / 2], 2)


def _dense_miss(model: Any, teacher: Any, features: Any, classes: Tensor, boxes: Tensor) -> Tensor:
    """Each object is to be found at its centre, on the level whose cells are about a quarter of its size."""
    maps = teacher.bbox_head(features)
    shapes = boxes.new_tensor([level.shape[2:] for level in maps[0]], dtype=torch.long)
    strides = boxes.new_tensor([stride[0] for stride in teacher.bbox_head.prior_generator.strides])
    sizes = (boxes[..., 2:] - boxes[..., :2]).prod(2).sqrt()
    levels = (sizes[..., None] / 4 / strides).log().abs().argmin(2)
    column, row = ((boxes[..., :2] + boxes[..., 2:]) / 2 / strides[levels, None]).long().unbind(2)
    cells = (shapes.prod(1).cumsum(0) - shapes.prod(1))[levels] + row * shapes[levels, 1] + column
    scores = model.log_scores(maps, maps[0][0].shape[1] // model.anchors).unflatten(1, (-1, model.anchors))
    there = scores[torch.arange(len(cells))[:, None], cells].amax(2)
    own = there.gather(2, classes[..., None])[..., 0]
    return (there.exp().sum(2) - own.exp() - own).mean()


def _region_miss(teacher: Any, features: Any, samples: list[Any], classes: Tensor, boxes: Tensor) -> Tensor:
    for sample, own, where in zip(samples, classes, boxes, strict=True):
        sample.gt_instances = InstanceData(bboxes=where, labels=torch.zeros_like(own))
    proposed = sum(sum(terms) for terms in teacher.rpn_head.loss(features, samples).values())
    logits, _ = box_head_outputs(teacher, features, list(boxes), *box_head_stages(teacher)[0])
    return proposed + F.cross_entropy(logits, classes.flatten())


def make(model: Any, teacher: Any, dream: Dream, advance: Callable[[str], None]) -> Tensor:
    """(BATCH, C, side, side) bytes, which depend on nothing but the teacher and the dream.

    An image is the sum of a pyramid of maps, so that coarse shapes form as quickly as fine ones.
    """
    device = next(teacher.parameters()).device
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), recording_moments(teacher) as found:
        torch.manual_seed(1000 * dream.classes[0] + dream.number)
        classes, boxes = (each.to(device) for each in _wanted_objects(dream))
        shapes = [(BATCH, input_channels(teacher), dream.side // step, dream.side // step) for step in _PYRAMID]
        layers = [(0.1 * torch.randn(shape)).to(device).requires_grad_() for shape in shapes]
        optimizer = torch.optim.Adam(layers, betas=(0.7, 0.95))
        for step in range(dream.steps):
            optimizer.param_groups[0]["lr"] = _RATE * min(1, 2 - 2 * step / dream.steps)
            shift = torch.randint(-_JITTER, _JITTER + 1, (2,)).tolist()
            batch = prepared(model, _pixels(layers).roll(shift, (2, 3)))
            features = model.features(teacher, batch)
            if box_head_stages(teacher):
                miss = _region_miss(teacher, features, batch.samples, classes, boxes)
            elif Ability.QUERIES in model.abilities:
                miss = query_miss(model, query_pass(teacher, features, batch.samples), classes, boxes / dream.side)
            else:
                miss = _dense_miss(model, teacher, features, classes, boxes)
            gaps = [moment_gap(ours, wanted.to(device)) for ours, wanted in zip(found, dream.moments, strict=True)]
            optimizer.zero_grad()
            (_FINDING * miss + _STATISTICS * sum(gaps) / max(len(gaps), 1)).backward()
            optimizer.step()
            advance("")
    return _pixels(layers).detach().nan_to_num().round().byte().cpu()


def _pixels(layers: Sequence[Tensor]) -> Tensor:
    """As in a photo, the finest detail is faint, and colour varies less than brightness."""
    image = layers[0]
    for finer, step in zip(layers[1:], _PYRAMID[1:], strict=True):
        image = finer * min(1, step / 3) ** 0.5 + F.interpolate(image, scale_factor=2, mode="bilinear")
    return 255 * torch.lerp(image.mean(1, keepdim=True), image, _COLOUR).sigmoid()
