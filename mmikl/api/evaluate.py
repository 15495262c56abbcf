"""Scores a model on labelled images."""

from dataclasses import dataclass
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.core.console import note
from mmikl.core.label_files import open_labels, true_labels
from mmikl.core.label_space import LabelSpace
from mmikl.core.scores import Scores
from mmikl.errors import listing
from mmikl.openmmlab.devices import choose_device
from mmikl.tasks.model_loading import open_framing, open_model
from mmikl.tasks.options import FramingOptions
from mmikl.tasks.scoring import score_model
from mmikl.tasks.task import task_of


@dataclass(frozen=True)
class Evaluation:
    """A model's scores, and those of the earlier model that it was set against, if any."""

    labels: LabelSpace
    scores: Scores
    earlier: Scores | None = None

    def to_json(self) -> dict[str, Any]:
        """What ``mmikl eval --json`` writes."""
        scores, before = self.scores, self.earlier.main if self.earlier else {}

        def entry(name: str) -> dict[str, Any]:
            change = dict(earlier=before[name], change=scores.main[name] - before[name]) if name in before else {}
            return dict(count=scores.counts[name], **scores.values[name], **change)

        steps = [
            dict(step=index, mean=scores.mean(names), labels={n: entry(n) for n in names if n in scores.values})
            for index, names in enumerate(self.labels.steps)
        ]
        return dict(measure=scores.measure, higher_is_better=scores.higher_is_better, mean=scores.mean(), steps=steps)


def evaluate(
    model: AnyPath,
    labels: AnyPath,
    *,
    weights: AnyPath | None = None,
    against: AnyPath | None = None,
    against_weights: AnyPath | None = None,
    trust_weights: bool = False,
    measure: str | None = None,
    device: str | None = None,
    **options: Any,
) -> Evaluation:
    """Score each of the model's labels that the file ``labels`` has.

    Args:
        against: An earlier model, to score on the same images.
        measure: The main measure, such as ``'PCK@0.2'``. By default it follows from the labels.
        options: The fields of :class:`~mmikl.tasks.options.FramingOptions`.
    """
    opened = open_model(model, weights, trust_weights)
    earlier = open_model(against, against_weights, trust_weights) if against else None
    settings = FramingOptions.of(options | dict(trust_weights=trust_weights))
    framing = open_framing(settings, choose_device(device))
    truth = task_of(opened).data.usable(true_labels(open_labels(labels, settings)), opened, framing)
    unknown = [name for name in truth.labelled_names if name not in opened.labels.names]
    scores = score_model(opened, truth, measure, device)
    if unknown:
        note(f"{truth.source}: the model has no {listing(unknown)}, so those labels are not scored.")
    return Evaluation(opened.labels, scores, score_model(earlier, truth, scores.measure, device) if earlier else None)
