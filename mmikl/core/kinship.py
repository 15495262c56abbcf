"""Knows which images show the same thing, so that a score on one says nothing once another is trained on."""

import re
from collections.abc import Sequence
from itertools import pairwise

from scipy.cluster.hierarchy import DisjointSet

from mmikl.annotations.locating import UPLOAD_PREFIX
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.console import note
from mmikl.errors import listing

# Roboflow calls each augmented copy of photo.jpg photo_jpg.rf.HASH.jpg.
_ROBOFLOW = re.compile(r"(.+?)\.rf\.\w+\.\w+")
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})(\D*)", re.DOTALL)
_VIDEO_NAME = re.compile(r"frame|clip|video|[_.](mp4|avi|mov|mkv)(?![a-z])", re.IGNORECASE)
_ALIKE_GREY_LEVELS = 3


def copies(images: Sequence[ImageRecord]) -> list[list[int]]:
    """The images' indices by photo. Copies have equal pixels, or Roboflow's names for one original."""
    photos = DisjointSet(range(len(images)))
    first_with: dict[str | bytes, int] = {}
    for index, image in enumerate(images):
        exported = _ROBOFLOW.fullmatch(_folder_and_file(image)[1])
        for mark in filter(None, (exported and exported[1], image.look and image.look.digest)):
            photos.merge(first_with.setdefault(mark, index), index)
    return sorted(map(sorted, photos.subsets()))


def _folder_and_file(image: ImageRecord) -> tuple[str, str]:
    folder, _, file = image.name.replace("\\", "/").rpartition("/")
    return folder, UPLOAD_PREFIX.sub("", file)


def place_in_series(image: ImageRecord, with_folder: bool = True) -> tuple[tuple[str, str], int]:
    """What stands round the last number of its original name, and that number."""
    folder, file = _folder_and_file(image)
    stem = exported[1] if (exported := _ROBOFLOW.fullmatch(file)) else file.rpartition(".")[0] or file
    match = _LAST_NUMBER.fullmatch(f"{folder}/{stem}" if with_folder else stem)
    return ((match[1], match[3]), int(match[2])) if match else ((image.name, "/"), 0)


def _look_alike(one: ImageRecord, other: ImageRecord) -> bool:
    if not (one.look and other.look):
        return False
    gaps = [abs(a - b) for a, b in zip(one.look.thumbnail, other.look.thumbnail, strict=True)]
    return sum(gaps) <= _ALIKE_GREY_LEVELS * len(gaps)


def is_video(series: Sequence[ImageRecord]) -> bool:
    """Whether numbered images of one size say so by their names, or mostly look like the one before."""
    named = _VIDEO_NAME.search(series[0].name)
    return len(series) > 1 and (bool(named) or 2 * sum(_look_alike(*pair) for pair in pairwise(series)) >= len(series))


def report_shared(training: Labels, scored: Labels) -> None:
    """Says so if images to score on are trained on too, or nearly."""
    count, images = len(training.images), (*training.images, *scored.images)
    shared = sorted(index for photo in copies(images) if photo[0] < count for index in photo if index >= count)
    numbered = {place_in_series(image, with_folder=False): image for image in training.images}

    def is_next_frame(image: ImageRecord) -> bool:
        series, number = place_in_series(image, with_folder=False)
        return any(_look_alike(image, numbered[series, n]) for n in (number - 1, number + 1) if (series, n) in numbered)

    if shared:
        names, fault = [images[index].name for index in shared], "are also trained on, themselves or as copies"
    elif 2 * len(names := [image.name for image in scored.images if is_next_frame(image)]) > len(scored.images):
        fault = "look like video frames whose neighbours are trained on"
    else:
        return
    note(
        f"{scored.source}: {len(names)} of the {len(scored.images)} images to score on {fault}, so the scores will be "
        f"too good: {listing(names, 3)}."
    )
