"""Scores a model of any task."""

from collections.abc import Mapping

from mmikl.annotations.records import Labels
from mmikl.core.bootstrap import with_changes, with_intervals
from mmikl.core.examination import Inspection
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.core.scores import Measured, Scores
from mmikl.errors import InputError, listing
from mmikl.openmmlab.devices import choose_device
from mmikl.tasks.evaluation import EvaluationPart
from mmikl.tasks.task import task_of


def check_common_labels(model: Model, truth: Labels) -> None:
    if not set(truth.labelled_names) & set(model.labels.names):
        raise InputError(
            f"{truth.source} labels {listing(truth.labelled_names)}, and {model.config} knows "
            f"{listing(model.labels.names)}. If they are the same under other names, pass --rename OLD=NEW."
        )


def score_model(model: Model, truth: Labels, measure: str | None, device: str | None) -> Scores:
    check_common_labels(model, truth)
    part = task_of(model).evaluation
    part.check_measure(truth, measure)
    return part.score(truth, part.predict(model, truth, choose_device(device)), measure)


def inspect_predictions(
    part: EvaluationPart,
    labels: LabelSpace,
    truth: Labels,
    after: Labels,
    before: Labels | None,
    measure: str | None,
    thresholds: Mapping[str, float],
    scoring: bool = True,
) -> Inspection:
    """Set a model's predictions against the labels and against an old model's, with intervals.

    Args:
        scoring: False for images that the model was trained on, which can show nothing but agreement.
    """
    known = before.names if before else labels.old
    gained = [name for name in labels.names if name not in known]
    means = [*labels.steps, known, gained, labels.names]
    now = part.examine(truth, after, measure, thresholds) if scoring else None
    scores = with_intervals(now.sample, means) if now else None
    if before is None:
        return Inspection(Measured(scores), thresholds, truth, after, now)

    then = part.examine(truth, before, now.sample.scores.measure, thresholds) if now else None
    then = then if then and then.sample.scores.values else None
    earlier = with_changes(then.sample, now.sample, means) if now and then else None
    agreement = part.agreement(before, after, thresholds, truth)
    moved, confidences = (
        with_intervals(each, means) if each.scores.values else None
        for each in (agreement.sample, agreement.confidences)
    )
    measured = Measured(scores, earlier, moved, confidences)
    return Inspection(measured, thresholds, truth, after, now, before, then, agreement.moves)
