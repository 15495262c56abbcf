from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mmikl
from mmikl.cli.lists import pairs
from mmikl.cli.options import Overwrite, TrustWeights, Weights, framing_options, step_options, taking
from mmikl.cli.printing import print_step


@taking(framing_options, step_options)
def run(
    options: dict[str, Any],
    model: Annotated[Path, Argument(metavar="MODEL", help="The model whose architecture the new one gets.")],
    unlabelled: Annotated[Path, Option(metavar="DIR", help="Images that show the labels of both models.")],
    out: Annotated[Path, Option(metavar="NEW", help="The model directory to write.")],
    other: Annotated[Path | None, Argument(metavar="[OTHER]", help="Not needed if MODEL has branches.")] = None,
    weights: Weights = None,
    other_weights: Annotated[Path | None, Option(metavar="FILE", help="The same, where OTHER is a config.")] = None,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW...", help="Other names for OTHER's labels.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="NAME...", help="OTHER's labels to leave out.")] = None,
    flip_pairs: Annotated[list[str] | None, Option(metavar="A:B...", help="Pairs that the names do not show.")] = None,
    boxes: Annotated[Path | None, Option(metavar="LABELS", help="The boxes of a keypoint model's instances.")] = None,
    spacing: Annotated[float | None, Option(metavar="MM", help="Millimetres per pixel, for every image.")] = None,
    trust_weights: TrustWeights = False,
    overwrite: Overwrite = False,
    resume: Annotated[bool, Option("--resume", help="Go on from the last saved epoch.")] = False,
) -> None:
    """Make one stock model of two, or of a locked model's branches, from unlabelled images."""
    options |= dict(rename=dict(pairs(rename, "--rename", "OLD=NEW")), ignore=ignore, boxes=boxes, spacing=spacing)
    options |= dict(flip_pairs=pairs(flip_pairs, "--flip-pairs", "A:B"), weights=weights, other_weights=other_weights)
    options |= dict(trust_weights=trust_weights, overwrite=overwrite, resume=resume)
    print_step(mmikl.merge(model, other, unlabelled=unlabelled, out=out, **options))
