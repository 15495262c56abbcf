from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mmikl
from mmikl.cli.lists import pairs, renames
from mmikl.cli.options import Overwrite, TrustWeights, Weights, framing_options, step_options, taking
from mmikl.cli.printing import print_step


@taking(framing_options, step_options)
def run(
    options: dict[str, Any],
    model: Annotated[Path, Argument(metavar="MODEL", help="The model whose architecture the new one gets.")],
    unlabelled: Annotated[Path, Option(metavar="DIR", help="Images that show the labels of both models.")],
    out: Annotated[Path, Option(metavar="NEW", help="The model directory to write.")],
    other: Annotated[
        Path | None,
        Argument(metavar="[OTHER]", help="The second model. Leave it out to merge a locked model's branches."),
    ] = None,
    weights: Weights = None,
    other_weights: Annotated[
        Path | None, Option(metavar="FILE", help="The checkpoint, if OTHER is a config file.")
    ] = None,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW...", help="Rename labels of OTHER.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="NAME...", help="Leave out these labels of OTHER.")] = None,
    flip_pairs: Annotated[
        list[str] | None,
        Option(metavar="A:B...", help="Left/right pairs of keypoints, where their names do not show it."),
    ] = None,
    boxes: Annotated[
        Path | None, Option(metavar="LABELS", help="For keypoints, a label file with the subjects' boxes.")
    ] = None,
    spacing: Annotated[float | None, Option(metavar="MM", help="Millimetres per pixel, for every image.")] = None,
    trust_weights: TrustWeights = False,
    overwrite: Overwrite = False,
    resume: Annotated[bool, Option("--resume", help="Continue from the last saved epoch.")] = False,
) -> None:
    """Merge two models into one, using unlabelled images. It also turns a locked model into a stock one."""
    options |= dict(rename=renames(rename), ignore=ignore, boxes=boxes, spacing=spacing)
    options |= dict(flip_pairs=pairs(flip_pairs, "--flip-pairs", "A:B"), weights=weights, other_weights=other_weights)
    options |= dict(trust_weights=trust_weights, overwrite=overwrite, resume=resume)
    print_step(mmikl.merge(model, other, unlabelled=unlabelled, out=out, **options))
