"""Scores a model of any task."""

from mmikl.annotations.records import Labels
from mmikl.core.model_dir import Model
from mmikl.core.scores import Scores
from mmikl.errors import InputError, listing
from mmikl.openmmlab.devices import choose_device
from mmikl.tasks.task import task_of


def score_model(model: Model, truth: Labels, measure: str | None, device: str | None) -> Scores:
    if not set(truth.labelled_names) & set(model.labels.names):
        raise InputError(
            f"{truth.source} labels {listing(truth.labelled_names)}, and {model.config} knows "
            f"{listing(model.labels.names)}. If they are the same under other names, pass --rename OLD=NEW."
        )
    task_of(model).evaluation.check_measure(truth, measure)
    return task_of(model).evaluation.score(
        truth, task_of(model).evaluation.predict(model, truth, choose_device(device)), measure
    )
