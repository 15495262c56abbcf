"""Draws articulated figures with known joints: the data of the demo and of a tutorial."""

import json
from pathlib import Path

import cv2
import numpy as np

from mmikl.annotations.records import ImageRecord, Instance, Labels, Point
from mmikl.formats.coco import to_coco
from mmikl.tasks.scenes import Scene, numbered, write_scenes

UPPER_BODY = ("head", "neck", "left_elbow", "right_elbow", "left_hand", "right_hand", "pelvis")
LEGS = ("left_knee", "right_knee", "left_foot", "right_foot")
_SIZE = 192
# Each joint hangs from a parent: its length, and the range of its angle from the parent's direction, in degrees.
# Angles turn outwards, so the figure faces the viewer and its left side is on the right of the image.
_TRUNK = (("pelvis", "neck", 42, (-12, 12)), ("head", "neck", 17, (160, 200)))
_LIMBS = (
    ("elbow", "neck", 29, (35, 115)),
    ("hand", "elbow", 27, (-25, 60)),
    ("knee", "pelvis", 33, (12, 55)),
    ("foot", "knee", 31, (-35, 15)),
)
_BONES = (
    *_TRUNK,
    *(
        (f"{side}_{joint}", parent if parent in UPPER_BODY else f"{side}_{parent}", length, (sign * low, sign * high))
        for side, sign in (("left", 1), ("right", -1))
        for joint, parent, length, (low, high) in _LIMBS
    ),
)
_SKELETON = tuple((parent, joint) for joint, parent, _, _ in _BONES)


def _pose(rng: np.random.Generator) -> dict[str, np.ndarray]:
    scale = rng.uniform(0.85, 1.1)
    joints = {"neck": np.array([_SIZE / 2, 0.3 * _SIZE]) + rng.uniform(-12, 12, 2)}
    directions: dict[str, float] = {"neck": rng.uniform(-12, 12)}
    for joint, parent, length, angles in _BONES:
        directions[joint] = directions[parent] + rng.uniform(min(angles), max(angles))
        angle = np.radians(directions[joint])
        joints[joint] = joints[parent] + scale * length * np.array([np.sin(angle), np.cos(angle)])
    return joints


def _picture(joints: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
    canvas = cv2.resize(
        rng.integers(195, 255, (4, 4, 3), dtype=np.uint8), (_SIZE, _SIZE), interpolation=cv2.INTER_CUBIC
    )
    for _ in range(4):
        centre, shade = rng.integers(0, _SIZE, 2).tolist(), rng.integers(140, 230, 3).tolist()
        cv2.circle(canvas, centre, int(rng.integers(4, 16)), shade, -1, cv2.LINE_AA)
    ink = rng.integers(40, 120, 3).tolist()
    at = {name: place.round().astype(int).tolist() for name, place in joints.items()}
    for joint, parent, _, _ in _BONES:
        cv2.line(canvas, at[joint], at[parent], ink, 11 if joint == "pelvis" else 6, cv2.LINE_AA)
    cv2.circle(canvas, at["head"], 10, ink, -1, cv2.LINE_AA)
    return canvas


def _figure(rng: np.random.Generator, keypoints: tuple[str, ...] = UPPER_BODY + LEGS) -> Scene:
    joints = _pose(rng)
    figure = Instance("figure", points={joint: Point(*joints[joint].round(2).tolist()) for joint in keypoints})
    return Scene(_picture(joints, rng), (figure,))


def write_figures(path: Path, count: int, keypoints: tuple[str, ...], seed: int) -> Path:
    """Draw ``count`` figures into ``images/`` beside the COCO file ``path``, which labels only ``keypoints``."""
    rng = np.random.default_rng(seed)
    (path.parent / "images").mkdir(parents=True, exist_ok=True)
    images = []
    for index in range(count):
        (pixels, instances), name = _figure(rng, keypoints), f"images/{path.stem}-{index:03}.png"
        cv2.imencode(".png", pixels)[1].tofile(path.parent / name)
        images.append(ImageRecord(name, path.parent / name, (_SIZE, _SIZE), instances=instances))
    path.write_text(json.dumps(to_coco(Labels(str(path), tuple(images), ("figure",), keypoints, _SKELETON))))
    return path


def sample_figures(folder: Path) -> dict[str, str]:
    rng = np.random.default_rng(0)
    files = {"upper-body.json": (200, UPPER_BODY), "legs.json": (100, LEGS), "test.json": (40, UPPER_BODY + LEGS)}
    for name, (count, keypoints) in files.items():
        scenes = numbered(Path(name).stem, (_figure(rng) for _ in range(count)))
        write_scenes(folder / name, scenes, Labels(name, (), ("figure",), keypoints, _SKELETON))
    return {
        "upper-body.json": "200 figures with 7 keypoints, from head to pelvis",
        "legs.json": "100 other figures with only knees and feet",
        "test.json": "40 more with all 11 keypoints",
    }
