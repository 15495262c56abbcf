"""Answers in a few plain lines whether a model can be used."""

import shlex
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from mmikl.core.bootstrap import FEWEST_IMAGES
from mmikl.core.confidences import shifted_labels
from mmikl.core.scores import BOXES, CHANGE, PRECISION, RECALL, SURE_AFTER, SURE_BEFORE, Scores
from mmikl.errors import counted, listing
from mmikl.report.evidence import Evidence
from mmikl.report.tables import cell, span

Tone = Literal["good", "unsure", "bad"]

_MOST_NAMED = 3
#: In percent: a label that scores less was hardly learned, and one that agrees less has changed a lot.
_HARDLY_LEARNED, _LOW_AGREEMENT = 20, 60
_FEWEST_TO_DISAGREE = 5
#: Of the earlier score: a drop that is worth a word even if it may be noise.
_NOTABLE_SHARE = 0.1
_INDENT = 16


@dataclass(frozen=True)
class Verdict:
    """``headline`` is the answer, ``lines`` has the reasons by topic, and ``command`` is what to run next."""

    tone: Tone
    headline: str
    lines: dict[str, str]
    command: str

    def __str__(self) -> str:
        return self.text()

    def text(self, width: int = sys.maxsize) -> str:
        gap = " " * _INDENT
        lines = (
            textwrap.fill(text, width, initial_indent=f"  {topic}:".ljust(_INDENT), subsequent_indent=gap)
            for topic, text in self.lines.items()
        )
        return "\n".join([f"Verdict: {self.headline}", *lines, gap + self.command])

    def print(self) -> None:
        """To standard output. A file gets each topic on one line."""
        print(self.text(max(2 * _INDENT, shutil.get_terminal_size().columns)) if sys.stdout.isatty() else self)


def verdict_on(evidence: Evidence) -> Verdict:
    reading = _Reading(evidence)
    topics = {
        "Gate": reading.gate(),
        "Learned": reading.learned(),
        "Got worse": reading.got_worse(),
        "Got better": reading.got_better(),
        "Old labels": reading.old_labels(),
        "False alarms": reading.false_alarms(),
        "Confidence": reading.confidence(),
        "Not measured": reading.not_measured(),
    }
    lines = {topic: text for topic, sentences in topics.items() if (text := " ".join(sentences))}
    advice, words = reading.next_command()
    return Verdict(*reading.headline(), lines | {"Next": advice}, shlex.join(["mmikl", *words]))


def _percent(scores: Scores, name: str) -> float:
    """How much of a label is right. A distance has no scale of its own, so the most lenient share stands in for it."""
    row = scores.values[name]
    shares = [value for measure, value in row.items() if measure.startswith(("PCK", "SDR"))]
    return row[scores.measure] if scores.higher_is_better else max(shares, default=100)


def _some(parts: Iterable[str]) -> str:
    texts = list(parts)
    return ", ".join(texts[:_MOST_NAMED]) + (f" and {len(texts) - _MOST_NAMED} more" if texts[_MOST_NAMED:] else "")


def _score(scores: Scores, names: Sequence[str]) -> str:
    bounds = scores.interval(names)
    return f"{scores.measure.partition(' on ')[0]} {cell(scores.mean(names))}" + (
        f" ({span(bounds)})" if bounds else ""
    )


def _worst_first(scores: Scores, names: Iterable[str]) -> list[str]:
    return sorted(scores.scored(names), key=scores.main.__getitem__, reverse=not scores.higher_is_better)


class _Reading:
    """Sorts the labels by what the evidence says of them, and puts each sort into sentences."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.measured = evidence, evidence.measured
        measured, nothing = evidence.measured, Scores("", True, {}, {})
        self.scores, self.agreement = scores, agreement = measured.scores or nothing, measured.agreement or nothing
        self.has_boxes = any(RECALL in row for row in scores.values.values())

        self.new = _worst_first(scores, evidence.new)
        self.weak = [name for name in self.new if _percent(scores, name) < _HARDLY_LEARNED]
        able = (name for name in self.new if name not in self.weak)
        self.timid = [name for name in able if scores.values[name].get(RECALL, 100) < _percent(scores, name) / 2]
        boxing = (name for name, row in scores.values.items() if row.get(BOXES, 0) >= _FEWEST_TO_DISAGREE)
        self.eager = [name for name in boxing if scores.values[name][PRECISION] < _percent(scores, name) / 2]

        self.compared = sorted(measured.compared, key=lambda name: -measured.drop([name]))
        certain = [name for name in self.compared if measured.is_beyond_noise([name])]
        self.worse = [name for name in certain if measured.drop([name]) > 0]
        self.better = [name for name in reversed(certain) if name not in self.worse]
        mean_is_certain = bool(self.compared) and measured.is_beyond_noise(self.compared)
        self.mean_is_worse = mean_is_certain and measured.drop(self.compared) > 0
        dropped = bool(self.worse) or self.mean_is_worse
        self.harmed, self.flattered = dropped and not evidence.maybe_seen, dropped and evidence.maybe_seen
        then = (measured.earlier or nothing).main
        unsure = (name for name in self.compared if name not in certain)
        self.lower = [name for name in unsure if measured.drop([name]) > _NOTABLE_SHARE * then[name]]

        self.uncompared = [name for name in evidence.old if name not in self.compared]
        self.lacks_old_model = bool(scores.scored(self.uncompared)) and not (measured.agreement or self.compared)
        self.agreeing = _worst_first(agreement, self.uncompared)
        common = (name for name in self.agreeing if agreement.counts[name] >= _FEWEST_TO_DISAGREE)
        self.drifted = [name for name in common if _percent(agreement, name) < _LOW_AGREEMENT]
        self.shifted = shifted_labels(measured.confidences) if measured.confidences else []

    def headline(self) -> tuple[Tone, str]:
        gate, nouns = self.evidence.gate, self.evidence.nouns
        unsure = self.scores.interval(self.scores.values) is None
        answers: list[tuple[object, Tone, str]] = [
            (gate and not gate.passed, "bad", "The model does not pass the gate."),
            (self.harmed, "unsure" if gate else "bad", f"Some of the old {nouns} got worse."),
            (self.drifted, "bad", f"Old {nouns} have changed a lot. Measure them before you replace the old model."),
            (self.weak, "bad", f"The model is not ready, since some {nouns} were hardly learned."),
            (self.flattered, "unsure", f"Old {nouns} score worse, on images that the old model may have trained on."),
            (self.shifted, "unsure", f"Thresholds that suited the old model's {nouns} will not suit this one."),
            (not self.scores.values, "unsure", "Whether the model can be used is not known, since it has no score."),
            (self.evidence.by_models, "unsure", "These scores are agreement with a model's labels, not accuracy."),
            (unsure, "unsure", "There are too few images to tell whether the model can be used."),
            (self.lower, "unsure", f"Some old {nouns} score worse, and these images cannot tell that from noise."),
            (self.timid, "unsure", f"Some {nouns} need a lower threshold to be of use."),
            (self.eager, "unsure", f"Some {nouns} raise many false alarms at the working threshold."),
            (self.uncompared and not self.compared, "unsure", f"Whether the old {nouns} got worse is not known yet."),
            (self.evidence.unscored, "good", f"Nothing speaks against the model, but some {nouns} were not measured."),
            (True, "good", "Nothing that was measured speaks against the model."),
        ]
        return next((tone, text) for applies, tone, text in answers if applies)

    def _several(self, names: Sequence[str], kind: str) -> str:
        return repr(names[0]) if len(names) == 1 else f"{len(names)} {kind}{self.evidence.nouns}"

    def _change(self, names: Sequence[str]) -> str:
        assert self.measured.earlier
        bounds = self.measured.earlier.interval(names, CHANGE)
        values = f"from {cell(self.measured.earlier.mean(names))} to {cell(self.scores.mean(names))}"
        return values + (f" (a change of {span(bounds, signed=True)})" if bounds else "")

    def _changes(self, names: Sequence[str]) -> str:
        assert self.measured.earlier
        then, now = self.measured.earlier.main, self.scores.main
        return _some(f"{name!r} from {cell(then[name])} to {cell(now[name])}" for name in names)

    def gate(self) -> Iterator[str]:
        if gate := self.evidence.gate:
            limit = f"more than {gate.max_drop:g} in {self.scores.measure}"
            if not gate.drops:
                yield "Failed, since no label could be scored for both models."
            elif gate.failed:
                drops = _some(f"{name!r} by {cell(gate.drops[name])}" for name in gate.failed)
                yield f"Failed. Worse by {limit}: {drops}."
            else:
                yield f"Passed. Of {counted(gate.drops, 'label[|s]')} compared, none is worse by {limit}."

    def learned(self) -> Iterator[str]:
        scores, count = self.scores, self.evidence.images
        if self.new:
            which, images = self._several(self.new, "new " if self.evidence.old else ""), counted(count, "image[|s]")
            yield f"{which}, with {_score(scores, self.new)} on {images}."
        if self.weak:
            yield f"Hardly learned: {_some(f'{name!r} ({cell(scores.main[name])})' for name in self.weak)}."
        elif self.new[1:] and scores.main[self.new[0]] != scores.main[self.new[-1]]:
            yield f"The weakest is {self.new[0]!r}, with {cell(scores.main[self.new[0]])}."
        if self.timid:
            found = _some(f"{name!r} ({scores.values[name][RECALL]:.0f}%)" for name in self.timid)
            yield f"Seldom found at the working threshold: {found}."

    def got_worse(self) -> Iterator[str]:
        if not self.compared:
            return
        if self.worse:
            yield f"{self._changes(self.worse)}."
        elif not self.mean_is_worse:
            yield "Nothing beyond noise."
        yield f"Over {self._several(self.compared, 'old ')}, {self.scores.measure} went {self._change(self.compared)}."
        if self.lower and self.compared[1:] and not self.worse:
            yield f"Worse, but perhaps by chance: {self._changes(self.lower)}."
        if self.flattered:
            yield "If these images were in the old model's own label file, its scores on them are too good."

    def got_better(self) -> Iterator[str]:
        if self.better:
            yield f"{self._changes(self.better)}."

    def old_labels(self) -> Iterator[str]:
        """Those that have no score of the old model to be set against."""
        if scored := self.scores.scored(self.uncompared):
            yield f"{self._several(scored, '')}, with {_score(self.scores, scored)}."
        if self.agreeing:
            which, count = self._several(self.agreeing, ""), self.agreement.total(self.agreeing)
            score = _score(self.agreement, self.agreeing)
            yield f"For {which} there is only agreement with the old model, on {count} of its predictions: {score}."
        if self.drifted:
            values = self.agreement.main
            yield f"Changed a lot: {_some(f'{name!r} ({cell(values[name])})' for name in self.drifted)}."

    def false_alarms(self) -> Iterator[str]:
        if self.eager:
            wrong = _some(f"{name!r} ({100 - self.scores.values[name][PRECISION]:.0f}%)" for name in self.eager)
            yield f"Most boxes are wrong at the working threshold for {wrong}."

    def confidence(self) -> Iterator[str]:
        if not self.shifted or not (scores := self.measured.confidences):
            return

        def counts(names: Sequence[str]) -> tuple[int, int]:
            return scores.total(names, SURE_BEFORE), scores.total(names, SURE_AFTER)

        first, *others = self.shifted
        shift, (before, after) = scores.mean(first) or 0, counts(first)
        yield f"It {'rose' if shift > 0 else 'fell'} by {cell(abs(shift))} for {self._several(first, 'old ')}."
        apart = ", not counting boxes on objects of the new classes" if self.new and self.has_boxes else ""
        yield f"{counted(before, 'prediction[|s]')} reached the threshold before, and {after} now{apart}."
        if others:
            parts = ("{!r} ({} to {})".format(names[0], *counts(names)) for names in others)
            yield f"It moved {'most' if first[1:] else 'too'} for {_some(parts)}."

    def not_measured(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for name, reason in self.evidence.unscored.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            yield f"{listing(names, _MOST_NAMED)}: {reason}."
        if self.lacks_old_model:
            yield f"Whether old {self.evidence.nouns} got worse. That needs --against."
        if scarce := [name for name in self.scores.values if not self.scores.interval([name])]:
            yield f"{listing(scarce, _MOST_NAMED)}: too few images for an interval, which needs {FEWEST_IMAGES}."

    def next_command(self) -> tuple[str, list[str]]:
        """Words in capitals stand for files that only the user can name."""
        model, against, nouns = self.evidence.model, self.evidence.against, self.evidence.nouns
        failed = self.evidence.gate.failed if self.evidence.gate else []
        if self.flattered and not self.weak:
            advice = f"Compare the two models on images that neither was trained on, with the old {nouns} labelled:"
            return advice, ["eval", model[0], "TEST_LABELS", *model[1:], "--against", *against]
        if harmed := failed or (self.harmed and (self.worse or self.compared)):
            which = ["--refine-all"] if harmed[2 * _MOST_NAMED :] else ["--refine", *harmed]
            advice = "Repeat the step with --method lock, or train" if self.evidence.can_lock else "Train"
            advice += f" the {nouns} that got worse on their own labels, from other images than these:"
            return advice, ["add", model[0], "OLD_LABELS", "--out", "REFINED", *model[1:], *which]
        if self.lacks_old_model and not self.weak:
            advice = "Compare it with the old model, on the same labels and with the same options:"
            return advice, ["eval", model[0], *self.evidence.labels, *model[1:], "--against", *against]
        saving = ["--json", "scores.json"]
        if self.uncompared and (self.drifted or not (self.compared or self.weak)):
            advice = f"Measure the old {nouns} on images in which they are labelled"
            words = ["eval", model[0], "OLD_LABELS", *model[1:], "--against", *against]
            tuning = self.shifted and self.has_boxes
            return (f"{advice}, and save their best thresholds:", words + saving) if tuning else (f"{advice}:", words)
        if self.weak:
            advice = "Label more images, starting with those that the model is least sure of:"
            return advice, ["pick", model[0], "IMAGES", *model[1:], "--count", "30", "--out", "to-label"]
        if (self.shifted or self.timid or self.eager) and self.has_boxes:
            if self.evidence.has_thresholds:
                advice = "Give each class its best threshold, which `--json scores.json` saves:"
                using = ["--threshold", "scores.json", "--out", "seen"]
                return advice, ["predict", model[0], "IMAGES", *model[1:], *using]
            advice = "Save each class's best threshold, for `mmikl predict --threshold`:"
            return advice, ["eval", model[0], "LABELS", *model[1:], *saving]
        if self.headline()[0] != "good" or any(name in self.evidence.unscored for name in self.evidence.new):
            advice = f"Score it on more labelled images that it was not trained on, with all its {nouns}:"
            old = ["--against", *against] if self.evidence.old else []
            return advice, ["eval", model[0], "TEST_LABELS", *model[1:], *old]
        return "See it at work:", ["predict", model[0], "IMAGES", *model[1:], "--out", "seen"]
