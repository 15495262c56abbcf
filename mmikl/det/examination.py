"""A detector's boxes against labels: scores, curves, the confusion matrix and each mistake."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mmikl.annotations.records import CONFIDENT, Labels
from mmikl.core.bootstrap import Sample, ratio, tallied
from mmikl.core.examination import Best, Columns, Confusion, Curve, Curves, Examination, Mistake
from mmikl.core.scores import BOXES, PRECISION, RECALL, Scores
from mmikl.det.mask_scoring import MASK, has_masks, mask_areas, without_bare_boxes
from mmikl.det.matching import IGNORED, Areas, Boxes, box_areas, match
from mmikl.det.passes import LOWEST_SCORE
from mmikl.det.precision_recall import COCO_RECALLS, VOC07_RECALLS, average_precision, best_threshold, curve
from mmikl.errors import InputError

_MOST_POINTS_PER_CURVE = 160


class Measure(NamedTuple):
    """A kind of AP: whether boxes are matched as by COCO, where its curve is read, and what of them overlaps."""

    coco: bool = False
    recalls: np.ndarray | None = None
    areas: Areas = box_areas


#: The area under the curve at IoU 0.5, VOC 2007's 11-point form of it, and COCO's mean over ten overlaps.
MEASURES = {
    "AP50": Measure(),
    "AP50 (VOC07)": Measure(recalls=VOC07_RECALLS),
    "AP (COCO)": Measure(coco=True, recalls=COCO_RECALLS),
}
MASK_MEASURES = {MASK + name: measure._replace(areas=mask_areas) for name, measure in MEASURES.items()}


class BoxExamination(Examination):
    """Scores each predicted class that has a true box, crowds aside, on the images that were searched for it.

    Precision, recall, the confusion matrix and the mistakes are those at IoU 0.5 and the class's threshold.
    Where both sides have masks, a measure of boxes has the same measure of masks beside it.
    """

    def __init__(
        self, truth: Labels, predicted: Labels, measure: str | None = None, thresholds: Mapping[str, float] = {}
    ) -> None:
        self._truth, self._name = truth, measure or "AP50"
        self._measure, self._of_masks = (MEASURES | MASK_MEASURES)[self._name], None
        if self._name in MASK_MEASURES:
            if any(each.mask is None for _, each in predicted.instances()):
                raise InputError(f"{self._name!r} needs a model that predicts masks, and this one finds only boxes.")
            truth = without_bare_boxes(truth)
        elif has_masks(predicted) and has_masks(truth):
            self._of_masks = BoxExamination(truth, predicted, MASK + self._name)
        thresholds = {name: thresholds.get(name, CONFIDENT) for name in predicted.categories}
        self._matches = matches = match(truth, predicted, thresholds, self._measure.coco, self._measure.areas)
        true = self._tally(matches.true, ~matches.crowds)
        scored = np.flatnonzero(true.any(1))
        self._true = true[scored]
        self._hits, self._given = (self._tally(matches.found, each)[scored] for each in (matches.hits, matches.sure))
        order = np.argsort(-matches.scores, kind="stable")
        #: The indices of each scored class's boxes, from the surest down.
        self._ranked = {matches.names[k]: order[matches.found.classes[order] == k] for k in scored}

        plain = {**self._weighted(np.ones((len(truth.images), 1))), BOXES: self._given.sum(1, keepdims=True)}
        values = {
            name: {key: float(each[row, 0]) for key, each in plain.items() if not math.isnan(each[row, 0])}
            for row, name in enumerate(self._ranked)
        }
        counts = {name: int(each.sum()) for name, each in zip(self._ranked, self._true, strict=True)}
        self.sample = Sample(Scores(self._name, True, values, counts), self._true > 0, self._weighted)

    def _tally(self, boxes: Boxes, chosen: np.ndarray) -> np.ndarray:
        return tallied(boxes.classes[chosen], boxes.images[chosen], (len(self._matches.names), len(self._truth.images)))

    def _counted(self, name: str, level: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The class's boxes that are not ignored at that IoU, and which of them are hits."""
        partners = self._matches.partners[level, self._ranked[name]]
        return self._ranked[name][partners != IGNORED], partners[partners != IGNORED] >= 0

    def _weighted(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        totals, hits, given = (each @ weights for each in (self._true, self._hits, self._given))
        precisions, levels = np.zeros(totals.shape), len(self._matches.partners)
        for row, name in enumerate(self._ranked):
            for boxes, found in (self._counted(name, level) for level in range(levels)):
                images = self._matches.found.images[boxes]
                precisions[row] += average_precision(found, images, totals[row], weights, self._measure.recalls)
        return {
            self._name: 100 * precisions / levels,
            **self._weighted_masks(weights),
            PRECISION: 100 * ratio(hits, given),
            RECALL: 100 * ratio(hits, totals),
        }

    def _weighted_masks(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """NaN for a class of which the labels have only boxes."""
        if self._of_masks is None:
            return {}
        values, name = np.full((len(self._ranked), weights.shape[1]), np.nan), self._of_masks._name
        values[[each in self._of_masks._ranked for each in self._ranked]] = self._of_masks._weighted(weights)[name]
        return {name: values}

    def best_thresholds(self) -> dict[str, Best]:
        counts, scores = self.sample.scores.counts, self._matches.scores
        counted = {name: self._counted(name) for name in self._ranked}
        best = {n: best_threshold(hits, scores[boxes], counts[n], LOWEST_SCORE) for n, (boxes, hits) in counted.items()}
        return {name: each for name, each in best.items() if each}

    def curves(self) -> Curves:
        scores, bests, curves = self.sample.scores, self.best_thresholds(), {}
        for name, row in scores.values.items():
            _, hits = self._counted(name)
            corners = curve(hits, scores.counts[name])[hits | np.append(hits[1:], True)[: len(hits)]]
            shown = np.linspace(0, len(corners) - 1, min(len(corners), _MOST_POINTS_PER_CURVE)).round().astype(int)
            working = (row[RECALL] / 100, row[PRECISION] / 100) if PRECISION in row else None
            best = (bests[name].recall / 100, bests[name].precision / 100) if name in bests else None
            curves[name] = Curve(np.vstack([corners[:1] * (0, 1), corners[shown]]), working, best)
        return Curves("Precision and recall", RECALL, "1", PRECISION, curves)

    def confusion(self) -> Confusion:
        matches, background = self._matches, len(self._matches.names)
        on = np.where(matches.hits, matches.partners[0], matches.mistaken)[matches.sure]
        passed_over = ~matches.crowds & ~np.isin(np.arange(len(matches.crowds)), on)
        counts = np.zeros((background + 1, background + 1), int)
        np.add.at(counts, (np.append(matches.true.classes, background)[on], matches.found.classes[matches.sure]), 1)
        np.add.at(counts, (matches.true.classes[passed_over], background), 1)
        return Confusion(matches.names, counts)

    def mistakes(self) -> list[Mistake]:
        """A box that was given another class is one mistake. Of equal ones, a larger box is the worse."""
        matches, found = self._matches, []
        unsure = {true: score for true, score in zip(matches.partners[0], matches.scores, strict=True) if true >= 0}
        takers = {true: index for index, true in enumerate(matches.mistaken) if true >= 0}

        def add(boxes: Boxes, index: int, kind: str, text: str, size: float, subject: object) -> None:
            instance, image = boxes.instances[index], int(boxes.images[index])
            assert instance.box is not None
            share = instance.box.width * instance.box.height / math.prod(self._truth.images[image].size or (math.inf,))
            found.append(Mistake(image, instance.category, kind, text, size + share / 100, instance.box, subject))

        for index in np.flatnonzero(matches.missed).tolist():
            true = matches.true.instances[index]
            if index in takers:
                taker = matches.found.instances[takers[index]]
                kind, text, size = "confusion", f"is taken for {taker.category}", 1 + (taker.score or 0)
            else:
                kind, text = "miss", "is under the threshold" if index in unsure else "is missed"
                size = 1 - unsure.get(index, 0)
            add(matches.true, index, kind, text, size, (true.category, true.box))
        for index in np.flatnonzero(matches.sure & ~matches.hits & (matches.mistaken < 0)).tolist():
            name = matches.found.instances[index].category
            add(matches.found, index, "false alarm", "is a false alarm", matches.scores[index], name)
        return found

    def errors(self) -> tuple[Columns, Columns]:
        matches, images = self._matches, self._truth.images
        false = matches.sure & ~matches.hits

        def count(boxes: Boxes, chosen: np.ndarray) -> list[int]:
            return np.bincount(boxes.images[chosen], minlength=len(images)).tolist()

        def classes(boxes: Boxes, chosen: np.ndarray) -> list[str]:
            own: dict[int, Counter[str]] = defaultdict(Counter)
            for index in np.flatnonzero(chosen):
                own[boxes.images[index]][boxes.instances[index].category] += 1
            return ["; ".join(f"{name}: {n}" for name, n in own[index].most_common()) for index in range(len(images))]

        return dict(image=[each.name for each in images], path=[str(each.path) for each in images]), {
            "true boxes": count(matches.true, ~matches.crowds),
            "hits": count(matches.found, matches.hits),
            "misses": count(matches.true, matches.missed),
            "false alarms": count(matches.found, false),
            "wrong class": count(matches.found, matches.mistaken >= 0),
            "missed classes": classes(matches.true, matches.missed),
            "false classes": classes(matches.found, false),
        }
