from typing import Any

import mmikl
from mmikl.cli.label_options import label_options
from mmikl.cli.options import (
    Arch,
    LabelFiles,
    Out,
    Overwrite,
    Resume,
    TaskName,
    TrustWeights,
    framing_options,
    refuse_beside_resume,
    step_options,
    taking,
)
from mmikl.cli.printing import print_step


@taking(label_options, framing_options, step_options)
def run(
    options: dict[str, Any],
    labels: LabelFiles,
    out: Out = None,
    arch: Arch = None,
    task: TaskName = None,
    trust_weights: TrustWeights = False,
    overwrite: Overwrite = False,
    resume: Resume = False,
) -> None:
    """Train a first model, if you have none to start from."""
    if out is not None:
        options |= dict(arch=arch, task=task, trust_weights=trust_weights, overwrite=overwrite, resume=resume)
        print_step(mmikl.train(labels, out, **options))
    elif resume and len(labels) == 1:
        refuse_beside_resume(options, arch, task, trust_weights, overwrite)
        print_step(mmikl.resume(labels[0]))
    else:
        raise mmikl.InputError("Name the new model's folder with --out.")
