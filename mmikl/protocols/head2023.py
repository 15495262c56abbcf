"""Turns the CL-Detection 2023 challenge's image stack and point list into PNG files and a COCO file."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from mmikl.annotations.files import read_json
from mmikl.annotations.records import ImageRecord, Instance, Labels, Point
from mmikl.annotations.values import numbers, positive, required, sequence
from mmikl.core.console import track
from mmikl.errors import InputError, SetupError
from mmikl.formats.coco import to_coco

_CATEGORY = "head"


def _read_points(path: Path) -> tuple[dict[int, dict[str, Point]], dict[int, float]]:
    """The points and the spacing of each image. A point's third coordinate counts the images from 1."""
    points: dict[int, dict[str, Point]] = defaultdict(dict)
    spacings = {}
    for position, entry in enumerate(sequence(required(read_json(path), "points", str(path)), "'points'", str(path))):
        where = f"{path}, point {position + 1}"
        x, y, image = numbers(required(entry, "point", where), 3, "'point'", where)
        name = str(required(entry, "name", where))
        if name in points[int(image)]:
            raise InputError(f"{where} marks {name!r} in image {int(image)} a second time. Remove one.")
        points[int(image)][name] = Point(x, y)
        spacings[int(image)] = positive(required(entry, "scale", where), "'scale'", where)
    return points, spacings


def _unpadded(pixels: np.ndarray) -> np.ndarray:
    """The stack fills each image up with zeros, below and to the right."""
    _, _, width, height = Image.fromarray(pixels).getbbox() or (0, 0, 1, 1)
    return pixels[:height, :width]


def unpack(folder: Path) -> Labels:
    try:
        import SimpleITK
    except ImportError as error:
        raise SetupError("Reading an MHA file needs one more package: pip install SimpleITK") from error
    (points, spacings), path = _read_points(folder / "train-gt.json"), folder / "train_stack.mha"
    try:
        volume = SimpleITK.ReadImage(str(path))
    except RuntimeError as error:
        raise InputError(f"{path} is missing, is truncated, or does not fit into memory.") from error
    stack, images = SimpleITK.GetArrayViewFromImage(volume), []
    if not points or min(points) < 1 or max(points) > len(stack):
        raise InputError(f"{folder / 'train-gt.json'} is not about the images 1 to {len(stack)} of {path}.")
    (folder / "images").mkdir(exist_ok=True)
    for number in track(sorted(points), "Unpacking", len(points)):
        picture, name = Image.fromarray(_unpadded(stack[number - 1])), f"images/{number:03}.png"
        picture.save(folder / name, compress_level=1)
        instance = Instance(_CATEGORY, None, points[number])
        images.append(ImageRecord(name, folder / name, picture.size, spacings[number], (instance,)))
    names = sorted({name for each in points.values() for name in each}, key=lambda name: (len(name), name))
    labels = Labels(str(folder), tuple(images), (_CATEGORY,), tuple(names))
    (folder / "labels.json").write_text(json.dumps(to_coco(labels)))
    return labels
