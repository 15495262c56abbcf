import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mmikl
from mmikl.cli.options import Detector, DetectorClass, DetectorWeights, Device, Model, TrustWeights, Weights
from mmikl.cli.printing import write_json


def run(
    model: Model,
    images: Annotated[Path, Argument(metavar="INPUT", help="An image, a folder of them, or a video.")],
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Write the results as COCO JSON.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Draw the results into this folder.")] = None,
    paths: Annotated[bool, Option("--paths", help="Draw a landmark agent's paths too.")] = False,
    boxes: Annotated[Path | None, Option(metavar="LABELS", help="Take the instances from this file's boxes.")] = None,
    spacing: Annotated[float | None, Option(metavar="MM", help="The size of a pixel, for a landmark agent.")] = None,
    detector: Detector = None,
    detector_weights: DetectorWeights = None,
    detector_class: DetectorClass = None,
    weights: Weights = None,
    trust_weights: TrustWeights = False,
    device: Device = None,
) -> None:
    """Mark images. With neither --json nor --out, the JSON goes to standard output."""
    from mmikl.core.outputs import check_json_path

    if json_file:
        check_json_path(json_file, "--json", None if images.is_dir() else images, boxes, weights, detector_weights)
    finding: dict[str, Any] = dict(
        boxes=boxes, detector=detector, detector_weights=detector_weights, detector_class=detector_class
    )
    found = mmikl.predict(
        model,
        images,
        weights=weights,
        trust_weights=trust_weights,
        out=out,
        paths=paths,
        spacing=spacing,
        device=device,
        **finding,
    )
    if json_file:
        write_json(json_file, found)
    if places := " and ".join(str(place) for place in (json_file, out) if place):
        print(f"{len(found['annotations'])} instances in {len(found['images'])} images, written to {places}")
    else:
        print(json.dumps(found))
