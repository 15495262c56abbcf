"""Writes a model whose labels are renamed or dropped. Nothing is trained."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from torch import Tensor, nn

from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import ConfigData, read_config
from mmikl.core.growth import RowNames, only_rows
from mmikl.core.label_edit import LabelEdit
from mmikl.core.model_dir import BRANCHES, Model
from mmikl.methods.contract import Method
from mmikl.networks.branches import Branched, of_branches, only_branches, stock_config
from mmikl.networks.building import load_network, without_pretraining
from mmikl.openmmlab.ranks import on_first_process
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import METHODS
from mmikl.step.export import write_model
from mmikl.tasks.editing import Branch
from mmikl.tasks.task import Task, task_of


def write_edited(old: Model, edit: LabelEdit, folder: Path) -> Model:
    """A branch that has no label left goes, and a model with one branch left is a stock model."""
    task, config = task_of(old), read_config(old.config)
    with host_scope(task.architecture.scope):
        network = load_network(old.config, old.weights, old.trusted)
        branches = _branches(task, without_pretraining(config["model"]), network, old.labels.names)
        staying = [index for index, branch in enumerate(branches) if edit.kept(branch.own)]
        edited = [task.editing.edited(branches[index], old.labels, edit) for index in staying]
        weights = _weights(task, network, branches, staying, edit)
        state = _method_state(old, edit, partial(task.editing.row_names, branches[0]))

    models = [model for model, _ in edited]
    traits = {key: value for key, value in old.manifest.traits.items() if key != BRANCHES}
    manifest = replace(edit.manifest(old.manifest), traits=traits | ({BRANCHES: len(models)} if models[1:] else {}))
    config = task.editing.config(config | dict(model=models[-1]), manifest)
    if manifest.branched:
        config["model"] = of_branches(models, task.architecture.branched_type)
    model = write_model(folder, task, manifest, config, weights, state, old.trained_on)
    manifest.write(folder)
    with host_scope(task.architecture.scope):  # it refuses a head that depends on its labels in some other way
        load_network(model.config, model.weights)
    return replace(model, caveats=tuple(dict.fromkeys(line for _, lines in edited for line in lines)))


@contextmanager
def edited_for_now(old: Model, edit: LabelEdit, work: Path) -> Iterator[Model]:
    """The edited model that a step starts from, in a folder under ``work`` that lasts as long as the block."""

    def make_folder() -> Path:
        work.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="start-", dir=work))

    folder = on_first_process(make_folder)
    try:
        yield on_first_process(partial(write_edited, old, edit, folder))
    finally:
        if is_main_process():
            shutil.rmtree(folder)
            remove_if_empty(work)


def remove_if_empty(work: Path) -> None:
    with suppress(OSError):
        work.rmdir()


def first_branch_labels(model: Model) -> Sequence[str]:
    """Those of the stock model that was locked. A stock model's are all of its labels."""
    first = stock_config(read_config(model.config)["model"], 0)
    return task_of(model).editing.outputs(first, model.labels.names, 0)


@contextmanager
def first_branch(model: Model, work: Path) -> Iterator[Model]:
    """That stock model, with the history that it had then. It lasts as long as the block."""
    own, old = first_branch_labels(model), model.manifest
    count = 1 + max(index for index, step in enumerate(old.labels.steps) if own[-1] in step)
    with edited_for_now(model, LabelEdit(dropped=old.labels.names[len(own) :]), work) as stock:
        labels = replace(stock.labels, steps=old.labels.steps[:count])
        yield replace(stock, manifest=replace(stock.manifest, labels=labels, history=old.history[:count]))


def _branches(task: Task, model: ConfigData, network: nn.Module, names: Sequence[str]) -> list[Branch]:
    branches, answered = [], 0
    for index, part in enumerate(network.branches if isinstance(network, Branched) else [network]):
        stock = stock_config(model, index)
        rows = task.editing.outputs(stock, names, answered)
        branches.append(Branch(stock, part, rows, [name for name in rows if name in names[answered:]]))
        answered += len(branches[-1].own)
    return branches


def _weights(
    task: Task, network: nn.Module, branches: Sequence[Branch], staying: Sequence[int], edit: LabelEdit
) -> dict[str, Tensor]:
    state, branched = network.state_dict(), isinstance(network, Branched)
    for index in staying:
        branch, prefix = branches[index], f"branches.{index}." if branched else ""
        if (kept := edit.kept(branch.rows)) != tuple(branch.rows):
            before, after = (task.editing.row_names(branch, names) for names in (branch.rows, kept))
            state = only_rows(state, *({prefix + key: rows[key] for key in rows} for rows in (before, after)))
    return only_branches(state, staying) if branched else state


def _method_state(old: Model, edit: LabelEdit, row_names: Callable[[Sequence[str]], RowNames]) -> dict[str, Any]:
    """What no method here has kept, such as a labeller's networks, stays as it is."""
    states: Mapping[str, Any] = read_checkpoint(old.method_state) if old.method_state else {}
    edited = {
        name: (METHODS.get(name) or Method).edited_state(state, old.labels, edit, row_names)
        for name, state in states.items()
    }
    return {name: state for name, state in edited.items() if state}
