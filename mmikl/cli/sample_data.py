from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import mmikl


def run(
    name: Annotated[str, Argument(metavar="NAME", help="figures, shapes, workers or pigs.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder. By default it is called NAME.")] = None,
) -> None:
    """Draw the images and label files of a tutorial. Downloads nothing."""
    drawn = mmikl.sample_data(name, out)
    print(f"Drew into {drawn.path}:")
    for file, contents in drawn.files.items():
        print(f"  {file:{max(map(len, drawn.files))}}  {contents}")
