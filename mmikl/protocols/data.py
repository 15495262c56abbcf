"""A protocol's images: what is held out, and what each step gets."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmikl.annotations.options import LabelOptions, listed
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.kinship import copies, report_shared
from mmikl.core.label_files import open_labels
from mmikl.core.splits import cropped, group_names, split_steps
from mmikl.errors import InputError, listing


@dataclass(frozen=True)
class ProtocolData:
    """``parts`` are each step's images and ``everything`` is all of them, both with all their labels."""

    groups: Sequence[Sequence[str]]
    parts: Sequence[Labels]
    everything: Labels
    test: Labels
    val: Labels | None

    def names_until(self, step: int) -> list[str]:
        return [name for group in self.groups[: step + 1] for name in group]


def groups_of(settings: Mapping[str, Any], names: Sequence[str]) -> list[tuple[str, ...]]:
    seed = settings.get("seed", 0) if settings.get("order", "random") == "random" else None
    return group_names(names, settings["steps"], seed)


def open_data(settings: Mapping[str, Any]) -> ProtocolData:
    """From a config's ``protocol``."""
    by_step = not isinstance(settings["train"], Mapping)
    sources = [_open(settings, "train", source) for source in (settings["train"] if by_step else [settings["train"]])]
    everything = _joined(sources)
    pool = random.Random(settings.get("seed", 0)).sample(everything.images, len(everything.images))
    test, val = (_held_out(settings, split, everything, pool) for split in ("test", "val"))
    assert test is not None
    *sources, everything = (_with(labels, pool) for labels in (*sources, everything))
    report_shared(everything, test)
    if shares := settings.get("crop"):
        *sources, everything = (cropped(each, shares, settings.get("seed", 0)) for each in (*sources, everything))

    groups = groups_of(settings, everything.names)
    if not by_step:
        disjoint = settings.get("images", "disjoint") == "disjoint"
        dealt = split_steps(everything, groups, disjoint, settings.get("seed", 0))
        parts = [_with(everything, part.images) for part in dealt]
    elif len(sources) == len(groups):
        marked = ([i for i in s.images if s.marked_in(i) & set(g)] for s, g in zip(sources, groups, strict=True))
        parts = list(map(_with, sources, marked))
    else:
        raise InputError(f"protocol.train lists {len(sources)} label files, and there are {len(groups)} steps.")
    for index, (part, group) in enumerate(zip(parts, groups, strict=True)):
        if unmarked := [name for name in group if name not in part.labelled_names]:
            raise InputError(f"{part.source}: no image of step {index} has {listing(unmarked)} labelled.")
    parts = [replace(part, source=f"{part.source}, step {index}") for index, part in enumerate(parts)]
    return ProtocolData(groups, parts, everything, test, val)


def open_test(settings: Mapping[str, Any]) -> Labels:
    """The test labels alone, which need the training files only if they are drawn from those."""
    return (
        _open(settings, "test", settings["test"]) if isinstance(settings["test"], Mapping) else open_data(settings).test
    )


def _open(settings: Mapping[str, Any], split: str, source: Any) -> Labels:
    if not isinstance(source, Mapping) or "labels" not in source:
        raise InputError(f"protocol.{split} needs dict(labels=FILE).")
    root = Path(settings.get("root", ""))
    options = {**source, **{key: [root / path for path in listed(source.get(key))] for key in ("labels", "images")}}
    if source.get("head_boxes") is not None:
        options["head_boxes"] = root / source["head_boxes"]
    return open_labels(options.pop("labels"), LabelOptions.of(options))


def _joined(sources: Sequence[Labels]) -> Labels:
    """Each image once. Where two files have it, they must agree."""
    images: dict[Path, ImageRecord] = {}
    for labels in sources:
        for image in labels.images:
            if images.setdefault(image.path, image).instances != image.instances:
                raise InputError(
                    f"{labels.source} labels {image.name} a second time. A protocol needs all its labels once."
                )
    keypoints = tuple(dict.fromkeys(name for labels in sources for name in labels.keypoints))
    categories = tuple(dict.fromkeys(name for labels in sources for name in labels.categories))
    return replace(sources[0], images=tuple(images.values()), keypoints=keypoints, categories=categories)


def _with(labels: Labels, images: Iterable[ImageRecord]) -> Labels:
    paths = {image.path for image in images}
    return replace(labels, images=tuple(image for image in labels.images if image.path in paths))


def _held_out(settings: Mapping[str, Any], split: str, everything: Labels, pool: list[ImageRecord]) -> Labels | None:
    """A file of its own, or a number or a share of the training images, which leave ``pool`` with their copies."""
    wanted = settings.get(split)
    if not isinstance(wanted, int | float):
        return None if wanted is None else _open(settings, split, wanted)
    count = round(wanted * len(everything.images) if wanted < 1 else wanted)
    if not 0 < count < len(pool):
        raise InputError(f"protocol.{split} is {wanted}, which is {count} of the {len(pool)} training images left.")
    taken: set[int] = set()
    for photo in sorted(copies(pool), key=max, reverse=True):
        taken.update(photo if len(taken) < count else ())
    if len(taken) == len(pool):
        raise InputError(f"protocol.{split} would take every image of {everything.source}, since they are copies.")
    held = _with(everything, [pool[index] for index in taken])
    pool[:] = [image for index, image in enumerate(pool) if index not in taken]
    return replace(held, source=f"{everything.source}, {split}")
