"""Finds and inspects image files."""

import io
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from mmikl.annotations.files import IMAGE_SUFFIXES
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.annotations.values import positive
from mmikl.core import dicom, video
from mmikl.core.console import track
from mmikl.errors import InputError, first_line

MOST_PIXELS = 170_000_000
_FORMATS = ("BMP", "JPEG", "JPEG2000", "MPO", "PNG", "PPM", "TIFF", "WEBP")
_QUARTER_TURNS = (5, 6, 7, 8)


class ImageFacts(NamedTuple):
    """The fields of an :class:`ImageRecord` that the file itself gives."""

    size: tuple[int, int]
    conversion: str | None = None
    spacing: float | None = None


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} has more than {MOST_PIXELS:,} pixels, which is mmikl's limit. Cut it or scale it down.")


def _is_deep(image: Any) -> bool:
    """Pillow opens 16-bit colour in an 8-bit mode, and only its decoder's arguments tell."""
    wide = any(";16" in str(tile[3]) or (tile[0].startswith("ppm") and tile[3][-1] > 255) for tile in image.tile)
    return wide or image.mode.startswith(("I", "F"))


def _is_turned(image: Any, path: Path) -> bool:
    """By the EXIF block alone, since OpenCV reads no XMP. Pillow reports a TIFF's size already turned."""
    exif = Image.Exif()
    exif.load(image.info.get("exif", b""))
    orientation = exif.get(ExifTags.Base.Orientation)
    if image.format in ("PNG", "WEBP") and orientation in range(2, 9) and not _opencv_turns(image.format):
        raise InputError(f"{path} is turned by its EXIF mark, which this OpenCV passes over. Save it upright.")
    return image.format != "TIFF" and orientation in _QUARTER_TURNS


@cache
def _opencv_turns(kind: str) -> bool:
    """Whether it applies the EXIF mark in this format, which depends on its release."""
    import cv2
    import numpy as np

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (2, 1)).save(file := io.BytesIO(), kind, exif=exif)
    decoded = cv2.imdecode(np.frombuffer(file.getvalue(), np.uint8), cv2.IMREAD_COLOR)
    return decoded is not None and len(decoded) == 2


def _is_stack(image: Any) -> bool:
    """A TIFF's later pages may also be previews, which are smaller."""
    if image.format != "TIFF" or not image.is_animated:
        return False
    size = image.size
    image.seek(1)
    return image.size == size


def inspect_image(path: Path) -> ImageFacts:
    """The size is that after EXIF rotation. The whole file is decoded, as OpenCV fills in a truncated JPEG silently."""
    try:
        if dicom.is_dicom(path):
            size, spacing = dicom.read_header(path)
            if math.prod(size) > MOST_PIXELS:
                raise _too_large(path)
            dicom.read_values(path)
            return ImageFacts(size, "dicom", spacing)
        with Image.open(path) as image:
            width, height = image.size
            if width * height > MOST_PIXELS:
                raise _too_large(path)
            if image.format not in _FORMATS:
                raise InputError(f"{path} is a {image.format} file, which the hosts cannot read. Save it as PNG.")
            deep = _is_deep(image)
            image.draft(None, (1, 1))  # a JPEG is then decoded at an eighth of its size
            image.load()
            turned = _is_turned(image, path)
            if _is_stack(image):
                raise InputError(f"{path} holds several pages of one size. Save the ones to use as single images.")
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except (InputError, ImportError):
        raise
    except Exception as error:  # Pillow's plug-ins raise whatever a damaged header leads to
        raise InputError(f"{path} is truncated or is not an image ({first_line(error)}). Replace it.") from error
    return ImageFacts((height, width) if turned else (width, height), "deep" if deep else None)


def with_checked_images(labels: Labels) -> Labels:
    """The same labels, once every image has proved readable and of the size that they state."""

    def check(image: ImageRecord) -> ImageRecord:
        size, conversion, spacing = inspect_image(image.path)
        if image.size not in (None, size):
            assert image.size is not None
            raise InputError(
                f"{labels.source}: {image.name} was labelled at {image.size[0]}x{image.size[1]}, but {image.path} is "
                f"{size[0]}x{size[1]}. Use the images that were labelled, not resized or rotated copies."
            )
        return replace(image, size=size, conversion=conversion, spacing=image.spacing or spacing)

    pool = ThreadPoolExecutor()
    try:
        checked = tuple(track(pool.map(check, labels.images), "Checking images", len(labels.images)))
    finally:
        pool.shutdown(cancel_futures=True)
    return replace(labels, images=checked)


def _is_image(path: Path) -> bool:
    if path.name.startswith(".") or not path.is_file():
        return False
    # A scanner names its files with no suffix, or with dotted numbers.
    unnamed = not path.suffix[1:].isalpha() and path.name != "DICOMDIR"
    return path.suffix.lower() in IMAGE_SUFFIXES or (unnamed and dicom.is_dicom(path))


def unlabelled_images(source: Path, spacing: float | None = None) -> Labels:
    """One image, the frames of a video, or every image in and below a folder: checked, and with no instances."""
    if spacing is not None:
        found, spacing = unlabelled_images(source), positive(spacing, "--spacing", str(source))
        return replace(found, images=tuple(replace(image, spacing=spacing) for image in found.images))
    if not source.exists():
        raise InputError(f"{source}: no such image, video or folder.")
    if source.is_file() and source.suffix.lower() in video.SUFFIXES:
        return video.frames(source)
    folder, files = (
        (source.parent, [source]) if source.is_file() else (source, sorted(filter(_is_image, source.rglob("*"))))
    )
    if not files:
        raise InputError(f"{source} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    records = (ImageRecord(file.relative_to(folder).as_posix(), file.absolute()) for file in files)
    return with_checked_images(Labels(str(source), tuple(records)))
