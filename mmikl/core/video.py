"""Reads and writes video frame by frame, so that its length costs no memory."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmikl.annotations.records import ImageRecord
from mmikl.core.console import note
from mmikl.errors import InputError

_USUAL_RATE = 25.0
_NEARLY_ALL = 0.95


class Picture(NamedTuple):
    """An image or a frame with its pixels, which are BGR."""

    image: ImageRecord
    pixels: np.ndarray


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


@dataclass(frozen=True)
class Video:
    """A file whose first frame can be decoded.

    Attributes:
        name: Its path below the folder that was given, or nothing if it was given by itself.
        size: Width and height.
        rate: Frames a second.
        length: How many frames its header states, which is only an estimate.
    """

    path: Path
    name: str
    size: tuple[int, int]
    rate: float
    length: int

    @classmethod
    def open(cls, path: Path, name: str = "") -> "Video":
        import cv2

        capture = _capture(path)
        decoded, pixels = capture.read()
        if not decoded:
            raise InputError(f"{path} is truncated or is not a video: frame 0 cannot be decoded.")
        rate, length = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        size = pixels.shape[1], pixels.shape[0]
        return cls(path.absolute(), name, size, rate if rate > 0 else _USUAL_RATE, int(max(length, 0)))

    def record(self, index: int, time: float | None = None) -> ImageRecord:
        """A frame is named as CVAT names it."""
        name = Path(self.name, f"frame_{index:06d}.png").as_posix()
        return ImageRecord(name, self.path, self.size, video_frame=index, time=time)

    def pictures(self, wanted: Callable[[int], bool] = lambda index: True) -> Iterator[Picture]:
        """The frames whose numbers are ``wanted``. Ending early is reported."""
        for index, time, capture in self._walk():
            if wanted(index):
                decoded, pixels = capture.retrieve()
                if decoded:
                    yield Picture(self.record(index, time), pixels)
                else:
                    note(f"{self.path}: leaving out frame {index}, which cannot be decoded.")

    def records(self) -> Iterator[ImageRecord]:
        return (self.record(index, time) for index, time, _ in self._walk())

    def _walk(self) -> Iterator[tuple[int, float, Any]]:
        """Times are the file's own, so they hold where the rate varies. Where it has none, they go by the rate."""
        import cv2

        capture, count, time = _capture(self.path), 0, -1 / self.rate
        try:
            while capture.grab():
                stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                time = stated if stated > time else time + 1 / self.rate
                yield count, round(time, 6), capture
                count += 1
        finally:
            capture.release()
        if count < max(_NEARLY_ALL * self.length, self.length - self.rate):
            note(f"{self.path} states {self.length} frames, and only {count} can be decoded. It may be truncated.")


@contextmanager
def writing_video(path: Path, like: Video) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds an RGB picture to an MPEG-4 file. That file appears only once it is whole."""
    import cv2

    partial, count = path.with_name(f".{path.name}.part.mp4"), 0  # OpenCV goes by the suffix
    writer = cv2.VideoWriter(str(partial), cv2.VideoWriter.fourcc(*"mp4v"), like.rate, like.size)

    def add(picture: np.ndarray) -> None:
        nonlocal count
        writer.write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        count += 1

    try:
        if not writer.isOpened():
            raise InputError(f"OpenCV cannot write the video {path}. Use --json, or name another --out.")
        yield add
        writer.release()
        if _capture(partial).get(cv2.CAP_PROP_FRAME_COUNT) != count:  # OpenCV keeps quiet about a failed write
            raise OSError(errno.EIO, "Not every frame could be written. The disk may be full", str(path))
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        writer.release()
        partial.unlink(missing_ok=True)
