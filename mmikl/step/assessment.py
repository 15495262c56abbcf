"""Measures what a step did, and pictures its worst cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mmikl.annotations.records import Labels
from mmikl.core.model_dir import Model, StepRecord
from mmikl.core.scores import Scores
from mmikl.core.splits import sample_of
from mmikl.core.thresholds import open_thresholds
from mmikl.methods.contract import Method
from mmikl.report.overlays import Cell, cases, confident, overlay_grid
from mmikl.step.plan import Plan

_TRAINING_IMAGES = 50
_CASES_RANKED = 200
_CASES_SHOWN = 4
_MOST_NAMES = 6


@dataclass(frozen=True)
class Assessment:
    """The step's record with its scores, and PNG files by heading."""

    record: StepRecord
    pictures: dict[str, bytes]


def assess(plan: Plan, model: Model, methods: Sequence[Method]) -> Assessment:
    """Run the exported model and the old one on the validation images.

    With none, there is no score. Agreement needs no labels, so it is then measured on some training images.
    """
    task, space, record = plan.task.evaluation, plan.manifest.labels, plan.record
    pictures: dict[str, bytes] = {}
    if not plan.data.val and not plan.old:
        return Assessment(record, pictures)
    truth = plan.data.val or sample_of(plan.data.train, _TRAINING_IMAGES)
    after = task.predict(model, truth, plan.device)
    if plan.data.val:
        record = replace(record, scores=task.score(truth, after, plan.measure))
        names = [name for name in space.new or space.old if name in truth.labelled_names]

        def score(labelled: Labels, predicted: Labels) -> Scores:
            return task.score(labelled, predicted, record.scores.measure if record.scores else None)

        if names:
            rows = {"labelled": truth.only(names), "predicted": after.only(names)}
            pictures |= _worst(plan, "The largest errors on the new labels", rows, score)
    if plan.old:
        before = task.predict(plan.old, truth, plan.device)

        def agreement(old: Labels, new: Labels) -> Scores:
            return task.agreement(old, new, open_thresholds(None, space.names)).sample.scores

        record = replace(record, agreement=agreement(before, after))
        if record.scores and not set(space.old).isdisjoint(truth.labelled_names):
            found = (each.findings(plan.old, space, truth, record.scores.measure, plan.device) for each in methods)
            findings = {title: scores for each in found for title, scores in each.items()}
            record = replace(record, earlier=task.score(truth, before, record.scores.measure), findings=findings)
        heading = "Where the old labels moved most"
        pictures |= _worst(plan, heading, {"before": before, "after": after.only(space.old)}, agreement)
    return Assessment(record, pictures)


def _worst(
    plan: Plan, heading: str, rows: dict[str, Labels], compare: Callable[[Labels, Labels], Scores]
) -> dict[str, bytes]:
    """A picture of the cases in which the second row compares worst with the first, if any can be compared."""
    (first_name, first), (second_name, second) = rows.items()
    ranked = []
    for one, other in list(zip(cases(first), cases(second), strict=True))[:_CASES_RANKED]:
        scores = compare(replace(first, images=(one,)), replace(second, images=(other,)))
        if (mean := scores.mean()) is not None:
            ranked.append((mean if scores.higher_is_better else -mean, f"{scores.measure}: {mean:.1f}", one, other))
    worst = sorted(ranked, key=lambda case: case[0])[:_CASES_SHOWN]
    cells = {
        first_name: [Cell(confident(one), one.name[-32:]) for _, _, one, _ in worst],
        second_name: [Cell(confident(other), caption) for _, caption, _, other in worst],
    }
    return {heading: overlay_grid(cells, plan.manifest.labels, len(first.names) <= _MOST_NAMES)} if worst else {}
