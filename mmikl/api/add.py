"""Adds labels to a model."""

from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath, Paths
from mmikl.step.publish import ModelDirectory
from mmikl.step.request import run_request


def add(
    model: AnyPath,
    labels: Paths,
    out: AnyPath,
    *,
    weights: AnyPath | None = None,
    trust_weights: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> ModelDirectory:
    """Teach ``model`` the new labels in ``labels``, and write the result as the model directory ``out``.

    ``model`` is a model directory, or a stock config with ``weights``. To train old labels further, name them in
    ``refine``, or pass ``refine_all=True``. The other arguments are those of :func:`~mmikl.train`.
    """
    request = dict(model=model, labels=labels, weights=weights, trust_weights=trust_weights, **options)
    return run_request(request, Path(out), overwrite, resume)
