from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mmikl.cli.label_options import label_options, missing_image_options
from mmikl.cli.options import Labels, taking
from mmikl.errors import counted

Format = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The label format to write: coco, cvat, label-studio, yolo, voc, labelme, deeplabcut, tps or csv. "
        "By default the file's suffix decides, and else it is coco.",
    ),
]


@taking(label_options, missing_image_options)
def run(
    options: dict[str, Any],
    labels: Labels,
    out: Annotated[Path, Option(metavar="PATH", help="A .json, .csv, .xml or .tps file, or with --format a folder.")],
    format: Format = None,
    labels_only: Annotated[
        bool, Option("--labels-only", help="When writing a folder, do not copy the images into it.")
    ] = False,
) -> None:
    """Convert a label file to another format."""
    from mmikl.api.convert import convert

    result = convert(labels, out, format=format, labels_only=labels_only, **options)
    instances = [instance for _, instance in result.labels.instances()]
    points = sum(len(instance.points) for instance in instances)
    of_points = f", {counted(points, 'labelled point[|s]')}" if result.labels.keypoints else ""
    print(
        f"{result.path}: {counted(result.labels.images, 'image[|s]')}, {counted(instances, 'instance[|s]')}{of_points}."
    )
    print(f"Its image names are relative to {result.images}")
