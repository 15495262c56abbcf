from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mmikl
from mmikl.cli.options import Device


def run(
    task: Annotated[str, Argument(metavar="[pose|det]", help="Keypoints or boxes.")] = "pose",
    out: Annotated[Path, Option(metavar="DIR", help="Where the data, the models and the report go.")] = Path(
        "mmikl-demo"
    ),
    device: Device = None,
) -> None:
    """Show forgetting, and how mmikl prevents it, on drawn images. It downloads nothing."""
    result = mmikl.demo(task, out, device=device)
    result.table.print()
    print(f"Picture: {result.picture}\nReport:  {result.report}")
