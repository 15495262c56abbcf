from pathlib import Path
from typing import Annotated

from typer import Option

import mmikl
from mmikl.cli.lists import renames
from mmikl.cli.options import Model, Overwrite, TrustWeights, Weights


def run(
    model: Model,
    out: Annotated[Path, Option(metavar="NEW", help="The model directory to write.")],
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW...", help="Give labels other names.")] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="NAME...", help="Remove these labels. Give their old names.")
    ] = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
    overwrite: Overwrite = False,
) -> None:
    """Rename or drop a model's labels, with no training."""
    edited = mmikl.edit(
        model,
        out,
        rename=renames(rename),
        drop=drop or (),
        weights=weights,
        trust_weights=trust_weights,
        overwrite=overwrite,
    )
    print(f"Labels: {', '.join(edited.manifest.labels.names)}\nModel:  {edited.path}")
