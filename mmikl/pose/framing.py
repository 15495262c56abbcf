"""Gives each instance the box that the model should crop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmikl.annotations.matching import joined_instance
from mmikl.annotations.records import CONFIDENT, Box, ImageRecord, Instance, Labels
from mmikl.core.console import note
from mmikl.core.model_dir import Model
from mmikl.errors import InputError, listing
from mmikl.tasks.data import Framing
from mmikl.tasks.task import task_of

_HUGGING_SHARE, _NOTABLE_SHARE = 0.75, 0.25
_MATCHING_MARGIN = 0.1
_SMALLEST_SIDE = 16
#: For every message that asks for --detector.
MAKING_A_DETECTOR = "`mmikl train LABELS --task det` makes a detector from labels with points all over the subject."


def _places(instance: Instance) -> np.ndarray:
    return np.array([point[:2] for point in instance.points.values()])


def _round_points(instance: Instance) -> Box:
    low, high = _places(instance).min(0), _places(instance).max(0)
    sides = np.maximum(high - low, _SMALLEST_SIDE)
    return Box(*((low + high - sides) / 2).tolist(), *sides.tolist())


def framed(labels: Labels, model: Model | None, framing: Framing) -> Labels:
    """The labels with a box on every instance: the detector's, the file's, the whole image, or one round its points.

    A box made from the points will do only if they outline the subject as the model's first keypoints did.
    """
    if framing.detector:
        return _matched(labels, detected(labels, model, framing))
    labels = _with_given_boxes(labels, framing.boxes) if framing.boxes else labels
    learned = set(model.labels.steps[0]) if model else set()

    def outlined(instance: Instance) -> bool:
        if framing.trust_boxes or model is None:
            return True
        return bool(learned) and 2 * len(learned & instance.points.keys()) >= len(learned)  # an edit may drop them all

    cropped = [each for image, each in labels.instances() if each.box not in (None, image.frame) and not outlined(each)]
    hugging = sum(each.hugs_points for each in cropped)
    dropping = hugging > _HUGGING_SHARE * len(cropped)
    if hugging > _NOTABLE_SHARE * len(cropped):
        used = f"and are used. If they cut off the subject, pass --detector. {MAKING_A_DETECTOR}"
        outcome = "so they count as missing." if dropping else used
        note(f"{labels.source}: {hugging} boxes only hug the new points, {outcome}")
    crowded = any(len(image.instances) > 1 for image in labels.images)
    made: Counter[str] = Counter()

    def boxed(image: ImageRecord, instance: Instance) -> Instance:
        if instance.box and not (dropping and not outlined(instance) and instance.hugs_points):
            return instance
        if not outlined(instance) and len(image.instances) > 1:
            raise InputError(
                f"{labels.source}, {instance.origin} has no box round its whole subject, and {image.name} has other "
                "instances. Pass --detector MODEL to find the boxes, or --trust-boxes if the points outline it. "
                f"{MAKING_A_DETECTOR}"
            )
        kind = "round" if outlined(instance) and crowded else "whole"
        made[kind] += 1
        return replace(instance, box=_round_points(instance) if kind == "round" else image.frame)

    images = labels.with_instances(boxed(*pair) for pair in labels.instances()).images
    if made["round"]:
        note(f"{labels.source}: {made['round']} instances have no box, and take the one round their points.")
    if made["whole"] and model and not model.manifest.traits["whole_images"]:
        note(
            f"{labels.source}: {made['whole']} instances take their whole image. For crops, pass --detector. "
            f"{MAKING_A_DETECTOR}"
        )
    return replace(labels, images=images)


def subject_classes(framing: Framing, model: Model | None, categories: Sequence[str] = ()) -> Sequence[str]:
    """The detector's class that is asked for, or those named as the model's subject or the labels' are, or all."""
    assert framing.detector is not None
    classes = framing.detector.labels.names
    if framing.detector_class not in (None, *classes):
        raise InputError(
            f"--detector-class is {framing.detector_class!r}, but the detector finds {listing(classes, 30)}."
        )
    if framing.detector_class is not None:
        return [framing.detector_class]
    labelled = [name for name in classes if name.lower() in map(str.lower, categories)]
    own = [name for name in classes if model and name.lower() == model.manifest.traits["category"].lower()]
    return own if own and not set(own) & set(labelled) else labelled or classes


def chosen_subjects(framing: Framing, model: Model | None, categories: Sequence[str] = ()) -> Sequence[str]:
    """:func:`subject_classes`, with a note if there are several."""
    wanted = subject_classes(framing, model, categories)
    if len(wanted) > 1:
        note(f"Taking the detector's boxes of all {len(wanted)} classes. Choose one with --detector-class NAME.")
    return wanted


def detected(labels: Labels, model: Model | None, framing: Framing) -> Labels:
    """The same images with the detector's confident boxes of the subject's class."""
    detector = framing.detector
    find_boxes = task_of(detector).find_boxes if detector else None
    assert detector and find_boxes
    wanted = chosen_subjects(framing, model, labels.categories)
    found = find_boxes(detector, labels, framing.device).in_categories(wanted)
    images = (replace(i, instances=tuple(x for x in i.instances if (x.score or 0) >= CONFIDENT)) for i in found.images)
    return replace(found, images=tuple(images))


def _fit(instance: Instance, found: Instance) -> float:
    """0 if most of the points lie outside the box. Else more for a surer box, and one that is centred over them."""
    assert found.box is not None
    sides = np.array(found.box[2:])
    offsets = np.abs(_places(instance) - found.box[:2] - sides / 2)
    inside = (offsets <= sides / 2 + _MATCHING_MARGIN * sides.max()).all(1).mean()
    off_centre = min(offsets[:, 0].mean() / max(sides[0], 1), 1)
    return float(inside + 0.2 * (found.score or 0) - 0.4 * off_centre) if inside > 0.5 else 0.0


def box_pairs(instances: Sequence[Instance], boxed: Sequence[Instance]) -> dict[int, int]:
    """For each instance whose points lie in one of the boxes, by index, a box of its own."""
    fits = np.array([[_fit(each, box) for box in boxed] for each in instances]).reshape(len(instances), len(boxed))
    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if fits[row, column] > 0}


def _placed(instances: Sequence[Instance], boxed: Sequence[Instance]) -> list[tuple[Instance, Box | None]]:
    """Each instance and its box, if it gets one. Different label files' marks in one box become one instance."""
    kept, holders = dict(enumerate(instances)), dict[int, int]()
    for files in dict.fromkeys(each.files for each in instances):
        rows = [row for row, each in enumerate(instances) if each.files == files]
        names = {name for row in rows for name in instances[row].points}
        # Whether those that share a file or a keypoint are one subject was settled when the files were read.
        taken = {at for at, row in holders.items() if {*kept[row].files} & {*files} or kept[row].points.keys() & names}
        free = [at for at in range(len(boxed)) if at not in taken]
        for i, j in box_pairs([instances[row] for row in rows], [boxed[at] for at in free]).items():
            if (holder := holders.setdefault(free[j], rows[i])) != rows[i]:
                kept[holder] = joined_instance(kept[holder], kept.pop(rows[i]))
    boxes = {row: boxed[at].box for at, row in holders.items()}
    return [(each, boxes.get(row)) for row, each in kept.items()]


def _note_joined(labels: Labels, count: int) -> None:
    if count:
        note(f"{labels.source}: joining {count} instances with another file's that lie in the same box.")


def _with_given_boxes(labels: Labels, boxes: Labels) -> Labels:
    by_file = {image.path.resolve(): [each for each in image.instances if each.box] for image in boxes.images}
    images, spare, joined = [], 0, 0
    for image in labels.images:
        offered = by_file.get(image.path.resolve(), [])
        placed = _placed(image.instances, offered)
        instances = (replace(i, box=box) if box and (i.box is None or i.hugs_points) else i for i, box in placed)
        images.append(replace(image, instances=tuple(instances)))
        spare += len(offered) - sum(box is not None for _, box in placed)
        joined += len(image.instances) - len(placed)
    _note_joined(labels, joined)
    if spare:
        note(f"{boxes.source}: not using {spare} boxes that hold no points, on images that {labels.source} labels.")
    return replace(labels, images=tuple(images))


def _matched(labels: Labels, found: Labels) -> Labels:
    """Each instance with a detected box of its own. Those that get none are reported and left out."""
    images, unmatched, joined = [], [], 0
    for image, result in zip(labels.images, found.images, strict=True):
        placed = _placed(image.instances, result.instances)
        unmatched += [f"{each.origin} in {image.name}" for each, box in placed if box is None]
        joined += len(image.instances) - len(placed)
        if instances := tuple(replace(each, box=box) for each, box in placed if box):
            images.append(replace(image, instances=instances))
    _note_joined(labels, joined)
    if not images:
        raise InputError(
            f"{labels.source}: no instance lies in a box that the detector found. Pass another --detector. "
            f"{MAKING_A_DETECTOR}"
        )
    if unmatched:
        note(
            f"{labels.source}: leaving out {len(unmatched)} instances that match no detected box: {listing(unmatched)}."
        )
    return replace(labels, images=tuple(images))
