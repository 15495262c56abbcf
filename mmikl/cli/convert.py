from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mmikl.cli.label_options import label_options, missing_image_options
from mmikl.cli.options import Labels, taking

Format = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="coco, cvat, label-studio, yolo, voc, labelme, deeplabcut, tps or csv. By default, the suffix tells.",
    ),
]


@taking(label_options, missing_image_options)
def run(
    options: dict[str, Any],
    labels: Labels,
    out: Annotated[Path, Option(metavar="PATH", help="A .json, .csv, .xml or .tps file, or with --format a folder.")],
    format: Format = None,
    labels_only: Annotated[bool, Option("--labels-only", help="Do not copy the images into a folder.")] = False,
) -> None:
    """Write LABELS in another format, for a labelling tool or for the stock MMPose and MMDetection datasets."""
    from mmikl.api.convert import convert

    result = convert(labels, out, format=format, labels_only=labels_only, **options)
    instances = [instance for _, instance in result.labels.instances()]
    points = sum(len(instance.points) for instance in instances)
    print(f"{result.path}: {len(result.labels.images)} images, {len(instances)} instances, {points} labelled points.")
    print(f"Its file names start from {result.images}")
