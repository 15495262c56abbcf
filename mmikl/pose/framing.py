"""Gives each instance the box that the model should crop."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmikl.annotations.matching import could_be_one, joined_instance
from mmikl.annotations.records import CONFIDENT, Box, ImageRecord, Instance, Labels
from mmikl.core.console import note
from mmikl.core.model_dir import Model
from mmikl.errors import InputError, counted, listing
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
        used = f"and [is|are] used. If such boxes cut off the subject, pass --detector. {MAKING_A_DETECTOR}"
        outcome = "so [it counts|they count] as missing." if dropping else used
        note(f"{labels.source}: {counted(hugging, 'box[ only hugs|es only hug] the new points, ' + outcome)}")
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
        note(
            f"{labels.source}: "
            f"{counted(made['round'], 'instance[ has|s have] no box, and take[s|] the one round [its|their]')} "
            "points."
        )
    if made["whole"] and model and not model.manifest.traits["whole_images"]:
        note(
            f"{labels.source}: {counted(made['whole'], 'instance[ takes its|s take their]')} whole image. For crops, "
            f"pass --detector. {MAKING_A_DETECTOR}"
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
    return found.keeping(lambda each: (each.score or 0) >= CONFIDENT)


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


def _with_given_boxes(labels: Labels, boxes: Labels) -> Labels:
    by_file = {image.path.resolve(): [each for each in image.instances if each.box] for image in boxes.images}
    images, spare = [], 0
    for image in labels.images:
        offered, instances = by_file.get(image.path.resolve(), []), list(image.instances)
        pairs = box_pairs(instances, offered)
        for row, column in pairs.items():
            if instances[row].box is None or instances[row].hugs_points:
                instances[row] = replace(instances[row], box=offered[column].box)
        images.append(replace(image, instances=tuple(instances)))
        spare += len(offered) - len(pairs)
    if spare:
        note(
            f"{boxes.source}: not using {counted(spare, 'box[ that holds|es that hold]')} no points, on images that "
            f"{labels.source} labels."
        )
    return replace(labels, images=tuple(images))


def _joined_in_boxes(image: ImageRecord, boxed: Sequence[Instance]) -> ImageRecord:
    """Different label files' marks become one instance where they lie in one box, and in no other."""
    instances = dict(enumerate(image.instances))
    if len({each.files for each in image.instances}) < 2:
        return image
    homes = [[at for at, box in enumerate(boxed) if _fit(each, box)] for each in image.instances]
    for at in range(len(boxed)):
        rows = [row for row, home in enumerate(homes) if at in home]
        inside = [image.instances[row] for row in rows]
        if rows and all(homes[row] == [at] for row in rows) and all(could_be_one(*p) for p in combinations(inside, 2)):
            instances = {row: each for row, each in instances.items() if row not in rows[1:]}
            instances[rows[0]] = reduce(joined_instance, inside)
    return replace(image, instances=tuple(instances.values()))


def _matched(labels: Labels, found: Labels) -> Labels:
    """Each instance with a detected box of its own. Those that get none are reported and left out."""
    images, unmatched, joined = [], [], 0
    for given, result in zip(labels.images, found.images, strict=True):
        image = _joined_in_boxes(given, result.instances)
        joined += len(given.instances) - len(image.instances)
        boxes = {row: result.instances[at].box for row, at in box_pairs(image.instances, result.instances).items()}
        unmatched += [f"{each.origin} in {image.name}" for row, each in enumerate(image.instances) if row not in boxes]
        if boxes:
            images.append(replace(image, instances=tuple(replace(image.instances[r], box=b) for r, b in boxes.items())))
    if not images:
        raise InputError(
            f"{labels.source}: no instance lies in a box that the detector found. Pass another --detector. "
            f"{MAKING_A_DETECTOR}"
        )
    if joined:
        note(
            f"{labels.source}: joining {counted(joined, 'instance[|s]')} with another file's in the same detected box."
        )
    if unmatched:
        note(
            f"{labels.source}: leaving out {counted(unmatched, 'instance[ that matches|s that match]')} no detected "
            f"box: {listing(unmatched)}."
        )
    return replace(labels, images=tuple(images))
