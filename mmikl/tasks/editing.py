"""The part of a task that changes which labels a trained model has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import nn

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, Model
from mmikl.networks.pipelines import datasets_of


@dataclass(frozen=True)
class Branch:
    """A stock model, or one branch of a model that has several.

    Attributes:
        model: Its stock config's ``model``.
        rows: The labels that its head has rows for.
        own: Those of them that it answers for.
    """

    model: ConfigData
    network: nn.Module
    rows: Sequence[str]
    own: Sequence[str]


@dataclass(frozen=True)
class EditingPart:
    #: The labels that a stock ``model`` has rows for, from all labels and the number that earlier branches answer for.
    outputs: Callable[[ConfigData, Sequence[str], int], Sequence[str]]
    #: The branch's tensors that have rows per label, and what the rows would be if it had the given labels.
    row_names: Callable[[Branch, Sequence[str]], RowNames]
    #: The branch's ``model`` after the edit, and a sentence for each way in which it then predicts otherwise.
    edited: Callable[[Branch, LabelSpace, LabelEdit], tuple[ConfigData, list[str]]]
    #: The whole config of an edited model, from the old one, whose ``model`` is already the edited stock one.
    config: Callable[[ConfigData, Manifest], ConfigData]
    #: A model's predictions as labels to learn from. The function gives those of the model that is to learn them,
    #: where that one's word counts as much. None if the task's models cannot be merged.
    as_labels: Callable[[Model, Labels, Callable[[], Labels] | None], Labels] | None = None


def as_trained(config: ConfigData) -> ConfigData:
    """A stock config in the place of a step's, with its training transforms where a step has them."""
    pipeline = [step for dataset in datasets_of(config, "train") for step in dataset.get("pipeline", ())]
    return config | dict(train_dataloader=dict(dataset=dict(pipeline=pipeline)))
