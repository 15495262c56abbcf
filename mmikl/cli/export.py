from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mmikl
from mmikl.cli.options import Model, TrustWeights, Weights
from mmikl.errors import counted


def run(
    model: Model,
    onnx: Annotated[bool, Option("--onnx", help="Write ONNX, which is the only format.")] = False,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The file to write. By default it goes beside the weights.")
    ] = None,
    image: Annotated[
        Path | None, Option(metavar="FILE", help="An image on which to compare the ONNX file with PyTorch.")
    ] = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
) -> None:
    """Write a model as ONNX, and check it against PyTorch."""
    if not onnx:
        raise mmikl.InputError("Name the format: `mmikl export MODEL --onnx [FILE]`.")
    written = mmikl.export(model, file, image=image, weights=weights, trust_weights=trust_weights)
    if written.gap is None:
        print(
            f"Wrote {written.path}, but it is NOT checked: the model finds nothing in the sample photo, so no box was "
            "compared with PyTorch. Pass --image FILE, with an image that shows its classes."
        )
        return
    boxes = f", on {counted(written.boxes, 'box[|es]')}" if written.boxes else ""
    print(f"Wrote {written.path}. Under onnxruntime it agrees with PyTorch within {written.gap:.1e}{boxes}.")
