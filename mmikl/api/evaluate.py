"""Scores a model on labelled images."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath, Paths, listed
from mmikl.annotations.records import Labels
from mmikl.core.console import collected_notes, note
from mmikl.core.gate import Gate
from mmikl.core.label_files import Role, open_labels, true_labels
from mmikl.core.model_dir import Model
from mmikl.core.outputs import check_result_path, write_result
from mmikl.core.scores import Measured
from mmikl.core.thresholds import Threshold, open_thresholds
from mmikl.errors import InputError, listing
from mmikl.openmmlab.devices import choose_device
from mmikl.report.evaluation import Evaluation
from mmikl.report.evidence import Evidence, command_words, shown_path
from mmikl.report.formats import errors_csv
from mmikl.report.page import model_report
from mmikl.report.verdict import verdict_on
from mmikl.tasks.model_loading import open_framing, open_model
from mmikl.tasks.options import FramingOptions
from mmikl.tasks.scoring import check_common_labels, inspect_predictions
from mmikl.tasks.task import task_of


def evaluate(
    model: AnyPath,
    labels: Paths,
    *,
    weights: AnyPath | None = None,
    against: AnyPath | None = None,
    against_weights: AnyPath | None = None,
    trust_weights: bool = False,
    measure: str | None = None,
    device: str | None = None,
    max_drop: float | None = None,
    threshold: Threshold | None = None,
    csv: AnyPath | None = None,
    report: AnyPath | None = None,
    **options: Any,
) -> Evaluation:
    """Score a model on labelled images, compare it with an earlier one, and give a verdict.

    With several label files, each label is scored only on the images that were searched for it.

    Args:
        against: An earlier model, to score on the same images.
        measure: The main measure, such as ``'PCK@0.2'``. By default it follows from the labels.
        max_drop: The result's ``passed`` is False if a label is worse than in ``against`` by more than this.
        threshold: The lowest score at which a box counts: a number, one for each class, or a file of ``eval --json``.
        csv: A file for each image's errors.
        report: A file for the verdict, the tables, the worst cases and the curves, as one HTML page.
        options: The fields of :class:`~mmikl.tasks.options.FramingOptions`.
    """
    _check_comparison(against, against_weights, max_drop)
    for path, flag, kind in ((csv, "--csv", "CSV"), (report, "--report", "HTML")):
        if path:
            check_result_path(Path(path), flag, kind, *listed(labels), weights, against_weights)
    with collected_notes() as notes:
        opened = open_model(model, weights, trust_weights)
        earlier = open_model(against, against_weights, trust_weights) if against else None
        task, thresholds = task_of(opened), open_thresholds(threshold, opened.labels.names)
        settings = FramingOptions.of(options | dict(trust_weights=trust_weights))
        framing = open_framing(settings, choose_device(device))
        # Beside others, a file with no boxes holds negatives. Alone it gives no score.
        negatives = opened.labels.names if task.data.usable_with_negatives and listed(labels)[1:] else ()
        read = open_labels(labels, settings, Role(negatives=negatives))
        truth = task.data.usable(true_labels(read), opened, framing)
        if earlier and task_of(earlier).name != task.name and not task_of(earlier).data.fits(truth):
            raise InputError(
                f"{model} finds {task.nouns} and {against} {task_of(earlier).nouns}. Compare two of a kind."
            )
        if max_drop is None:  # a gate fails instead
            check_common_labels(opened, truth)
        task.evaluation.check_measure(truth, measure)
        if unknown := [name for name in truth.labelled_names if name not in opened.labels.names]:
            note(f"{truth.source}: the model has no {listing(unknown)}, so those labels are not scored.")
        for each in filter(None, (opened, earlier)):
            each.trained_on.report(truth, command_words(each)[0])

    after = task.evaluation.predict(opened, truth, framing.device)
    before = task_of(earlier).evaluation.predict(earlier, truth, framing.device) if earlier else None
    inspection = inspect_predictions(task.evaluation, opened.labels, truth, after, before, measure, thresholds)
    files = [shown_path(Path(file).absolute()) for file in listed(labels)]
    evidence = replace(_evidence(opened, earlier, truth, inspection.measured, max_drop), labels=files)
    result = Evaluation.of(opened.labels, inspection, evidence, verdict := verdict_on(evidence))
    if csv and inspection.now:
        write_result(Path(csv), errors_csv(inspection.now, inspection.then))
    if report:
        title = f"{evidence.model[0]} on {truth.source}"
        page = model_report(title, verdict, result.tables(), opened.manifest, inspection, evidence.new, notes)
        write_result(Path(report), page)
    return result


def _check_comparison(against: AnyPath | None, weights: AnyPath | None, max_drop: float | None) -> None:
    if against is None and max_drop is not None:
        raise InputError("--max-drop limits the change from an earlier model. Name that with --against OLD.")
    if against is not None and weights is None and Path(against).suffix == ".py" and Path(against).is_file():
        raise InputError(f"{against} is a config. Name its checkpoint with --against-weights FILE.")
    if max_drop is not None and not 0 <= max_drop < math.inf:
        raise InputError(f"--max-drop is {max_drop}. It is a drop in the unit of the measure, from 0 up.")


def _evidence(
    model: Model, earlier: Model | None, truth: Labels, measured: Measured, max_drop: float | None
) -> Evidence:
    names, known = model.labels.names, earlier.labels.names if earlier else model.labels.old
    assert measured.scores is not None
    unscored = {name: "no image has them labelled" for name in names if name not in measured.scores.values}
    unscored |= {
        name: "the model has no such label (see --rename)" for name in truth.labelled_names if name not in names
    }
    unscored |= {name: "only the old model has them" for name in known if name not in names}
    evidence = Evidence(
        measured,
        images=len(truth.images),
        new=[name for name in names if name not in known],
        old=[name for name in names if name in known],
        nouns=task_of(model).nouns,
        model=command_words(model),
        unscored=unscored,
        gate=None if max_drop is None else Gate.of(measured, max_drop),
        by_models=any(image.model_labelled for image in truth.images),
        can_lock="lock" in task_of(model).architecture.methods and len(names) > len(known),
        has_thresholds=True,
        maybe_seen=earlier is not None and earlier.trained_on.flatter(truth.images),
    )
    return replace(evidence, against=command_words(earlier, "--against-weights")) if earlier else evidence
