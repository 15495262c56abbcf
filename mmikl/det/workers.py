"""Draws a building site whose workers wear helmets and vests: the data of the tutorial on several label files."""

from pathlib import Path

import cv2
import numpy as np

from mmikl.annotations.records import Box, Instance, Labels
from mmikl.tasks.scenes import Scene, numbered, write_scenes

_SIDE = 256
_YELLOW, _ORANGE, _SKIN, _WHITE = (30, 215, 250), (20, 120, 250), (140, 170, 215), (245, 245, 245)
_WEARING = 0.8


def _worker(canvas: np.ndarray, x: int, y: int, unit: int, rng: np.random.Generator) -> list[Instance]:
    """(x, y) is the middle of the head, and ``unit`` is its radius."""
    clothes, worn = rng.integers(40, 110, 3).tolist(), []
    half, shoulders, hips = round(1.3 * unit), y + unit, y + 4 * unit
    for side in (-1, 1):
        cv2.line(canvas, (x + side * unit // 2, hips), (x + side * unit, y + 7 * unit), clothes, 14, cv2.LINE_AA)
        cv2.line(canvas, (x + side * half, shoulders + 8), (x + side * 2 * unit, hips), clothes, 10, cv2.LINE_AA)
    cv2.circle(canvas, (x, y), unit, _SKIN, -1, cv2.LINE_AA)
    has_helmet, has_vest = rng.random(2) < _WEARING
    cv2.rectangle(canvas, (x - half, shoulders), (x + half, hips), _ORANGE if has_vest else clothes, -1)
    if has_vest:
        cv2.rectangle(canvas, (x - half, hips - unit - 6), (x + half, hips - unit), _WHITE, -1)
        worn.append(Instance("vest", Box(x - half, shoulders, 2 * half + 1, 3 * unit + 1)))
    if has_helmet:
        cv2.ellipse(canvas, (x, y - 2), (half, unit + half // 2), 0, 180, 360, _YELLOW, -1, cv2.LINE_AA)
        worn.append(Instance("helmet", Box(x - half, y - 2 - unit - half // 2, 2 * half + 1, unit + half // 2 + 1)))
    return worn


def _cone(canvas: np.ndarray, x: int, y: int, unit: int) -> None:
    """In a vest's colours, and about as large."""
    corners = np.array([(-0.4, 0), (0.4, 0), (1.4, 3.2), (-1.4, 3.2)]) * unit + (x, y)
    cv2.fillConvexPoly(canvas, corners.round().astype(np.int32), _ORANGE, cv2.LINE_AA)
    cv2.rectangle(canvas, (x - unit, y + 2 * unit - 6), (x + unit, y + 2 * unit), _WHITE, -1)


def _scene(rng: np.random.Generator, workers: int = 2) -> Scene:
    """Two places side by side. A cone stands where no worker does."""
    canvas = cv2.resize(rng.integers(165, 215, (4, 4, 3), dtype=np.uint8), (_SIDE, _SIDE))
    instances: list[Instance] = []
    for index, place in enumerate(rng.permutation(2)):
        unit = int(rng.integers(17, 23))
        x, y = int(_SIDE / 4 + place * _SIDE / 2 + rng.integers(-14, 15)), int(rng.integers(56, _SIDE - 7 * unit))
        if index < workers:
            instances += _worker(canvas, x, y, unit, rng)
        else:
            _cone(canvas, x, y + int(rng.integers(0, 4 * unit)), unit)
    return Scene(canvas, tuple(instances))


def sample_workers(folder: Path) -> dict[str, str]:
    rng, both = np.random.default_rng(0), ("helmet", "vest")
    photos = list(numbered("photos", (_scene(rng) for _ in range(100))).items())
    files = {
        "helmets.json": (dict(photos[:60]), ("helmet",), None),
        "vests": (dict(photos[40:]), ("vest",), "yolo"),
        "more.xml": (numbered("more", (_scene(rng) for _ in range(30))), both, None),
        "false-alarms.json": (numbered("cones", (_scene(rng, workers=0) for _ in range(20))), both, None),
        "test.json": (numbered("test", (_scene(rng, workers=1) for _ in range(40))), both, None),
    }
    for name, (scenes, classes, form) in files.items():
        write_scenes(folder / name, scenes, Labels(name, (), classes), form)
    return {
        "helmets.json": "60 images with boxes on only the helmets (COCO)",
        "vests/": "20 of those and 40 others, with boxes on only the vests (YOLO)",
        "more.xml": "30 more with boxes on both (CVAT)",
        "false-alarms.json": "20 images of traffic cones, with no boxes (COCO)",
        "test.json": "40 images of a worker and a cone, with boxes on both classes (COCO)",
    }
