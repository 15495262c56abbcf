"""What a step starts from: an old model, a stock config or a preset."""

from dataclasses import dataclass

from torch import nn

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData, read_config
from mmikl.core.model_dir import Model
from mmikl.errors import InputError, listing
from mmikl.networks.branches import stock_config, stock_network
from mmikl.networks.building import load_network, without_pretraining
from mmikl.openmmlab.scope import host_scope
from mmikl.tasks.model_loading import task_of_config, task_of_labels
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import Task, all_tasks, task_of

#: An old model; or for a first step a config, the name of one, a preset's name, or None for the usual preset.
Start = Model | ConfigData | str | None


@dataclass(frozen=True)
class Origin:
    """``config`` is a stock one, and None for a preset, which is fitted to the data. ``network`` is the old model's."""

    task: Task
    old: Model | None = None
    config: ConfigData | None = None
    network: nn.Module | None = None
    preset: str | None = None


def open_origin(start: Start, labels: Labels, options: StepOptions) -> Origin:
    """A model that cannot be taught is refused now, and so are weights that do not fit."""
    if isinstance(start, Model):
        task, base = _as_asked(task_of(start), options), read_config(start.config)
        branch = task.architecture.origin
        base["model"] = without_pretraining(stock_config(base["model"], branch))
        task.architecture.abilities(base)
        with host_scope(task.architecture.scope):
            return Origin(
                task, start, base, stock_network(load_network(start.config, start.weights, start.trusted), branch)
            )
    if isinstance(start, dict) or (start and start.endswith(".py")):
        base = start if isinstance(start, dict) else read_config(start)
        task = _as_asked(task_of_config(base, "The config" if isinstance(start, dict) else start), options)
        task.architecture.abilities(base)
        return Origin(task, config=base)
    if options.task is None:
        return Origin(task_of_labels(labels, start, options.method), preset=start)
    if options.task not in all_tasks():
        raise InputError(f"--task is {options.task!r}. Use one of {listing(sorted(all_tasks()))}.")
    return Origin(all_tasks()[options.task], preset=start)


def _as_asked(task: Task, options: StepOptions) -> Task:
    if options.task not in (None, task.name):
        raise InputError(f"--task is {options.task!r}, but the model or --arch is for {task.name!r}. Leave one out.")
    return task
