from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mmikl
from mmikl.cli.convert import Format
from mmikl.cli.options import Detector, DetectorClass, DetectorWeights, Device, Model, TrustWeights, Weights, taking
from mmikl.errors import counted, listing

Input = Annotated[Path, Argument(metavar="INPUT", help="An image, a video, or a folder of them.")]


def marking_options(
    threshold: Annotated[
        str | None, Option(metavar="T", help="The lowest score to keep: a number, or a file that `eval --json` wrote.")
    ] = None,
    boxes: Annotated[
        Path | None, Option(metavar="LABELS", help="For keypoints, a label file with the subjects' boxes.")
    ] = None,
    spacing: Annotated[float | None, Option(metavar="MM", help="Millimetres per pixel, for a landmark agent.")] = None,
    detector: Detector = None,
    detector_weights: DetectorWeights = None,
    detector_class: DetectorClass = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
    device: Device = None,
) -> dict[str, Any]:
    return locals()


@taking(marking_options)
def run(
    options: dict[str, Any],
    model: Model,
    images: Input,
    save: Annotated[Path | None, Option(metavar="PATH", help="Write the results as a label file or folder.")] = None,
    format: Format = None,
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Write the results as COCO JSON.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Draw the results into this folder.")] = None,
    paths: Annotated[bool, Option("--paths", help="Draw a landmark agent's paths too.")] = False,
) -> None:
    """Run a model on images or videos. Without --save, --json or --out, it prints COCO JSON."""
    saved = mmikl.save_predictions(
        model, images, save=save, format=format, json=json_file, out=out, paths=paths, **options
    )
    if places := " and ".join(str(place) for place in (save, json_file, out) if place):
        print(
            f"{counted(saved.instances, 'instance[|s]')} in {counted(saved.images, 'image[|s]')}, written to {places}"
        )
        if saved.unreadable:
            print(f"{counted(saved.unreadable, 'file[|s]')} could not be read: {listing(saved.unreadable, 10)}")
