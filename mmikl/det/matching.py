"""Decides which predicted box has found which true one, by VOC's rule or by COCO's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mmikl.annotations.records import Instance, Labels

#: The IoU from which two boxes are of the same object.
SAME = 0.5
#: In place of a true box's index: a false alarm, and a box that counts for nothing, such as one on a crowd.
NOTHING, IGNORED = -1, -2
_COCO_OVERLAPS = np.linspace(SAME, 0.95, 10)
_MOST_COCO_BOXES = 100

#: From D found instances and G true ones: the (D, G) areas that they share, and the (D,) and (G,) that they cover.
Areas = Callable[[Sequence[Instance], Sequence[Instance]], tuple[np.ndarray, np.ndarray, np.ndarray]]


def box_areas(found: Sequence[Instance], true: Sequence[Instance]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    one, other = (
        np.fromiter(chain.from_iterable(each.box for each in instances if each.box), float).reshape(-1, 4)
        for instances in (found, true)
    )
    starts = np.maximum(one[:, None, :2], other[:, :2])
    sides = (np.minimum((one[:, :2] + one[:, 2:])[:, None], other[:, :2] + other[:, 2:]) - starts).clip(0)
    return sides[..., 0] * sides[..., 1], one[:, 2] * one[:, 3], other[:, 2] * other[:, 3]


def overlaps(
    found: Sequence[Instance], true: Sequence[Instance], areas: Areas = box_areas, within_crowds: bool = False
) -> np.ndarray:
    """(D, G) IoU. With ``within_crowds``, the overlap with a crowd is the share of the found box that lies in it."""
    shared, own, others = areas(found, true)
    union = own[:, None] + others - shared
    if within_crowds:
        union = np.where([each.crowd for each in true], own[:, None], union)
    return shared / np.maximum(union, 1e-12)


@dataclass(frozen=True)
class Boxes:
    """The instances of all images in a row, with the index of each one's image and class."""

    instances: list[Instance]
    images: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, by_image: Sequence[Sequence[Instance]], classes: Mapping[str, int]) -> "Boxes":
        instances = list(chain.from_iterable(by_image))
        images = np.repeat(np.arange(len(by_image)), [len(each) for each in by_image])
        return cls(instances, images, np.array([classes[each.category] for each in instances], int))


@dataclass(frozen=True)
class Matches:
    """D predicted boxes, each image's from the surest down, against G true ones.

    Attributes:
        names: The classes that both sides have.
        partners: (overlaps, D) the true box that each has found at each IoU from 0.5 up, ``NOTHING`` or ``IGNORED``.
        sure: (D,) whether it reaches its class's threshold and is not ignored.
        mistaken: (D,) for a sure false alarm, the missed box of another class that it lies on, or ``NOTHING``.
    """

    names: tuple[str, ...]
    true: Boxes
    crowds: np.ndarray
    found: Boxes
    scores: np.ndarray
    partners: np.ndarray
    sure: np.ndarray
    mistaken: np.ndarray

    @property
    def hits(self) -> np.ndarray:
        """(D,) at the working threshold."""
        return self.sure & (self.partners[0] >= 0)

    @property
    def missed(self) -> np.ndarray:
        """(G,) at the working threshold."""
        return ~self.crowds & ~np.isin(np.arange(len(self.crowds)), self.partners[0, self.hits])


def match(
    truth: Labels, predicted: Labels, thresholds: Mapping[str, float], coco: bool = False, areas: Areas = box_areas
) -> Matches:
    """Of a class that an image was not searched for nothing is known, so its boxes there are left out."""
    names = tuple(name for name in predicted.categories if name in truth.categories)
    classes = {name: index for index, name in enumerate(names)}
    true_by_image, found_by_image = [], []
    for image, result in zip(truth.images, predicted.images, strict=True):
        searched = classes.keys() if image.searched is None else classes.keys() & image.searched
        true_by_image.append([each for each in image.instances if each.category in searched])
        own = (each for each in result.instances if each.category in searched)
        found_by_image.append(sorted(own, key=lambda each: -(each.score or 0)))
    true, found = Boxes.of(true_by_image, classes), Boxes.of(found_by_image, classes)
    crowds = np.array([each.crowd for each in true.instances], bool)
    scores = np.array([each.score or 0 for each in found.instances], float)
    sure = scores >= np.array([thresholds[name] for name in names])[found.classes]

    partners = np.full((len(_COCO_OVERLAPS) if coco else 1, len(scores)), NOTHING)
    mistaken, rows, columns = np.full(len(scores), NOTHING), slice(0, 0), slice(0, 0)
    for labelled, guessed in zip(true_by_image, found_by_image, strict=True):
        rows, columns = slice(rows.stop, rows.stop + len(guessed)), slice(columns.stop, columns.stop + len(labelled))
        if coco and len(guessed) > _MOST_COCO_BOXES:
            partners[:, rows][:, _ranks(found.classes[rows]) >= _MOST_COCO_BOXES] = IGNORED
        if labelled and guessed:
            ious, alike = overlaps(guessed, labelled, areas, coco), found.classes[rows, None] == true.classes[columns]
            own_partners = partners[:, rows]
            (_by_coco if coco else _by_voc)(ious * alike, crowds[columns], own_partners)
            confused = _mistaken(ious * ~alike * ~crowds[columns], own_partners[0], sure[rows])
            mistaken[rows] = np.where(confused >= 0, confused + columns.start, NOTHING)
            own_partners[own_partners >= 0] += columns.start
    return Matches(names, true, crowds, found, scores, partners, sure & (partners[0] != IGNORED), mistaken)


def _ranks(classes: np.ndarray) -> np.ndarray:
    """How many boxes of its class come before each."""
    return np.tril(classes[:, None] == classes, -1).sum(1)


def _by_voc(ious: np.ndarray, crowds: np.ndarray, partners: np.ndarray) -> None:
    """Each box tries only the true one that it overlaps most, and the surest that tries it has found it."""
    near = np.flatnonzero(ious.max(1) >= SAME)
    nearest = ious[near].argmax(1)
    tried, first = np.unique(nearest, return_index=True)
    partners[0, near[first]] = tried
    partners[0, near[crowds[nearest]]] = IGNORED


def _by_coco(ious: np.ndarray, crowds: np.ndarray, partners: np.ndarray) -> None:
    """From the surest down, each takes the free true box that it overlaps most, the last of equals, or else a crowd."""
    levels, free = np.arange(len(_COCO_OVERLAPS)), np.ones((len(_COCO_OVERLAPS), len(crowds)), bool)
    for row in np.flatnonzero((ious.max(1) >= SAME) & (partners[0] != IGNORED)):
        appeal = (free & (ious[row] >= _COCO_OVERLAPS[:, None])) * (ious[row] + ~crowds)
        chosen = len(crowds) - 1 - appeal[:, ::-1].argmax(1)
        taken = appeal[levels, chosen] > 0
        partners[:, row] = np.where(taken, np.where(crowds[chosen], IGNORED, chosen), NOTHING)
        free[levels, chosen] &= ~taken | crowds[chosen]


def _mistaken(ious: np.ndarray, partners: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Pairs the sure false alarms, from the surest down, with the missed boxes that they overlap most."""
    mistaken = np.full(len(partners), NOTHING)
    ious[:, partners[sure & (partners >= 0)]] = 0
    for row in np.flatnonzero(sure & (partners == NOTHING) & (ious.max(1) >= SAME)):
        if ious[row].max() >= SAME:
            mistaken[row] = ious[row].argmax()
            ious[:, mistaken[row]] = 0
    return mistaken
