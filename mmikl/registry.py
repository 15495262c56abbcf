"""mmikl's registries. Configs name their entries as ``type='mmikl.X'``, under any default scope."""

from collections.abc import Mapping
from typing import Any

from mmengine import registry
from mmengine.registry import Registry

from mmikl.errors import InputError

_TASKS = ["mmikl.pose", "mmikl.det", "mmikl.cgcrl"]

MODELS = Registry("model", parent=registry.MODELS, scope="mmikl", locations=_TASKS)
DATASETS = Registry("dataset", parent=registry.DATASETS, scope="mmikl", locations=_TASKS)
TRANSFORMS = Registry(
    "transform", parent=registry.TRANSFORMS, scope="mmikl", locations=["mmikl.networks.pipelines", *_TASKS]
)
DATA_SAMPLERS = Registry("data sampler", parent=registry.DATA_SAMPLERS, scope="mmikl", locations=_TASKS)
METRICS = Registry("metric", parent=registry.METRICS, scope="mmikl", locations=_TASKS)
HOOKS = Registry("hook", parent=registry.HOOKS, scope="mmikl", locations=["mmikl.step.hooks", "mmikl.cgcrl"])
TASK_UTILS = Registry("task util", parent=registry.TASK_UTILS, scope="mmikl", locations=["mmikl.cgcrl"])

#: Subclasses of :class:`mmikl.methods.Method`.
METHODS = Registry("method", scope="mmikl", locations=["mmikl.methods", *_TASKS])
#: One adapter for each stock head that can grow, under that head's type name.
HEAD_ADAPTERS = Registry("head adapter", scope="mmikl", locations=_TASKS)
#: Subclasses of :class:`mmikl.pose.Labeller`.
LABELLERS = Registry("labeller", scope="mmikl", locations=["mmikl.pose"])
#: Internal: functions that return a :class:`mmikl.tasks.task.Task`.
TASKS = Registry("task", scope="mmikl", locations=_TASKS)


def type_name(config: Any) -> str:
    """The ``type`` of a part of a config, without its scope."""
    return str(config.get("type")).rpartition(".")[2] if isinstance(config, Mapping) else type(config).__name__


def build(table: Registry, config: Mapping[str, Any]) -> Any:
    """An entry, built with options that are the user's."""
    try:
        return table.build(dict(config))
    except (TypeError, ValueError) as error:
        raise InputError(f"The options of {type_name(config)} are wrong: {error}") from error
