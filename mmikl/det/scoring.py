"""Average precision by the hosts' own evaluators, and how an old model sees new objects."""

from collections import Counter, defaultdict
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from itertools import compress

import numpy as np
from mmdet.evaluation.functional import bbox_overlaps, eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.scores import Scores
from mmikl.errors import InputError, listing
from mmikl.formats.coco import to_coco

#: The area under the curve at IoU 0.5, VOC 2007's 11-point form of it, and COCO's mean over ten thresholds.
MEASURES = ("AP50", "AP50 (VOC07)", "AP (COCO)")
_CONFIDENT = 0.5


def check_measure(measure: str | None) -> None:
    if measure not in (None, *MEASURES):
        raise InputError(f"Unknown measure {measure!r}. For boxes there are: {listing(MEASURES)}.")


def _corners(instances: list[Instance]) -> np.ndarray:
    return np.array([instance.box.corners for instance in instances if instance.box], dtype=np.float32).reshape(-1, 4)


def _voc_ap(truth: Labels, predicted: Labels, names: list[str], mode: str) -> list[float]:
    def annotation(image: ImageRecord) -> dict[str, np.ndarray]:
        entry = {}
        for suffix, crowd in (("", False), ("_ignore", True)):
            boxes = [i for i in image.instances if i.category in names and i.crowd == crowd]
            entry[f"bboxes{suffix}"] = _corners(boxes)
            entry[f"labels{suffix}"] = np.array([names.index(i.category) for i in boxes], dtype=int)
        return entry

    def detections(image: ImageRecord, name: str) -> np.ndarray:
        found = [instance for instance in image.instances if instance.category == name]
        return np.column_stack([_corners(found), np.array([i.score for i in found], dtype=np.float32)])

    results = [[detections(image, name) for name in names] for image in predicted.images]
    _, by_class = eval_map(results, list(map(annotation, truth.images)), logger="silent", nproc=1, eval_mode=mode)
    return [100 * float(entry["ap"]) for entry in by_class]


def _coco_ap(truth: Labels, predicted: Labels, names: list[str]) -> list[float]:
    with redirect_stdout(StringIO()):
        sets = COCO(), COCO()
        for coco, labels in zip(sets, (truth, predicted), strict=True):
            coco.dataset = to_coco(labels.in_categories(names))
            coco.createIndex()
        evaluation = COCOeval(*sets, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
    return (100 * evaluation.eval["precision"][:, :, :, 0, -1].mean((0, 1))).tolist()


def score_boxes(truth: Labels, predicted: Labels, measure: str | None = None) -> Scores:
    """Scores for each predicted class that has a true box, crowds aside."""
    counts = Counter(instance.category for _, instance in truth.instances() if not instance.crowd)
    names, measure = [name for name in predicted.categories if counts[name]], measure or MEASURES[0]
    values = []
    if names and measure == "AP (COCO)":
        values = _coco_ap(truth, predicted, names)
    elif names:
        values = _voc_ap(truth, predicted, names, "area" if measure == "AP50" else "11points")
    table = {name: {measure: value} for name, value in zip(names, values, strict=True)}
    return Scores(measure, True, table, {name: counts[name] for name in names})


def _confident(predicted: Labels) -> Labels:
    def sure(image: ImageRecord) -> ImageRecord:
        return replace(image, instances=tuple(i for i in image.instances if (i.score or 0) >= _CONFIDENT))

    return replace(predicted, images=tuple(map(sure, predicted.images)))


def box_agreement(before: Labels, after: Labels) -> Scores:
    """AP50 of the new model with the old model's confident boxes as the truth, and both models' scores for those."""
    sure, measure = _confident(before), "AP50 on the old boxes"
    confidences = defaultdict(list)
    for old, new in zip(sure.images, after.images, strict=True):
        matches = bbox_overlaps(_corners(list(old.instances)), _corners(list(new.instances))) >= 0.5
        for box, row in zip(old.instances, matches, strict=True):
            again = [each.score or 0.0 for each in compress(new.instances, row) if each.category == box.category]
            confidences[box.category].append((box.score or 0.0, max(again, default=0.0)))
    scores, headings = score_boxes(sure, after), (measure, "confidence before", "confidence after")
    values = {
        name: dict(zip(headings, (value, *np.mean(confidences[name], 0).tolist()), strict=True))
        for name, value in scores.main.items()
    }
    return Scores(measure, True, values, scores.counts)


def confusions(truth: Labels, predicted: Labels) -> tuple[dict[str, Counter[str | None]], set[str]]:
    """What the old model takes each new class for, with None for nothing; and the classes that it sees elsewhere."""
    taken: dict[str, Counter[str | None]] = {name: Counter() for name in truth.labelled_names}
    seen = set()
    for image, result in zip(truth.images, _confident(predicted).images, strict=True):
        found = sorted(result.instances, key=lambda instance: -(instance.score or 0))
        matches = bbox_overlaps(_corners(list(image.instances)), _corners(found)) >= 0.5
        for instance, row in zip(image.instances, matches, strict=True):
            taken[instance.category][found[row.argmax()].category if row.any() else None] += 1
        seen |= {instance.category for instance, column in zip(found, matches.T, strict=True) if not column.any()}
    return taken, seen
