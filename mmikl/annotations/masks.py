"""The pixels that an object covers. NumPy, OpenCV and pycocotools are loaded only when pixels are asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

Size = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Mask:
    """Either ``polygons``, each ``(x1, y1, x2, y2, ...)``, or COCO's compressed run lengths.

    The run lengths are ``counts``, and cover a whole image of ``size``, which is (width, height).
    """

    polygons: tuple[tuple[float, ...], ...] = ()
    counts: str = ""
    size: Size | None = None

    @classmethod
    def of_outlines(cls, outlines: Iterable[Sequence[Sequence[float]]]) -> Mask | None:
        """From lists of (x, y). One with fewer than three corners covers nothing."""
        parts = tuple(tuple(value for x, y in outline for value in (x, y)) for outline in outlines if len(outline) > 2)
        return cls(parts) if parts else None

    @classmethod
    def of_pixels(cls, pixels: np.ndarray) -> Mask:
        """From a (height, width) array that is true on the object."""
        import numpy as np
        from pycocotools.mask import encode

        return cls._of_rle(encode(np.asfortranarray(pixels != 0).view(np.uint8)))

    @classmethod
    def of_patch(cls, patch: np.ndarray, left: int, top: int, size: Size) -> Mask:
        """From the part of such an array that starts at ``left``, ``top``. What lies outside the image is cut off."""
        import numpy as np

        pixels = np.zeros(size[::-1], bool, order="F")
        place = pixels[max(top, 0) : max(top + len(patch), 0), max(left, 0) : max(left + patch.shape[1], 0)]
        place[:] = patch[max(-top, 0) :, max(-left, 0) :][: len(place), : place.shape[1]]
        return cls.of_pixels(pixels)

    @classmethod
    def of_runs(cls, counts: str | Sequence[int], size: Size) -> Mask:
        """From COCO's run lengths, compressed or not. Raises ValueError unless they cover the image exactly."""
        runs = _unpacked(counts) if isinstance(counts, str) else list(counts)
        if not all(type(run) is int and run >= 0 for run in runs) or not 0 < sum(runs) == size[0] * size[1] < 2**32:
            raise ValueError("the run lengths do not add up to the image's pixels")
        if isinstance(counts, str):
            return cls(counts=counts, size=size)
        from pycocotools.mask import frPyObjects

        return cls._of_rle(frPyObjects({"counts": runs, "size": size[::-1]}, size[1], size[0]))

    @classmethod
    def _of_rle(cls, rle: Any) -> Mask:
        return cls(counts=rle["counts"].decode(), size=(int(rle["size"][1]), int(rle["size"][0])))

    @property
    def segmentation(self) -> Any:
        """As COCO files, and MMDetection's ``LoadAnnotations``, have it."""
        if self.size is None:
            return [list(polygon) for polygon in self.polygons]
        return {"size": [self.size[1], self.size[0]], "counts": self.counts}

    def rle(self, size: Size) -> dict[str, Any]:
        """As pycocotools takes it. Polygons are drawn in an image of ``size``."""
        from pycocotools.mask import frPyObjects, merge

        if self.size:
            return dict(self.segmentation)
        return self._of_rle(merge(frPyObjects(self.segmentation, size[1], size[0]))).rle(size)

    def pixels(self, size: Size) -> np.ndarray:
        """A (height, width) array that is true on the object."""
        import numpy as np

        rle = self.rle(size)
        runs = _unpacked(rle["counts"])
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rle["size"], order="F")

    @property
    def area(self) -> float:
        if self.size:
            return float(sum(_unpacked(self.counts)[1::2]))
        edges = (zip(outline, [*outline[1:], outline[0]], strict=True) for outline in self.outlines())
        return sum(abs(sum(ax * by - bx * ay for (ax, ay), (bx, by) in each)) / 2 for each in edges)

    @property
    def corners(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the box round it."""
        if self.size:
            from pycocotools.mask import toBbox

            x, y, width, height = toBbox(self.segmentation).tolist()
            return x, y, x + width, y + height
        xs, ys = ([value for polygon in self.polygons for value in polygon[axis::2]] for axis in (0, 1))
        return min(xs), min(ys), max(xs), max(ys)

    def outlines(self) -> list[list[tuple[float, float]]]:
        """The (x, y) round each part. Run lengths are traced along the edges of their pixels, and lose their holes."""
        if self.size is None:
            return [list(zip(polygon[0::2], polygon[1::2], strict=True)) for polygon in self.polygons]
        import cv2
        import numpy as np

        left, top, right, bottom = map(int, self.corners)
        if right == left:
            return []
        # OpenCV traces the centres of pixels. At twice the size, each of those lies next to one pixel's corner.
        doubled = self.pixels(self.size)[top:bottom, left:right].repeat(2, 0).repeat(2, 1).astype(np.uint8, order="C")
        contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        traced = (((np.reshape(contour, (-1, 2)) + 1) // 2 + (left, top)).tolist() for contour in contours)
        return [[(x, y) for at, (x, y) in enumerate(each) if [x, y] != each[at - 1]] for each in traced]

    def joined(self, other: Mask) -> Mask:
        size = self.size or other.size
        if size is None:
            return Mask(self.polygons + other.polygons)
        return self.of_pixels(self.pixels(size) | other.pixels(size))

    def scaled(self, across: float, down: float) -> Mask:
        """For polygons. Run lengths are in pixels of their image, and stay as they are."""
        parts = (tuple(v * (down if at % 2 else across) for at, v in enumerate(part)) for part in self.polygons)
        return replace(self, polygons=tuple(parts))


def _unpacked(counts: str) -> list[int]:
    """pycocotools has no call for this, and trusts the runs that it decodes to fit their image.

    A run is a signed number in groups of five bits. From the fourth on, it is the difference to the last but one.
    """
    runs: list[int] = []
    value = shift = 0
    for code in counts.encode():
        if not 48 <= code < 112 or shift > 30:
            raise ValueError("these are not COCO's run lengths")
        bits = code - 48
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32:
            runs.append(value - ((bits & 16 and 1) << shift) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    if shift:
        raise ValueError("the run lengths are cut short")
    return runs
