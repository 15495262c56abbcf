from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mmikl
from mmikl.cli.convert import Format
from mmikl.cli.options import Model, taking
from mmikl.cli.predict import Input, marking_options


@taking(marking_options)
def run(
    options: dict[str, Any],
    model: Model,
    images: Input,
    count: Annotated[int, Option(metavar="N", help="How many images or frames to pick.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the picked images and the model's labels.")],
    labelled: Annotated[
        list[Path] | None,
        Option(metavar="LABELS...", help="Label files whose images are labelled already."),
    ] = None,
    labelled_images: Annotated[
        Path | None, Option(metavar="DIR", help="The images of --labelled, if they are not beside it or in INPUT.")
    ] = None,
    format: Format = None,
    candidates: Annotated[
        int | None,
        Option(
            metavar="N",
            help="How many images or frames to choose from. By default 2,000, or 5 per pick if that is more.",
        ),
    ] = None,
) -> None:
    """Choose the images or frames to label next. They are copied with the model's labels, for you to correct."""
    options |= dict(labelled=labelled, labelled_images=labelled_images, format=format, candidates=candidates)
    picked = mmikl.pick(model, images, count, out, **options)
    print(f"Picked {len(picked.images)} of {picked.candidates} images, the most useful first:")
    for image in picked.images:
        print(
            f"  {image.name}"
            if image.time is None
            else f"  {image.video}, frame {image.video_frame} at {image.time:.1f} s"
        )
    print(f"They are in {out}, with the model's labels for correction. Once your corrections are there, train on them:")
    print(f"  {picked.command}")
