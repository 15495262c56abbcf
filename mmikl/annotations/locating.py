"""Finds the image files that a label file names."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from mmikl.annotations.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, folded
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.errors import InputError, counted, listing

#: Label Studio puts one before a file's name.
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_VIDEO_FRAME = re.compile(r"frame_\d{6}")
_ELSEWHERE = re.compile(r"/|\.\./|\w+:/")
_MOST_FOLDERS = 5


class Placement(NamedTuple):
    """Every image with its absolute path below ``root``, and whether each is there."""

    labels: Labels
    root: Path
    found: list[bool]
    #: The folders that were tried, and the option that named the first of them, if one did.
    searched: tuple[Path, ...] = ()
    named_by: str | None = None

    def advice(self, option: str = "--images") -> str:
        """Where the missing images were sought, and what the user has not tried yet."""
        absent = [image.name for image, there in zip(self.labels.images, self.found, strict=True) if not there]
        if self.named_by:
            cure = f"Check that {self.named_by} is their folder, and that they have these names."
        else:
            cure = f"Name their folder with {option}."
        if absent and _VIDEO_FRAME.fullmatch(absent[0].rpartition("/")[2]):
            cure += f" They are a video's frames. {_how_to_get_frames('VIDEO')}"
        elif absent and absent[0].lower().endswith(VIDEO_SUFFIXES):
            cure = "They are videos, and each label must name an image. Save the frames as images."
        return f"They were sought in {listing([self.root] if any(self.found) else self.searched, 4)}. {cure}"

    @property
    def missing(self) -> list[Path]:
        return [image.path for image, there in zip(self.labels.images, self.found, strict=True) if not there]

    @property
    def present(self) -> Labels:
        pairs = zip(self.labels.images, self.found, strict=True)
        return replace(self.labels, images=tuple(image for image, there in pairs if there))


def _how_to_get_frames(video: object) -> str:
    command = f"ffmpeg -i {shlex.quote(str(video))} -fps_mode passthrough -start_number 0 DIR/frame_%06d.png"
    return f"Export the labels with their images, or extract the frames into a folder: {command}"


def place_images(labels: Labels, folder: Path | None, option: str = "--images") -> Placement:
    """Names are looked up in ``folder``, or else near the label file. One with no suffix gains that of its image.

    One rule serves the whole file, the one that finds most, so that a missing image is never replaced by a namesake
    from another folder.
    """
    if folder is not None and folder.suffix.lower() in VIDEO_SUFFIXES and folder.is_file():
        raise InputError(f"{folder} is a video, and {option} takes a folder. {_how_to_get_frames(folder)}")
    if folder is not None and not folder.is_dir():
        raise InputError(f"{folder}: no such folder of images.")
    disk = _Disk()
    roots = _roots(labels, folder, disk)
    given = [image.name.replace("\\", "/") for image in labels.images]
    spellings = [given, *_shortened(given)]
    if folder and any(map(_ELSEWHERE.match, given)):  # the folder that the user names outranks a path out of it
        spellings = [*spellings[1:], given]

    if (unquoted := [unquote(name) for name in given]) != given:
        spellings += [unquoted, *_shortened(unquoted)]
    uploaded = any(UPLOAD_PREFIX.match(name.rpartition("/")[2]) for name in given)

    root, names, most = roots[0], given, 0
    matches: list[list[str]] = [[] for _ in given]
    for place, spelling in ((place, spelling) for spelling in spellings for place in roots):
        tried = disk.find(place, spelling, uploaded)
        if (count := sum(map(bool, tried))) > most:
            root, names, matches, most = place, spelling, tried, count
        if most == len(given):
            break

    images = []
    for image, name, found in zip(labels.images, names, matches, strict=True):
        if len(found) > 1:
            raise InputError(f"{labels.source}: {image.name} could be {listing(found)} in {root}. Keep only one there.")
        path = root / (found[0] if found else name)
        gained = path.suffix if found and folded(path.stem) == folded(name.rpartition("/")[2]) else ""
        images.append(replace(image, name=image.name + gained, path=path))
    labels, there = _each_file_once(replace(labels, images=tuple(images)), list(map(bool, matches)))
    return Placement(labels, root, there, tuple(roots), option if folder else None)


def _each_file_once(labels: Labels, found: list[bool]) -> tuple[Labels, list[bool]]:
    """Entries that name one file are one image, and empty frames that were not exported are none."""
    images: dict[Path, ImageRecord] = {}
    there, repeated, unsaved, some = [], [], [], any(found)
    for image, is_there in zip(labels.images, found, strict=True):
        if image.implied and some and not is_there:
            unsaved.append(image.name)
        elif (first := images.setdefault(image.path, image)) is image:
            there.append(is_there)
        elif (first.size, first.units) != (image.size, image.units):
            raise InputError(f"{labels.source} lists the file {image.name} more than once, at two sizes. Correct it.")
        else:
            repeated.append(image.name)
            more = (each for each in image.instances if each not in first.instances)
            images[image.path] = replace(first, instances=(*first.instances, *more))
    labels = replace(labels, images=tuple(images.values()))
    if repeated:
        labels = labels.noting(
            f"{counted(repeated, 'entr[y names|ies name]')} the same file as another: "
            f"{listing(dict.fromkeys(repeated), 3)}. Each file is one image with all their labels. If they are "
            "different images, correct their names."
        )
    labels = labels.noting_each(unsaved, "leaving out {} frame[|s] with no shape and no image")
    return labels, there


def _roots(labels: Labels, folder: Path | None, disk: "_Disk") -> list[Path]:
    """The places where labelling tools put images, in the named folder or else round the labels."""
    source = Path(labels.source).absolute()
    beside = folder.absolute() if folder else labels.near or source.parent
    places = [beside] if folder else [beside, beside.parent]

    def inside(place: Path, *patterns: str) -> list[Path]:
        names = sorted(disk.listed(str(place)).folders)
        return [place / name for each in patterns for name in names if re.fullmatch(each, name, re.IGNORECASE)]

    roots = [beside, *(root for place in places for root in inside(place, "images", "JPEGImages")), *places[1:]]
    for place in places:
        likely = inside(place, "(ima?g|frames).*")
        roots += (likely if len(likely) == 1 else []) + inside(place, "data")
    # COCO and CVAT name a folder for each split, as in instances_val2017.json, and CVAT's usual one is 'default'.
    words = re.split(r"(?<=[_.-])", source.stem)
    splits = [*("".join(words[start:]) for start in range(len(words))), source.parent.name, source.name, "default"]
    roots += [split for root in roots for split in inside(root, *map(re.escape, splits))]
    return list(dict.fromkeys(roots))


def _shortened(names: list[str]) -> Iterator[list[str]]:
    """The names with fewer and fewer of their folders, for as long as that keeps them apart."""
    parts = [[part for part in name.split("/") if part not in ("", "..")] for name in names]
    shorter = [["/".join(each[-count:]) for each in parts] for count in range(_MOST_FOLDERS, 0, -1)]
    last, different = names, len(set(names))
    for spelling in (*shorter, [UPLOAD_PREFIX.sub("", name) for name in shorter[-1]]):
        if spelling != last and len(set(spelling)) == different:
            yield (last := spelling)


class _Listing(NamedTuple):
    files: set[str]
    folders: list[str]
    #: The files by their names in any letter case, and the images also by their stems.
    loosely: dict[str, list[str]]
    #: The files by the names that Label Studio gives them, which have no spaces or brackets.
    as_uploaded: dict[str, list[str]]


class _Disk:
    """Lists each folder once, however many names are tried in it."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}

    def listed(self, folder: str) -> _Listing:
        if folder not in self._listings:
            self._listings[folder] = found = _Listing(set(), [], defaultdict(list), defaultdict(list))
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
                found.loosely[folded(name)].append(name)
                found.as_uploaded[re.sub(r"[^-\w.]", "", folded(name).strip().replace(" ", "_"))].append(name)
                if name.lower().endswith(IMAGE_SUFFIXES):
                    found.loosely[folded(name.rpartition(".")[0])].append(name)
        return self._listings[folder]

    def find(self, root: Path, names: list[str], uploaded: bool) -> list[list[str]]:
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
            files = [file] if file in there.files else there.loosely.get(folded(file), ()) if there.files else ()
            if uploaded and not files:
                files = there.as_uploaded.get(folded(file), ())
            matches.append([spelt + file for file in files])
        return matches

    def _spelt(self, root: Path, folder: str) -> str:
        """A path of folders in the letter case that they have on this disk."""
        if os.path.isdir(root / folder):  # noqa: PTH112 - Path.is_dir raises on too long a name
            return folder
        spelt = ""
        for part in folder.split("/")[:-1]:
            alike = [name for name in self.listed(str(root / spelt)).folders if folded(name) == folded(part)]
            if len(alike) != 1:
                return folder
            spelt += f"{alike[0]}/"
        return spelt
