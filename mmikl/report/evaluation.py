"""The result of scoring a model, as data, as tables and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from mmikl.core.confidences import shifted_labels
from mmikl.core.examination import Best, Confusion, Inspection
from mmikl.core.gate import Gate
from mmikl.core.label_space import LabelSpace
from mmikl.core.scores import CHANGE, Measured, Scores
from mmikl.core.thresholds import THRESHOLDS
from mmikl.errors import counted
from mmikl.report.evidence import Evidence
from mmikl.report.score_tables import confusion_table, finding, old_label_tables, own_scores_table
from mmikl.report.tables import Table
from mmikl.report.verdict import Verdict


@dataclass(frozen=True)
class Evaluation:
    """A model's scores, and those of the earlier model that it was set against, if any.

    Attributes:
        agreement: How far the predictions have moved from that model's, and ``confidences`` their confidence.
        unscored: Why a label of either model, or of the images, has no score.
        working: The threshold of each label at which its boxes were counted.
        best: For each class with a hit, the threshold at which its F1 is highest.
    """

    labels: LabelSpace
    scores: Scores
    earlier: Scores | None = None
    agreement: Scores | None = None
    confidences: Scores | None = None
    images: int | None = None
    unscored: dict[str, str] = field(default_factory=dict)
    working: dict[str, float] = field(default_factory=dict)
    best: dict[str, Best] = field(default_factory=dict)
    confusion: Confusion | None = field(default=None, compare=False)
    gate: Gate | None = None
    verdict: Verdict | None = None

    @classmethod
    def of(cls, labels: LabelSpace, inspection: Inspection, evidence: Evidence, verdict: Verdict) -> "Evaluation":
        assert inspection.now is not None
        return cls(
            labels,
            **vars(inspection.measured),
            images=evidence.images,
            unscored=dict(evidence.unscored),
            working=dict(inspection.thresholds),
            best=inspection.now.best_thresholds(),
            confusion=inspection.now.confusion(),
            gate=evidence.gate,
            verdict=verdict,
        )

    @property
    def passed(self) -> bool:
        """False only if there is a gate, and a label has dropped too far or none could be compared."""
        return self.gate is None or self.gate.passed

    @property
    def thresholds(self) -> dict[str, float]:
        """The best ones, as ``predict`` takes them."""
        return {name: each.threshold for name, each in self.best.items()}

    @property
    def _measured(self) -> Measured:
        return Measured(self.scores, self.earlier, self.agreement, self.confidences)

    def tables(self, brief: bool = False) -> list[Table]:
        """``brief`` is for a terminal, which gets the confusion matrix as a table too."""
        title = counted(self.images or 0, "Scores on {} image[|s]")
        own = own_scores_table(title, self.scores, self.labels, self.unscored, self.working.values(), self.best)
        confusion = [confusion_table(self.confusion)] if brief and self.confusion and self.scores.values else []
        old = old_label_tables(self._measured, self.labels, "the same images", brief)
        return [own, *(table for table in confusion if table.rows), *old]

    def to_json(self) -> dict[str, Any]:
        """What ``mmikl eval --json`` writes."""
        scores = self.scores
        steps = [
            dict(step=index, mean=scores.mean(names), labels={n: self._entry(n) for n in scores.scored(names)})
            | dict(interval=scores.interval(names), **self._change(names))
            for index, names in enumerate(self.labels.steps)
        ]
        stored = dict(measure=scores.measure, higher_is_better=scores.higher_is_better, mean=scores.mean(), steps=steps)
        stored |= dict(interval=scores.interval(scores.values), **self._change(self.labels.names))
        stored |= dict(images=self.images, unscored=self.unscored, verdict=self.verdict and asdict(self.verdict))
        if self.confusion:
            stored |= {THRESHOLDS: self.thresholds, "working_thresholds": self.working}
            stored["confusion"] = dict(classes=self.confusion.names, counts=self.confusion.counts.tolist())
        if self.gate:
            stored["gate"] = dict(max_drop=self.gate.max_drop, passed=self.gate.passed, failed=self.gate.failed)
        if self.agreement:
            stored["agreement"] = {name: _row(self.agreement, name) for name in self.agreement.values}
        if self.confidences:
            shifted = shifted_labels(self.confidences)
            own = {
                name: _row(self.confidences, name) | dict(shifted=[name] in shifted) for name in self.confidences.values
            }
            stored["confidence"] = dict(shifted=bool(shifted), labels=own)
        return stored

    def _entry(self, name: str) -> dict[str, Any]:
        best = dict(best=self.best[name]._asdict()) if name in self.best else {}
        return _row(self.scores, name) | self._change([name]) | best

    def _change(self, names: Sequence[str]) -> dict[str, Any]:
        measured = self._measured
        compared = [name for name in measured.compared if name in names]
        if not compared or not self.earlier:
            return {}
        return dict(
            earlier=self.earlier.mean(compared),
            change=measured.change(compared),
            change_interval=self.earlier.interval(compared, CHANGE),
            finding=finding(measured, compared),
        )


def _row(scores: Scores, name: str) -> dict[str, Any]:
    intervals = {measure: bounds for measure in scores.values[name] if (bounds := scores.interval([name], measure))}
    return dict(count=scores.counts[name], **scores.values[name], intervals=intervals)
