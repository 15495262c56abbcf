from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mmikl.cli.label_options import label_options, missing_image_options
from mmikl.cli.options import Labels, taking


@taking(label_options, missing_image_options)
def run(
    options: dict[str, Any],
    labels: Labels,
    out: Annotated[Path, Option(metavar="FILE", help="The COCO file to write.")],
) -> None:
    """Write LABELS as COCO JSON that the stock MMPose and MMDetection datasets read."""
    from mmikl.api.convert import convert

    result = convert(labels, out, **options)
    instances = [instance for _, instance in result.labels.instances()]
    points = sum(len(instance.points) for instance in instances)
    print(f"{result.path}: {len(result.labels.images)} images, {len(instances)} instances, {points} labelled points.")
    print(f"Its file names start from {result.images}")
