"""Draws scenes of simple shapes with known boxes: the data of the demo and of a tutorial."""

import json
from pathlib import Path

import cv2
import numpy as np

from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.formats.coco import to_coco
from mmikl.tasks.scenes import Scene, numbered, write_scenes

OLD_SHAPES = ("disc", "triangle")
NEW_SHAPES = ("cross", "ring")
_CELL, _CELLS = 64, 2


def _draw(canvas: np.ndarray, shape: str, x: int, y: int, radius: int, ink: list[int]) -> None:
    if shape == "disc":
        cv2.circle(canvas, (x, y), radius, ink, -1, cv2.LINE_AA)
    elif shape == "ring":
        cv2.circle(canvas, (x, y), radius - 2, ink, 3, cv2.LINE_AA)
    elif shape == "triangle":
        corners = np.array([(x, y - radius), (x - radius, y + radius), (x + radius, y + radius)], dtype=np.int32)
        cv2.fillConvexPoly(canvas, corners, ink, cv2.LINE_AA)
    else:
        cv2.rectangle(canvas, (x - radius, y - 3), (x + radius, y + 3), ink, -1)
        cv2.rectangle(canvas, (x - 3, y - radius), (x + 3, y + radius), ink, -1)


def _mask(shape: str, x: int, y: int, radius: int) -> Mask:
    alone = np.zeros((_CELL * _CELLS,) * 2, np.uint8)
    _draw(alone, shape, x, y, radius, [255])
    return Mask.of_pixels(alone > 127)


def _scene(rng: np.random.Generator, shown: tuple[str, ...], masks: bool = False) -> Scene:
    canvas, instances = cv2.resize(rng.integers(195, 255, (4, 4, 3), dtype=np.uint8), (_CELL * _CELLS,) * 2), []
    for cell in range(_CELLS**2):
        shape, radius = str(rng.choice(shown)), int(rng.integers(12, 23))
        x, y = (_CELL * np.array(divmod(cell, _CELLS)) + rng.integers(radius + 1, _CELL - radius, 2)).tolist()
        _draw(canvas, shape, x, y, radius, rng.integers(20, 130, 3).tolist())
        box = Box(x - radius, y - radius, 2 * radius + 1, 2 * radius + 1)
        instances.append(Instance(shape, box, mask=_mask(shape, x, y, radius) if masks else None))
    return Scene(canvas, tuple(instances))


def write_shapes(
    path: Path,
    count: int,
    classes: tuple[str, ...],
    seed: int,
    masks: bool = False,
    shown: tuple[str, ...] = OLD_SHAPES + NEW_SHAPES,
) -> Path:
    """Draw scenes of ``shown`` shapes into ``images/`` beside the COCO file ``path``, which labels only ``classes``."""
    rng, size, images = np.random.default_rng(seed), _CELL * _CELLS, []
    (path.parent / "images").mkdir(parents=True, exist_ok=True)
    for index in range(count):
        canvas, drawn = _scene(rng, shown, masks)
        instances = [each for each in drawn if each.category in classes]
        name = f"images/{path.stem}-{index:03}.png"
        cv2.imencode(".png", canvas)[1].tofile(path.parent / name)
        images.append(ImageRecord(name, path.parent / name, (size, size), instances=tuple(instances)))
    path.write_text(json.dumps(to_coco(Labels(str(path), tuple(images), classes))))
    return path


def sample_shapes(folder: Path) -> dict[str, str]:
    rng, every = np.random.default_rng(0), OLD_SHAPES + NEW_SHAPES
    for name, count, shown, classes in (
        ("old.json", 100, OLD_SHAPES, OLD_SHAPES),
        ("new.json", 100, every, NEW_SHAPES),
        ("test.json", 30, every, every),
    ):
        scenes = numbered(Path(name).stem, (_scene(rng, shown) for _ in range(count)))
        write_scenes(folder / name, scenes, Labels(name, (), classes))
    return {
        "old.json": "100 images of discs and triangles",
        "new.json": "100 images of four shapes, with boxes on only the crosses and rings",
        "test.json": "30 more with boxes on all four",
    }
