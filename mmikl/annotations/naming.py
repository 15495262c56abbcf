"""Applies ``--names``, ``--ignore`` and ``--rename``."""

import os
import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mmikl.annotations.files import read_lines
from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.annotations.skeletons import are_numbers, distinct
from mmikl.errors import InputError, counted, listing

_INVISIBLE = re.compile(r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_SPACES = re.compile(r"[ \xa0\u2000-\u200a\u202f\u205f\u3000]+")
_NO_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def given_names(names: Sequence[str] | AnyPath | None) -> tuple[str, ...]:
    """From a list, a text with commas, or a ``.txt`` or ``.names`` file with a name on each line."""
    words = [os.fspath(names)] if isinstance(names, str | os.PathLike) else [str(name) for name in names or ()]
    if len(words) == 1 and (isinstance(names, os.PathLike) or words[0].lower().endswith((".txt", ".names"))):
        if not Path(words[0]).is_file():
            raise InputError(f"--names {words[0]}: no such file.")
        words = [line for _, line in read_lines(Path(words[0]))]
    return distinct((name.strip() for word in words for name in word.split(",") if name.strip()), "--names")


def named(labels: Labels, names: Sequence[str]) -> Labels:
    """The labels with ``names`` in place of the numbers that their points, or else their classes, go by."""
    what = "points" if labels.keypoints else "classes"
    if not are_numbers(labels.names):
        if names and not set(names) >= set(labels.names):
            raise InputError(
                f"{labels.source} already names its {what} {listing(labels.names)}, so --names does not apply. "
                "Change a name with --rename OLD=NEW"
                + (", or keep one skeleton with --ignore CATEGORY." if labels.own_keypoints else ".")
            )
        return labels
    if not names:
        return labels.noting(f"the {what} have no names, and are called {listing(labels.names, 3)}. See --names.")
    if len(names) != len(labels.names):
        raise InputError(
            f"--names has {counted(names, 'name[|s]')}, but {labels.source} has {len(labels.names)} {what}."
        )
    new = dict(zip(sorted(labels.names, key=int), names, strict=True))
    return _mapped(labels, new, {}) if labels.keypoints else _mapped(labels, {}, new)


def without(labels: Labels, ignore: Collection[str]) -> Labels:
    """The labels less some keypoints and categories. A name that is both means the keypoint."""
    kept = [name for name in labels.keypoints if name not in ignore]
    if labels.keypoints and not kept:
        raise InputError(f"{labels.source}: --ignore leaves no keypoint.")
    labels = labels.in_categories(
        [name for name in labels.categories if name not in ignore or name in labels.keypoints]
    )
    return labels.only(kept) if kept else labels


def renamed(labels: Labels, renames: Mapping[str, str]) -> Labels:
    """The labels under other names. Classes may be merged in this way, and keypoints that no instance has together."""
    for name, merged in _by_key(labels.keypoints, lambda name: renames.get(name, name)).items():
        if _marked_together(labels, merged):
            raise InputError(f"{labels.source}: --rename gives two keypoints the name {name!r}.")
    return _mapped(labels, renames, {old: new for old, new in renames.items() if old not in labels.keypoints})


def with_one_spelling(labels: Labels) -> Labels:
    """For names that people type. Those that differ only in case or spaces are one, unless some instance has both."""
    new: dict[str, str] = {}
    for names in _by_key(labels.names, lambda name: _plain(name).casefold()).values():
        if not _marked_together(labels, names):
            new |= dict.fromkeys(names[1:], names[0])
    if not new:
        return labels
    labels = _mapped(labels, new, {}) if labels.keypoints else _mapped(labels, {}, new)
    return labels.noting(f"reading {listing(new)} as {listing(new.values())}.")


def tidy(name: str) -> str:
    """As it would be typed: with composed accents and single spaces, and without what cannot be seen."""
    return _SPACES.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFC", name))).strip(" ")


def with_tidy_names(labels: Labels) -> Labels:
    """Two keypoints that this would make one keep their names, if some instance has both."""
    clashes = (same for same in _by_key(labels.keypoints, tidy).values() if _marked_together(labels, same))
    apart = {name for same in clashes for name in same}
    new = {name: tidy(name) for name in labels.keypoints + labels.categories if name not in apart}
    new = {name: tidied for name, tidied in new.items() if tidied != name}
    if not new:
        return labels
    return _mapped(labels, new, new).noting(f"reading {listing(new)} as {listing(new.values())}.")


def with_checked_names(labels: Labels) -> Labels:
    """Refuses a name that cannot be typed, and points out those that look alike."""
    if broken := [name for name in labels.keypoints + labels.categories if _NO_TEXT.search(name)]:
        raise InputError(
            f"{labels.source}: the name {listing(broken)} holds a control code or half a character. Rename it."
        )
    if empty := [number for number, name in enumerate(labels.keypoints, 1) if not _plain(name)]:
        raise InputError(f"{labels.source}: keypoint {empty[0]} has an empty name. Give it one.")
    blank = {name for name in labels.categories if not _plain(name)}
    if blank and (origins := [each.origin for _, each in labels.instances() if each.category in blank]):
        raise InputError(f"{labels.source}: the class of {listing(origins, 3)} has an empty name. Give it one.")
    for names in (labels.keypoints, labels.categories):
        for alike in _by_key(names, lambda name: re.sub(r"[\s_]|(?<!\d)-", "", _plain(name).casefold())).values():
            cure = shlex.quote(f"{alike[1]}={alike[0]}")
            labels = labels.noting(
                f"{listing(alike)} look alike, and are read as different labels. If they are one, pass --rename {cure}."
            )
    return labels


def _plain(name: str) -> str:
    """Also without the differences that line breaks, ligatures and wide letters make."""
    return " ".join(tidy(unicodedata.normalize("NFKC", name)).split())


def _by_key(names: Sequence[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    """The groups of two or more names that have one key."""
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return {shared: group for shared, group in groups.items() if len(group) > 1}


def _marked_together(labels: Labels, names: Sequence[str]) -> bool:
    return any(len(instance.points.keys() & names) > 1 for _, instance in labels.instances())


def _mapped(labels: Labels, keypoints: Mapping[str, str], categories: Mapping[str, str]) -> Labels:
    def new(name: str) -> str:
        return keypoints.get(name, name)

    def rename(instance: Instance) -> Instance:
        points = {new(name): point for name, point in instance.points.items()}
        return replace(instance, category=categories.get(instance.category, instance.category), points=points)

    def renamed_in(image: ImageRecord) -> ImageRecord:
        names = keypoints if labels.keypoints else categories
        searched = image.searched and frozenset(names.get(name, name) for name in image.searched)
        return replace(image, instances=tuple(map(rename, image.instances)), searched=searched)

    own: dict[str, tuple[str, ...]] = {}
    for category, names in labels.own_keypoints.items():
        merged = categories.get(category, category)
        own[merged] = tuple(dict.fromkeys([*own.get(merged, ()), *map(new, names)]))
    return replace(
        labels,
        images=tuple(map(renamed_in, labels.images)),
        categories=tuple(dict.fromkeys(categories.get(name, name) for name in labels.categories)),
        keypoints=tuple(dict.fromkeys(map(new, labels.keypoints))),
        skeleton=tuple((new(a), new(b)) for a, b in labels.skeleton if new(a) != new(b)),
        flip_pairs=tuple((new(a), new(b)) for a, b in labels.flip_pairs if new(a) != new(b)),
        own_keypoints=own,
        coco_ids={categories.get(name, name): number for name, number in reversed(list(labels.coco_ids.items()))},
    )
