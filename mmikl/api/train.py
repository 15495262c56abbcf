"""Trains a first model."""

from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath, Paths
from mmikl.core.config_text import ConfigData
from mmikl.step.publish import ModelDirectory
from mmikl.step.request import run_request


def train(
    labels: Paths,
    out: AnyPath,
    *,
    arch: AnyPath | ConfigData | None = None,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> ModelDirectory:
    """Train a first model on ``labels`` and write it as the model directory ``out``.

    Args:
        labels: A label file, or a list of them. Each must mark every instance of the names that it declares.
        arch: A preset's name or a stock config. By default, the preset that suits the device.
        overwrite: Replace a model that is already at ``out``.
        resume: Go on from the last saved epoch, if there is one.
        options: The command's options with underscores: the fields of :class:`~mmikl.tasks.options.StepOptions`.
    """
    return run_request(dict(labels=labels, arch=arch, **options), Path(out), overwrite, resume)
