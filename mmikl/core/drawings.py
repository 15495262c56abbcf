"""Saves drawn predictions: an image as an image, and a video as a video."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from mmikl.annotations.records import ImageRecord
from mmikl.core.footage import Footage
from mmikl.core.video import Video, writing_video
from mmikl.core.writing import write_whole
from mmikl.errors import InputError


class Drawings:
    """A drawing must never replace an original, nor be taken for one by the next run."""

    def __init__(self, out: Path, footage: Footage) -> None:
        names = {video.path: Path(video.name or video.path.name) for video in footage.videos}
        uses = Counter(name.with_suffix(".mp4") for name in names.values())
        self._files = {image.path: out / _image_name(image) for image in footage.stills} | {
            path: out / (name.with_suffix(".mp4") if uses[name.with_suffix(".mp4")] == 1 else f"{name}.mp4")
            for path, name in names.items()
        }
        originals = {path.resolve() for path in self._files}
        replaces = any(file.resolve() in originals for file in self._files.values())
        if replaces or out.is_file() or out.resolve().is_relative_to(footage.source.resolve()):
            raise InputError(f"--out {out} is a file or lies among the images. Name another folder for the drawings.")

    @contextmanager
    def saving(self, video: Video | None) -> Iterator[Callable[[ImageRecord, np.ndarray], None]]:
        """Yield a function that takes the RGB drawing of each of a video's frames, or of each still image."""
        if video is None:
            yield self._save_image
        else:
            with writing_video(self._place(video.path), video) as add:
                yield lambda image, drawing: add(_with_tracks(image, drawing))

    def _place(self, original: Path) -> Path:
        self._files[original].parent.mkdir(parents=True, exist_ok=True)
        return self._files[original]

    def _save_image(self, image: ImageRecord, drawing: np.ndarray) -> None:
        path, buffer = self._place(image.path), io.BytesIO()
        Image.fromarray(drawing).save(buffer, Image.registered_extensions()[path.suffix.lower()], quality=92)
        write_whole(path, buffer.getvalue())


def _image_name(image: ImageRecord) -> str:
    writable = Path(image.name).suffix.lower() in Image.registered_extensions() and image.conversion != "dicom"
    return image.name if writable else f"{image.name}.png"


def _with_tracks(image: ImageRecord, drawing: np.ndarray) -> np.ndarray:
    """Each subject's number, in the lower left corner of its box."""
    import cv2

    drawing, size = np.array(drawing), max(0.4, max(drawing.shape) / 1500)
    for each in image.instances:
        if each.track and each.box and each.box != image.frame:
            corner = max(round(each.box.x), 0) + 2, min(round(each.box.y + each.box.height), len(drawing)) - 3
            for colour, width in (((0, 0, 0), 5), ((255, 255, 255), 2)):
                style = cv2.FONT_HERSHEY_SIMPLEX, size, colour, max(1, round(width * size)), cv2.LINE_AA
                cv2.putText(drawing, f"#{each.track}", corner, *style)
    return drawing
