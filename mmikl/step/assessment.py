"""Measures what a step did, and says what that amounts to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmikl.core.examination import Inspection
from mmikl.core.model_dir import Model, StepRecord
from mmikl.core.splits import sample_of
from mmikl.core.thresholds import open_thresholds
from mmikl.methods.contract import Method
from mmikl.report.evidence import Evidence, command_words, shown_path
from mmikl.report.score_tables import is_scored_by_models, measured_in
from mmikl.report.verdict import Verdict, verdict_on
from mmikl.step.plan import Plan
from mmikl.tasks.scoring import inspect_predictions

_TRAINING_IMAGES = 50


def assess(plan: Plan, model: Model, methods: Sequence[Method]) -> tuple[StepRecord, Inspection | None]:
    """Run the exported model and the old one on the validation images. Returns the step's record with its scores.

    With none, there is no score. Agreement needs no labels, so it is then measured on some training images.
    """
    part, space, val = plan.task.evaluation, plan.manifest.labels, plan.data.val
    if not val and not plan.old:
        return plan.record, None
    truth = val or sample_of(plan.data.train, _TRAINING_IMAGES)
    after = part.predict(model, truth, plan.device)
    before = part.predict(plan.old.whole or plan.old, truth, plan.device).only(space.old) if plan.old else None
    thresholds = open_thresholds(None, space.names)
    inspection = inspect_predictions(part, space, truth, after, before, plan.measure, thresholds, scoring=bool(val))
    record = replace(plan.record, **vars(inspection.measured))
    if plan.old and record.earlier:
        found = (each.findings(plan.old, space, truth, record.earlier.measure, plan.device) for each in methods)
        record = replace(record, findings={title: scores for each in found for title, scores in each.items()})
    return record, inspection


def step_verdict(plan: Plan, record: StepRecord, out: Path) -> Verdict:
    """It needs nothing but the record, so a finished step that is run again gives the same."""
    space, val, measured = plan.manifest.labels, plan.data.val, measured_in(record)
    merged = "merged" in record.settings
    # A merge may have started from a cut of a branched model, which is gone by now.
    against = command_words(plan.old.whole or plan.old, "--against-weights") if plan.old and not merged else ["OLD"]
    reason = "no validation image has them labelled" if val else "no images were held out"
    evidence = Evidence(
        measured,
        images=len(val.images) if val else 0,
        new=space.new,
        old=space.old,
        nouns=plan.task.nouns,
        model=[shown_path(out)],
        against=against,
        unscored={name: reason for name in space.names if not (record.scores and name in record.scores.values)},
        by_models=is_scored_by_models(record),
        can_lock="lock" in plan.task.architecture.methods and not merged,
        maybe_seen=plan.data.flatters_old_model,
    )
    return verdict_on(evidence)
