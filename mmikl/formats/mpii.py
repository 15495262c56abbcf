"""MPII Human Pose, as the JSON list that MMPose and HRNet distribute."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.annotations.values import numbers, positive, required, sequence
from mmikl.errors import InputError, first_line

KEYPOINTS = (
    *("right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle"),
    *("pelvis", "thorax", "upper_neck", "head_top"),
    *("right_wrist", "right_elbow", "right_shoulder", "left_shoulder", "left_elbow", "left_wrist"),
)
_LIMBS = ((0, 1, 2, 6, 3, 4, 5), (6, 7, 8, 9), (10, 11, 12, 8, 13, 14, 15))
_SKELETON = tuple((KEYPOINTS[limb[i]], KEYPOINTS[limb[i + 1]]) for limb in _LIMBS for i in range(len(limb) - 1))
_PIXELS_PER_SCALE = 200
_HEAD_SHARE_OF_DIAGONAL = 0.6


def from_mpii(content: list[Any], source: str, head_boxes: Path | None = None) -> Labels:
    """Read the parsed list. ``head_boxes`` is ``mpii_gt_val.mat``, which PCKh needs."""
    head_sizes = _head_sizes(head_boxes, len(content), source) if head_boxes else [None] * len(content)
    people = defaultdict(list)
    for position, (entry, head_size) in enumerate(zip(content, head_sizes, strict=True), 1):
        origin = f"entry {position}"
        where = f"{source}, {origin}"
        person = Instance("person", _box(entry, where), _points(entry, where), head_size=head_size, origin=origin)
        people[str(required(entry, "image", where))].append(person)
    images = tuple(ImageRecord(name, Path(name), instances=tuple(found)) for name, found in people.items())
    return Labels(source, images, ("person",), KEYPOINTS, _SKELETON)


def _points(entry: Any, where: str) -> dict[str, Point]:
    joints = sequence(required(entry, "joints", where), "'joints'", where)
    if len(joints) != len(KEYPOINTS):
        raise InputError(f"{where}: 'joints' has {len(joints)} points, expected MPII's {len(KEYPOINTS)}.")
    labelled = numbers(required(entry, "joints_vis", where), len(KEYPOINTS), "'joints_vis'", where)
    places = {
        name: numbers(xy, 2, repr(name), where) for name, xy, v in zip(KEYPOINTS, joints, labelled, strict=True) if v
    }
    return {name: Point(x - 1, y - 1) for name, (x, y) in places.items()}  # MPII counts pixels from 1


def _box(entry: Any, where: str) -> Box:
    """The square that MMPose crops. It lies a little below MPII's centre, so that the feet stay in."""
    x, y = numbers(required(entry, "center", where), 2, "'center'", where)
    scale = positive(required(entry, "scale", where), "'scale'", where)
    side = scale * _PIXELS_PER_SCALE
    return Box(x - 1 - side / 2, y + 15 * scale - 1 - side / 2, side, side)


def _head_sizes(path: Path, count: int, source: str) -> list[Any]:
    import numpy as np
    from scipy.io import loadmat

    try:
        corners = loadmat(path, appendmat=False)["headboxes_src"].astype(float)
    except Exception as error:  # SciPy lets through whatever a damaged file leads to
        raise InputError(f"{path} is not MPII's file of head boxes ({first_line(error)}).") from error
    if corners.shape != (2, 2, count):
        raise InputError(f"{path} has {corners.shape[-1]} head boxes, but {source} has {count} people.")
    return (_HEAD_SHARE_OF_DIAGONAL * np.linalg.norm(corners[1] - corners[0], axis=0)).tolist()
