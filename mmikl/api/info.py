"""Describes a model, or the installation."""

import platform
from dataclasses import asdict
from importlib import import_module
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.openmmlab import stand_ins
from mmikl.openmmlab.devices import choose_device
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import all_tasks
from mmikl.version import __version__

_LIBRARIES = ("torch", "torchvision", "numpy", "cv2", "mmengine", "mmcv", "mmpose", "mmdet")


def info(
    model: AnyPath | None = None, *, weights: AnyPath | None = None, trust_weights: bool = False
) -> dict[str, Any]:
    """Return a model's ``task``, ``labels`` and ``history``, or with no model the versions, device and stand-ins."""
    if model is not None:
        return asdict(open_model(model, weights, trust_weights).manifest)
    methods = {name: list(task.architecture.methods) for name, task in all_tasks().items()}  # this imports the hosts
    versions = {name: str(import_module(name).__version__) for name in _LIBRARIES}
    return dict(
        versions=dict(mmikl=__version__, python=platform.python_version(), **versions),
        device=choose_device(None).type,
        stand_ins=stand_ins.stand_ins(),
        methods=methods,
    )
