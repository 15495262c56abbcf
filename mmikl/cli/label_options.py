"""The flags of every subcommand that reads labels."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mmikl.cli.lists import pairs
from mmikl.errors import InputError


def label_options(
    images: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="The folder of the images. Give it once, or once for each label file."),
    ] = None,
    names: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Names for unnamed points or classes, in order, or a .txt file of names."),
    ] = None,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW...", help="Read labels under other names.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="NAME...", help="Leave out these labels.")] = None,
    flip_pairs: Annotated[
        list[str] | None,
        Option(metavar="A:B...", help="Left/right pairs of keypoints, where their names do not show it."),
    ] = None,
    number_repeats: Annotated[
        bool,
        Option(
            "--number-repeats", help="If an instance has several points of one name, number them from left to right."
        ),
    ] = False,
    spacing: Annotated[float | None, Option(metavar="MM", help="Millimetres per pixel, for every image.")] = None,
    skip_missing: Annotated[bool, Option("--skip-missing", help="Go on without the images that are missing.")] = False,
    head_boxes: Annotated[Path | None, Option(metavar="FILE", help="MPII's mpii_gt_val.mat, for PCKh.")] = None,
) -> dict[str, Any]:
    return locals() | dict(
        images=one_or_several(images),
        names=_names(names),
        flip_pairs=pairs(flip_pairs, "--flip-pairs", "A:B") or None,
        rename=dict(pairs(rename, "--rename", "OLD=NEW")),
    )


def one_or_several(paths: list[Path] | None) -> Path | list[Path] | None:
    return None if not paths else paths if len(paths) > 1 else paths[0]


def missing_image_options(
    missing_size: Annotated[str | None, Option(metavar="WxH", help="The size of the images that are missing.")] = None,
) -> dict[str, Any]:
    return dict(missing_size=_size(missing_size))


def _names(words: list[str] | None) -> list[str] | None:
    """A file of names is read now, so that a saved command holds from any folder."""
    if not words:
        return None
    from mmikl.annotations.naming import given_names

    scoped = [word.rpartition(":") for word in words]
    if not any(colon for _, colon, _ in scoped) or Path(words[0]).is_file():
        return list(given_names(words))
    return [file + colon + ",".join(given_names([name])) for file, colon, name in scoped]


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise InputError(f"--missing-size takes WIDTHxHEIGHT, such as 640x480, not {text!r}.")
    return int(width), int(height)
