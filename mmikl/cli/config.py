from typing import Any

import mmikl
from mmikl.cli.label_options import label_options
from mmikl.cli.options import (
    LabelFiles,
    Model,
    TrustWeights,
    Weights,
    framing_options,
    later_step_options,
    step_options,
    taking,
)


@taking(label_options, framing_options, step_options, later_step_options)
def run(
    options: dict[str, Any],
    model: Model,
    labels: LabelFiles,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
) -> None:
    """Print an `add` step as a short config for tools/train.py."""
    print(mmikl.config(model, labels, weights=weights, trust_weights=trust_weights, **options), end="")
