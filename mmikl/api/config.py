"""Writes a step as a short config."""

from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath, Paths
from mmikl.core.config_text import config_text
from mmikl.step.dropping import without_dropped
from mmikl.step.request import open_request, plan_request, portable


def config(
    model: AnyPath, labels: Paths, *, weights: AnyPath | None = None, trust_weights: bool = False, **options: Any
) -> str:
    """Return the step that :func:`~mmikl.add` would run, as the text of a short config for ``tools/train.py``."""
    step = portable(dict(model=model, labels=labels, weights=weights, trust_weights=trust_weights, **options))
    start, settings = open_request(step)
    with without_dropped(start, settings.drop) as start:
        plan = plan_request(start, step["labels"], settings, Path("step.work").absolute())
    chosen = {key: plan.record.settings[key] for key in ("epochs", "batch_size", "lr", "batch_norm", "seed")}
    step |= dict(method=step.get("method", plan.record.method)) | chosen
    return "# One step. Run it with: python tools/train.py THIS_FILE --work-dir NEW_MODEL\n" + config_text(
        {"step": step}
    )
