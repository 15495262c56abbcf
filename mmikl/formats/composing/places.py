"""Gives images names under which files can be made: distinct, and inside the output folder whatever they were."""

import re
from collections.abc import Callable
from itertools import chain, count

from mmikl.annotations.files import IMAGE_SUFFIXES, folded
from mmikl.annotations.records import ImageRecord

#: From the folders in an image's name to those that a format wants it in.
Folders = Callable[[list[str], ImageRecord], list[str]]

# What Windows refuses, what is no text, and what would hide a file or be trimmed from its name.
_UNSAFE = re.compile(r'[<>:"|?*\x00-\x1f\x7f-\x9f\ud800-\udfff]|^[.\s]|[.\s]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 240  # bytes, which leaves room for a number and a suffix


def stem(name: str) -> str:
    """Without its suffix, if that is an image's. A scanner's dotted numbers are none."""
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _safe(part: str) -> str:
    part = _UNSAFE.sub("_", part).encode()[:_LONGEST_NAME].decode(errors="ignore") or "_"
    return f"_{part}" if _DEVICE.match(part) else part


class Places:
    """Names also differ without their suffix and in any letter case, as a label file for each image needs."""

    def __init__(self, folders: Folders) -> None:
        self._arranged = folders
        self._folders: dict[tuple[str, ...], str] = {}
        self._files: dict[int, str] = {}
        self._taken: set[str] = set()

    def name(self, position: int, image: ImageRecord) -> str:
        """The same each time that it is asked for the image at that ``position``."""
        *folders, file = [part for part in re.split(r"[/\\]", image.name) if part not in ("", ".", "..")] or ["_"]
        source = (image.name[: -len(file)], "" if image.video_frame is None else str(image.path))
        if source not in self._folders:
            wanted = "/".join(map(_safe, self._arranged(folders, image)))
            self._folders[source] = self._free(wanted, "/").lstrip("/")
        path, suffix = self._folders[source] + _safe(stem(file)), file[len(stem(file)) :]
        if image.video_frame is not None:  # frames differ by their numbers, and are too many to remember
            return path + suffix
        if position not in self._files:
            self._files[position] = self._free(path, "") + suffix
        return self._files[position]

    def _free(self, wanted: str, end: str) -> str:
        names = chain([wanted + end], (f"{wanted}_{number}{end}" for number in count(2)))
        name = next(name for name in names if folded(name) not in self._taken)
        self._taken.add(folded(name))
        return name
