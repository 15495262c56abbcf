"""Finds and inspects image files."""

import hashlib
import io
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from mmikl.annotations.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from mmikl.annotations.records import ImageRecord, Labels, Look
from mmikl.annotations.values import MOST_PIXELS, positive
from mmikl.core import dicom
from mmikl.core.console import note, track
from mmikl.core.pixels import read_image, stretched
from mmikl.errors import InputError, counted, first_line, listing

_FORMATS = ("BMP", "JPEG", "JPEG2000", "MPO", "PNG", "PPM", "TIFF", "WEBP")
_QUARTER_TURNS = (5, 6, 7, 8)
_THUMBNAIL = (12, 12)
# Pictures and films that Pillow does not know by their suffix.
_OTHER_PICTURES = (".arw", ".avif", ".cr2", ".cr3", ".dng", ".exr", ".heic", ".heif", ".jxl", ".mha", ".nef", ".nii")


class ImageFacts(NamedTuple):
    """The fields of an :class:`ImageRecord` that the file itself gives."""

    size: tuple[int, int]
    conversion: str | None = None
    spacing: float | None = None
    look: Look | None = None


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


def _look(image: Image.Image) -> Look:
    """The same for equal pixels in any format."""
    if image.mode.startswith(("I", "F")):
        values, grey = np.asarray(image).astype(np.float32).tobytes(), Image.fromarray(stretched(np.asarray(image)))
    else:
        grey = image if image.mode == "RGB" else image.convert("RGB")
        values = grey.tobytes()
    digest = hashlib.sha1(values, usedforsecurity=False)
    digest.update(repr(image.size).encode())
    return Look(digest.digest(), grey.resize(_THUMBNAIL, Image.Resampling.BOX).convert("L").tobytes())


def inspect_image(path: Path, looking: bool = False) -> ImageFacts:
    """The size is that after EXIF rotation. The whole file is decoded, as OpenCV fills in a truncated JPEG silently."""
    try:
        if dicom.is_dicom(path):
            size, spacing = dicom.read_header(path)
            if math.prod(size) > MOST_PIXELS:
                raise _too_large(path)
            pixels = read_image(path)
            return ImageFacts(size, "dicom", spacing, _look(Image.fromarray(pixels[..., ::-1])) if looking else None)
        with Image.open(path) as image:
            width, height = image.size
            if width * height > MOST_PIXELS:
                raise _too_large(path)
            if image.format not in _FORMATS:
                raise InputError(f"{path} is a {image.format} file, which the hosts cannot read. Save it as PNG.")
            deep = _is_deep(image)
            if not looking:
                image.draft(None, (1, 1))  # a JPEG is then decoded at an eighth of its size
            image.load()
            turned, look = _is_turned(image, path), _look(image) if looking else None
            if _is_stack(image):
                raise InputError(f"{path} holds several pages of one size. Save the ones to use as single images.")
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except (InputError, ImportError):
        raise
    except Exception as error:  # Pillow's plug-ins raise whatever a damaged header leads to
        raise InputError(f"{path} is truncated or is not an image ({first_line(error)}). Replace it.") from error
    return ImageFacts((height, width) if turned else (width, height), "deep" if deep else None, look=look)


def may_differ_in_size(image: ImageRecord) -> bool:
    """Whether it has no stated size, or another than its file's header. A header that cannot be read says nothing."""
    with suppress(Exception):  # as in inspect_image
        if dicom.is_dicom(image.path):
            return dicom.read_header(image.path)[0] != image.size
        with Image.open(image.path) as opened:
            return (opened.size[::-1] if _is_turned(opened, image.path) else opened.size) != image.size
    return image.size is None


def with_checked_images(labels: Labels, looking: bool = False, skipping: bool = False) -> Labels:
    """The same labels, once every image has proved readable and of the size that they state.

    Args:
        looking: Record what each shows, so that copies can be known.
        skipping: Leave out, with a note, those that have not, as long as one has.
    """

    def check(image: ImageRecord) -> ImageRecord | InputError:
        try:
            size, conversion, spacing, look = inspect_image(image.path, looking)
        except InputError as error:
            return error
        if image.size not in (None, size):
            assert image.size is not None
            return InputError(
                f"{labels.source}: {image.name} was labelled at {image.size[0]}x{image.size[1]}, but {image.path} is "
                f"{size[0]}x{size[1]}. Use the images that were labelled, not resized or rotated copies."
            )
        return replace(image, size=size, conversion=conversion, spacing=image.spacing or spacing, look=look)

    pool = ThreadPoolExecutor()
    try:
        results = list(track(pool.map(check, labels.images), "Checking images", len(labels.images)))
    finally:
        pool.shutdown(cancel_futures=True)
    sound = tuple(result for result in results if isinstance(result, ImageRecord))
    if faults := [(i.name, r) for i, r in zip(labels.images, results, strict=True) if isinstance(r, InputError)]:
        names, first = [name for name, _ in faults], faults[0][1]
        if not (skipping and sound):
            more = (
                f" {counted(len(names) - 1, 'more image[|s]')} cannot be used: {listing(names[1:], 10)}."
                if names[1:]
                else ""
            )
            raise InputError(f"{first}{more}") from first
        note(
            f"{labels.source}: leaving out {counted(names, 'image[|s]')} that cannot be read: {listing(names, 10)}. "
            f"{first}"
        )
    return replace(labels, images=sound)


def _is_image(path: Path) -> bool:
    # A scanner names its files with no suffix, or with dotted numbers.
    suffix = path.suffix.lower()
    unnamed = (not suffix[1:].isalpha() or suffix == ".ima") and path.name != "DICOMDIR"
    return suffix in IMAGE_SUFFIXES or (unnamed and dicom.is_dicom(path))


def pictures_below(folder: Path, videos: bool = False) -> list[Path]:
    """The image files, and perhaps the videos, without what is hidden. Pictures in other formats are counted."""
    shown = (path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts))
    kinds = {path: _is_image(path) or (videos and is_video(path)) for path in sorted(shown) if path.is_file()}
    pictures = {*Image.registered_extensions(), *_OTHER_PICTURES, *VIDEO_SUFFIXES} - {".h5", ".pdf"}
    if others := [path.name for path, read in kinds.items() if not read and path.suffix.lower() in pictures]:
        advice = "a video as MP4" if videos else "a video's frames too"
        note(
            f"{folder}: passing over {counted(others, 'file[ in a format that is|s in formats that are]')} not read "
            f"here: {listing(others)}. Save a picture as PNG, and {advice}."
        )
    return [path for path, read in kinds.items() if read]


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def unlabelled_images(folder: Path, spacing: float | None = None) -> Labels:
    """Every image in and below a folder: checked, and with no instances. ``spacing`` replaces their own."""
    if not (files := pictures_below(folder)):
        raise InputError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    records = (ImageRecord(file.relative_to(folder).as_posix(), file.absolute()) for file in files)
    found = with_checked_images(Labels(str(folder), tuple(records)), looking=True)
    if spacing is None:
        return found
    spacing = positive(spacing, "--spacing", str(folder))
    return replace(found, images=tuple(replace(image, spacing=spacing) for image in found.images))
