"""Remembers which images a model was trained on, since its scores on those are too good."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmikl.annotations.records import ImageRecord
from mmikl.core.writing import write_whole

_UNKNOWN = b"unknown"


@dataclass(frozen=True)
class TrainedImages:
    """The lines of a model's ``trained_images.txt``: a digest of each image's pixels, and "unknown" if there are more.

    The default is what is known of a model that has no such file.
    """

    lines: frozenset[bytes] = frozenset([_UNKNOWN])

    @classmethod
    def of(cls, images: Iterable[ImageRecord]) -> TrainedImages:
        """An image without true labels does not count. The model has seen it, but not the answer."""
        return cls(frozenset(_line(image) for image in images if not image.model_labelled))

    @classmethod
    def read(cls, path: Path) -> TrainedImages:
        return cls(frozenset(path.read_bytes().split())) if path.is_file() else cls()

    def write(self, path: Path) -> None:
        write_whole(path, b"".join(line + b"\n" for line in sorted(self.lines)))

    def __or__(self, other: TrainedImages) -> TrainedImages:
        return TrainedImages(self.lines | other.lines)

    def __contains__(self, image: object) -> bool:
        return isinstance(image, ImageRecord) and image.look is not None and _line(image) in self.lines

    def may_hold(self, image: ImageRecord) -> bool:
        return _UNKNOWN in self.lines or image in self


def _line(image: ImageRecord) -> bytes:
    return image.look.digest[:8].hex().encode() if image.look else _UNKNOWN
