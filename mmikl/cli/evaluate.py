from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import mmikl
from mmikl.cli.exits import GATE_FAILED
from mmikl.cli.label_options import label_options
from mmikl.cli.options import Device, LabelFiles, Measure, Model, TrustWeights, Weights, framing_options, taking
from mmikl.cli.printing import write_json


@taking(label_options, framing_options)
def run(
    options: dict[str, Any],
    model: Model,
    labels: LabelFiles,
    against: Annotated[
        Path | None, Option(metavar="OLD", help="An earlier model to compare with, on the same images.")
    ] = None,
    against_weights: Annotated[
        Path | None, Option(metavar="FILE", help="The checkpoint, if OLD is a config file.")
    ] = None,
    max_drop: Annotated[
        float | None, Option(metavar="X", help="Exit with status 3 if a label is worse than in OLD by more than X.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page with the worst cases.")] = None,
    json_file: Annotated[
        Path | None, Option("--json", metavar="FILE", help="Write the scores and the best thresholds as JSON.")
    ] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write each image's errors as CSV.")] = None,
    threshold: Annotated[
        str | None,
        Option(
            metavar="T",
            help="The lowest score at which a box counts: a number, 0.3 by default, or a file that --json wrote.",
        ),
    ] = None,
    measure: Measure = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
    device: Device = None,
) -> None:
    """Score a model on labelled images, and give a verdict."""
    from mmikl.core.outputs import check_json_path

    if json_file:
        check_json_path(json_file, "--json", *labels, weights, against_weights)
    options |= dict(weights=weights, against=against, against_weights=against_weights, trust_weights=trust_weights)
    options |= dict(max_drop=max_drop, threshold=threshold, csv=csv, report=report)
    result = mmikl.evaluate(model, labels, measure=measure, device=device, **options)
    for table in result.tables(brief=True):
        table.print()
    assert result.verdict is not None
    result.verdict.print()
    if json_file:
        write_json(json_file, result.to_json())
    if not result.passed:
        raise Exit(GATE_FAILED)
