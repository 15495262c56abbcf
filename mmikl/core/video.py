"""Reads and writes video frame by frame, so that its length costs no memory."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.console import note
from mmikl.errors import InputError

_USUAL_RATE = 25.0
_NEARLY_ALL = 0.95


def _capture(path: Path) -> Any:
    import cv2

    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


class _Reader:
    """Only ever goes forwards or starts again, because seeking is inexact in many codecs."""

    def __init__(self, path: Path) -> None:
        self.path, self.capture, self.position = path, _capture(path), -1

    def frame(self, index: int) -> np.ndarray:
        if index < self.position:
            self.capture, self.position = _capture(self.path), -1
        while self.position < index and self.capture.grab():
            self.position += 1
        decoded, pixels = self.capture.retrieve() if self.position == index else (False, None)
        if not decoded:
            raise InputError(f"{self.path} is truncated or is not a video: frame {index} cannot be decoded.")
        return np.asarray(pixels)


@lru_cache(maxsize=1)
def _reader(path: Path, modified: int) -> _Reader:
    return _Reader(path)


def read_frame(path: Path, index: int) -> np.ndarray:
    """One frame in BGR. It is quick if frames are asked for in order."""
    return _reader(path, path.stat().st_mtime_ns).frame(index)


def frames(path: Path) -> Labels:
    """A record for each frame, named as CVAT names them. They are counted by decoding, since headers only estimate."""
    import cv2

    path = path.absolute()
    (height, width), capture = read_frame(path, 0).shape[:2], _capture(path)
    stated, count = capture.get(cv2.CAP_PROP_FRAME_COUNT), sum(iter(capture.grab, False))
    if count < _NEARLY_ALL * stated:
        note(f"{path} states {stated:.0f} frames, and only {count} can be decoded. It may be truncated.")
    records = (ImageRecord(f"frame_{i:06d}.png", path, (width, height), video_frame=i) for i in range(count))
    return Labels(str(path), tuple(records))


def write_video(path: Path, pictures: Iterable[np.ndarray], like: Path) -> None:
    """Save RGB pictures as MPEG-4, at the size and frame rate of the video ``like``."""
    import cv2

    height, width = read_frame(like, 0).shape[:2]
    rate = _capture(like).get(cv2.CAP_PROP_FPS)
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate if rate > 0 else _USUAL_RATE, (width, height)
    )
    if not writer.isOpened():
        raise InputError(f"OpenCV cannot write the video {path}. Use --json, or name another --out.")
    try:
        for picture in pictures:
            writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    finally:
        writer.release()
