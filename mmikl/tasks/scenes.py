"""Drawn pictures with known labels, saved as a user would have them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.formats.writing import choose_format, write_labels

#: Draws a data set into an empty folder, and says what each of its files holds.
SampleData = Callable[[Path], dict[str, str]]


class Scene(NamedTuple):
    """BGR pixels, and everything that could be labelled in them."""

    pixels: np.ndarray
    instances: tuple[Instance, ...]


def numbered(folder: str, scenes: Iterable[Scene]) -> dict[str, Scene]:
    return {f"{folder}/{index:03}.png": scene for index, scene in enumerate(scenes)}


def write_scenes(path: Path, scenes: dict[str, Scene], layout: Labels, format: str | None = None) -> None:
    """Write a label file that marks only the names of ``layout``. Its images go beside it, or into it if a folder."""

    def save(image: ImageRecord, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode(".png", by_path[image.path].pixels)[1].tofile(target)

    by_path = {path.parent / name: scene for name, scene in scenes.items()}
    images = tuple(
        ImageRecord(name, path.parent / name, (pixels.shape[1], pixels.shape[0]), instances=instances)
        for name, (pixels, instances) in scenes.items()
    )
    form = choose_format(path, format)
    write_labels(replace(layout, images=images).only(layout.names), path, form, save)
    for image in images if form.suffix else ():
        save(image, image.path)
