"""Remembers which images a model was trained on, since its scores on those are too good."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.console import note
from mmikl.core.writing import write_whole
from mmikl.errors import listing

_UNKNOWN, _HELD_OUT = b"unknown", b"-"
#: A smaller share of the images to score on does not explain a drop.
_FLATTERING_SHARE = 0.1


@dataclass(frozen=True)
class TrainedImages:
    """The lines of a model's ``trained_images.txt``. The default is what is known of a model that has no such file.

    A line is a digest of an image's pixels, after a minus if the image was held out, or "unknown" if there were more.
    """

    lines: frozenset[bytes] = frozenset([_UNKNOWN])

    @classmethod
    def of(cls, trained: Iterable[ImageRecord] = (), held_out: Iterable[ImageRecord] = ()) -> TrainedImages:
        """A model-labelled image does not count. The model has seen it, but not the answer."""
        lines = [_line(image) for image in trained if not image.model_labelled]
        return cls(frozenset([*lines, *(_HELD_OUT + _line(image) for image in held_out if image.look)]))

    @classmethod
    def read(cls, path: Path) -> TrainedImages:
        return cls(frozenset(path.read_bytes().split())) if path.is_file() else cls()

    def write(self, path: Path) -> None:
        write_whole(path, b"".join(line + b"\n" for line in sorted(self.lines)))

    def __or__(self, other: TrainedImages) -> TrainedImages:
        return TrainedImages(self.lines | other.lines)

    def __contains__(self, image: ImageRecord) -> bool:
        return image.look is not None and _line(image) in self.lines

    @property
    def complete(self) -> bool:
        return _UNKNOWN not in self.lines

    def spared(self, image: ImageRecord) -> bool:
        """Whether a step held the image out, and none trained on it."""
        return _HELD_OUT + _line(image) in self.lines and image not in self

    def flatter(self, images: Sequence[ImageRecord]) -> bool:
        """Whether enough of these are known to have trained the model for its scores on them to mislead."""
        return sum(image in self for image in images) > _FLATTERING_SHARE * len(images)

    def report(self, scored: Labels, model: str) -> None:
        if names := [image.name for image in scored.images if image in self]:
            note(
                f"{scored.source}: {model} was trained on {len(names)} of the images, so its scores are too good: "
                f"{listing(names, 3)}."
            )


def _line(image: ImageRecord) -> bytes:
    return image.look.digest[:8].hex().encode() if image.look else _UNKNOWN
