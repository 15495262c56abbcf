"""The part of a task that changes which labels a trained model has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, Model
from mmikl.errors import InputError, listing
from mmikl.methods import Lock
from mmikl.networks.pipelines import datasets_of
from mmikl.tasks.recipe import Recipe, Situation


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
    #: The recipe of a step that drops labels, from the usual one and a model whose ``whole`` still has them.
    dropping: Callable[[Recipe, Model], Recipe] = lambda recipe, old: recipe


def with_drops(editing: EditingPart, given: Situation, recipe: Recipe) -> Recipe:
    """The recipe for ``--drop``, if the step has that."""
    if not given.options.drop:
        return recipe
    if given.old is None or given.old.whole is None:
        raise InputError("drop is for `add`. A protocol's steps only add labels.")
    old, dropped = given.old, listing(given.options.drop, 30)
    branched = given.old.whole.manifest.branched
    if old.caveats and (branched or given.has(Lock)):
        way_out = "Make a stock model of it with `mmikl merge` first" if branched else "Choose another --method"
        raise InputError(f"Dropping {dropped} would change what lock keeps. {' '.join(old.caveats)} {way_out}.")
    recipe = replace(recipe, reasons={"dropped": f"Dropping {dropped}.", **recipe.reasons})
    return recipe if branched else editing.dropping(recipe, old)


def whole_teacher(old: Model) -> dict[str, Any]:
    """The arguments of a method that needs the old model with the labels that its step drops."""
    assert old.whole is not None
    files = dict(config=str(old.whole.config), weights=str(old.whole.weights), trusted=old.whole.trusted)
    return dict(teacher=files, labels=list(old.whole.labels.names))


def exported_anew(
    export: Callable[[ConfigData, ConfigData, Manifest], ConfigData], config: ConfigData, manifest: Manifest
) -> ConfigData:
    """A stock config through the task's ``export``, where it also stands for a step's with its training transforms."""
    pipeline = [step for dataset in datasets_of(config, "train") for step in dataset.get("pipeline", ())]
    return export(config, config | dict(train_dataloader=dict(dataset=dict(pipeline=pipeline))), manifest)
