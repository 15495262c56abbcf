from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mmikl
from mmikl.cli.label_options import label_options
from mmikl.cli.options import Device, Labels, Measure, Model, TrustWeights, Weights, framing_options, taking
from mmikl.cli.printing import write_json


@taking(label_options, framing_options)
def run(
    options: dict[str, Any],
    model: Model,
    labels: Labels,
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Also write the scores as JSON.")] = None,
    against: Annotated[Path | None, Option(metavar="OLD", help="Add the change from this earlier model.")] = None,
    against_weights: Annotated[
        Path | None, Option(metavar="FILE", help="Its checkpoint, where OLD is a config.")
    ] = None,
    measure: Measure = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
    device: Device = None,
) -> None:
    """Score a model on each of its labels that LABELS has."""
    from mmikl.core.outputs import check_json_path
    from mmikl.report.tables import score_table

    if json_file:
        check_json_path(json_file, "--json", labels, weights, against_weights)
    options |= dict(weights=weights, against=against, against_weights=against_weights, trust_weights=trust_weights)
    result = mmikl.evaluate(model, labels, measure=measure, device=device, **options)
    score_table(f"{model} on {labels}", result.scores, result.labels, result.earlier).print()
    if json_file:
        write_json(json_file, result.to_json())
