"""Finds the image files that a label file names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmikl.annotations.files import IMAGE_SUFFIXES
from mmikl.annotations.records import Labels
from mmikl.errors import InputError, listing

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts one before a file's name
_ELSEWHERE = re.compile(r"/|\.\./|\w+:/")
_MOST_FOLDERS = 5


class Placement(NamedTuple):
    """Every image with its absolute path below ``root``, and whether each is there."""

    labels: Labels
    root: Path
    found: list[bool]

    @property
    def missing(self) -> list[Path]:
        return [image.path for image, there in zip(self.labels.images, self.found, strict=True) if not there]

    @property
    def present(self) -> Labels:
        pairs = zip(self.labels.images, self.found, strict=True)
        return replace(self.labels, images=tuple(image for image, there in pairs if there))


def place_images(labels: Labels, folder: Path | None) -> Placement:
    """Names are looked up in ``folder``, or else near the label file. One with no suffix gains that of its image.

    One rule serves the whole file, the one that finds most, so that a missing image is never replaced by a namesake
    from another folder.
    """
    if folder is not None and not folder.is_dir():
        raise InputError(f"{folder}: no such folder of images.")
    disk = _Disk()
    roots = [folder.absolute()] if folder else _roots(labels.near or Path(labels.source).absolute().parent, disk)
    given = [image.name.replace("\\", "/") for image in labels.images]
    spellings = [given, *_shortened(given)]
    if folder and any(map(_ELSEWHERE.match, given)):  # the folder that the user names outranks a path out of it
        spellings = [*spellings[1:], given]

    root, names, most = roots[0], given, 0
    matches: list[list[str]] = [[] for _ in given]
    for place, spelling in ((place, spelling) for spelling in spellings for place in roots):
        tried = disk.find(place, spelling)
        if (count := sum(map(bool, tried))) > most:
            root, names, matches, most = place, spelling, tried, count
        if most == len(given):
            break

    images = []
    for image, name, found in zip(labels.images, names, matches, strict=True):
        if len(found) > 1:
            raise InputError(f"{labels.source}: {image.name} could be {listing(found)} in {root}. Keep only one there.")
        path = root / (found[0] if found else name)
        gained = path.suffix if found and _folded(path.stem) == _folded(name.rpartition("/")[2]) else ""
        images.append(replace(image, name=image.name + gained, path=path))
    return Placement(replace(labels, images=tuple(images)), root, list(map(bool, matches)))


def _roots(beside: Path, disk: "_Disk") -> list[Path]:
    above = beside.parent
    roots = [beside, beside / "images", above / "images", above / "JPEGImages", above]
    for place in (beside, above):
        likely = [name for name in disk.listed(str(place)).folders if re.match("ima?g|frames", name, re.IGNORECASE)]
        if len(likely) == 1:
            roots.append(place / likely[0])
    return list(dict.fromkeys(roots))


def _shortened(names: list[str]) -> Iterator[list[str]]:
    """The names with fewer and fewer of their folders, for as long as that keeps them apart."""
    parts = [[part for part in name.split("/") if part not in ("", "..")] for name in names]
    shorter = [["/".join(each[-count:]) for each in parts] for count in range(_MOST_FOLDERS, 0, -1)]
    last, different = names, len(set(names))
    for spelling in (*shorter, [_UPLOAD_PREFIX.sub("", name) for name in shorter[-1]]):
        if spelling != last and len(set(spelling)) == different:
            yield (last := spelling)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class _Listing(NamedTuple):
    files: set[str]
    folders: list[str]
    #: The files by their names in any letter case, and the images also by their stems.
    loosely: dict[str, list[str]]


class _Disk:
    """Lists each folder once, however many names are tried in it."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}

    def listed(self, folder: str) -> _Listing:
        if folder not in self._listings:
            self._listings[folder] = found = _Listing(set(), [], defaultdict(list))
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.is_dir():
                            found.folders.append(entry.name)
                        elif entry.is_file():
                            found.files.add(entry.name)
            except (OSError, ValueError):
                pass  # what cannot be listed holds no images
            for name in sorted(found.files):
                found.loosely[_folded(name)].append(name)
                if name.lower().endswith(IMAGE_SUFFIXES):
                    found.loosely[_folded(name.rpartition(".")[0])].append(name)
        return self._listings[folder]

    def find(self, root: Path, names: list[str]) -> list[list[str]]:
        """For each name, the files that it can mean, as paths from ``root``."""
        places: dict[str, tuple[str, _Listing]] = {}
        matches = []
        for name in names:
            cut = name.rfind("/") + 1
            folder, file = name[:cut], name[cut:]
            if folder not in places:
                spelt = self._spelt(root, folder)
                places[folder] = spelt, self.listed(str(root / spelt))
            spelt, there = places[folder]
            files = [file] if file in there.files else there.loosely.get(_folded(file), ()) if there.files else ()
            matches.append([spelt + file for file in files])
        return matches

    def _spelt(self, root: Path, folder: str) -> str:
        """A path of folders in the letter case that they have on this disk."""
        if os.path.isdir(root / folder):  # noqa: PTH112 - Path.is_dir raises on too long a name
            return folder
        spelt = ""
        for part in folder.split("/")[:-1]:
            alike = [name for name in self.listed(str(root / spelt)).folders if _folded(name) == _folded(part)]
            if len(alike) != 1:
                return folder
            spelt += f"{alike[0]}/"
        return spelt
