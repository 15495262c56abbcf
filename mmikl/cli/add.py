from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import mmikl
from mmikl.cli.label_options import label_options
from mmikl.cli.options import (
    Model,
    Out,
    Overwrite,
    Resume,
    TrustWeights,
    Weights,
    framing_options,
    later_step_options,
    refuse_beside_resume,
    step_options,
    taking,
)
from mmikl.cli.printing import print_step


@taking(label_options, framing_options, step_options, later_step_options)
def run(
    options: dict[str, Any],
    model: Model,
    labels: Annotated[
        list[Path] | None,
        Argument(metavar="LABELS...", help="Label files or folders that mark the new keypoints or classes."),
    ] = None,
    out: Out = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Teach a model new labels, and keep its old ones."""
    if labels and out is not None:
        options |= dict(weights=weights, trust_weights=trust_weights, overwrite=overwrite, resume=resume)
        print_step(mmikl.add(model, labels, out, **options))
    elif resume and not labels and out is None:
        refuse_beside_resume(options, weights, trust_weights, overwrite)
        print_step(mmikl.resume(model))
    else:
        raise mmikl.InputError("Use `mmikl add MODEL LABELS --out NEW`, or `mmikl add --resume NEW`.")
