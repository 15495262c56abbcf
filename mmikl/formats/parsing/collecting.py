"""Gathers what a reader finds into :class:`~mmikl.annotations.records.Labels`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmikl.annotations.records import ImageRecord, Instance, Labels, Point, Units
from mmikl.annotations.skeletons import Skeleton, are_numbers, with_skeletons
from mmikl.errors import InputError, counted, listing

#: The category of an instance whose file gives it none.
OBJECT = "object"


@dataclass(frozen=True)
class Hints:
    """The options that bear on how a file is understood."""

    ignore: Collection[str] = ()
    names: Sequence[str] = ()
    number_repeats: bool = False
    boxes_only: bool = False
    head_boxes: Path | None = None


class Collector:
    """Takes images with their instances, and counts whatever the user should hear about."""

    def __init__(self, source: Path, hints: Hints) -> None:
        self.source, self.hints = str(source), hints
        #: The skeletons that the file declares, by category. All other categories share one.
        self.skeletons: dict[str, Skeleton] = {}
        self._images: dict[str, ImageRecord] = {}
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self._repeats: dict[str, str] = {}
        self._in_groups: Counter[str] = Counter()
        self._repeated_in_groups: Counter[str] = Counter()
        self._numbered_repeats: set[str] = set()
        self._plain_names: set[str] = set()

    def add(
        self,
        name: str,
        instances: Iterable[Instance],
        size: tuple[int, int] | None = None,
        units: Units = "pixels",
        spacing: float | None = None,
        implied: bool = False,
    ) -> None:
        name = name.replace("\\", "/")
        if name in self._images:
            raise InputError(f"{self.source} labels the image {name!r} twice. Remove or rename one of the two.")
        self._images[name] = ImageRecord(
            name, Path(name), size, spacing, tuple(instances), units=units, implied=implied
        )

    def remark(self, what: str, origin: str, once: bool = False) -> None:
        """``what`` is for :func:`~mmikl.errors.counted`: ``"leaving out {} mask[|s]"``."""
        if not once or origin not in self._remarks[what]:
            self._remarks[what].append(origin)

    def points(self, marks: Sequence[tuple[str, Point]], origin: str, grouped: bool = False) -> dict[str, Point]:
        """An instance's points by name. Those with one name are numbered from left to right.

        That is right only for two of a kind, and not for two instances or a slip, so it has to be asked for, or be
        the rule among the instances whose points the file has ``grouped``.
        """
        points = dict(marks)
        self._plain_names.update(points)
        if grouped:
            self._in_groups.update(points.keys())
        if len(points) == len(marks):
            return points
        namesakes = defaultdict(list)
        for name, point in marks:
            namesakes[name].append(point)
        for name, found in namesakes.items():
            points[name], *others = sorted(found)
            more = {f"{name}_{count}": point for count, point in enumerate(others, 2)}
            if more:
                points |= more
                self._numbered_repeats.update(more)
                self._repeats.setdefault(name, origin)
                self._repeated_in_groups[name] += grouped
        return points

    def _check_repeats(self) -> list[str]:
        repeats = [name for name in self._repeats if name not in self.hints.ignore and not self.hints.boxes_only]
        if repeats and (taken := self._numbered_repeats & self._plain_names):
            raise InputError(f"{self.source} repeats {listing(repeats)}, and has {listing(taken)} too. Rename them.")
        for name in repeats:
            usual = self._repeated_in_groups[name] > max(1, self._in_groups[name] / 2)
            if not usual and not self.hints.number_repeats:
                raise InputError(
                    f"{self.source}, {self._repeats[name]} has {name!r} more than once. If these are different "
                    "instances, group each one's points (in a table, add an 'instance' column). If one instance has "
                    "several such points, pass --number-repeats to number them from left to right."
                )
        return repeats

    def labels(self, categories: Iterable[str] = (), keypoints: Iterable[str] = (), near: Path | None = None) -> Labels:
        """``categories`` and ``keypoints`` are those that the file declares. Others follow as they appear."""
        repeats = self._check_repeats()
        marked: dict[str, dict[str, Point]] = defaultdict(dict)
        for image in self._images.values():
            for instance in image.instances:
                marked[instance.category].update(instance.points)
        labels = Labels(self.source, tuple(self._images.values()), tuple(dict.fromkeys([*categories, *marked])))
        for what, origins in self._remarks.items():
            labels = labels.noting_each(origins, what)
        if repeats:
            labels = labels.noting(
                f"instances have {listing(repeats)} more than once. From left to right in the image, they are called "
                f"{repeats[0]!r}, '{repeats[0]}_2' and so on."
            )
        keypoints = tuple(keypoints)
        declared = (skeleton.names for skeleton in self.skeletons.values())
        ignored = set(self.hints.ignore).difference(keypoints, *marked.values(), *declared)  # keypoints go first
        used = [category for category in labels.categories if marked[category] and category not in ignored]
        found = (name for category in used if category not in self.skeletons for name in marked[category])
        names = tuple(dict.fromkeys([*keypoints, *found]))
        shared = Skeleton(tuple(sorted(names, key=int)) if are_numbers(names) else names)
        skeletons = {category: self._skeleton(category, marked[category], shared) for category in used}
        unrelated = sum(category in self.skeletons and are_numbers(skeletons[category].names) for category in used) > 1
        labels = with_skeletons(replace(labels, near=near), skeletons, unrelated)
        unwanted = {name for name in self._numbered_repeats if name.rpartition("_")[0] in self.hints.ignore}
        kept = [name for name in labels.keypoints if name not in unwanted]
        return labels.only(kept) if len(kept) < len(labels.keypoints) else labels

    def _skeleton(self, category: str, marked: Iterable[str], shared: Skeleton) -> Skeleton:
        if category not in self.skeletons:
            return shared
        declared = self.skeletons[category]
        return declared._replace(names=tuple(dict.fromkeys([*declared.names, *marked])))


def check_equal_counts(first_with: dict[int, str], source: object, cure: str) -> None:
    """Points with no names are known by their order alone, so every instance must have all of them."""
    if len(first_with) > 1:
        (count, origin), (other_count, other) = list(first_with.items())[:2]
        raise InputError(
            f"{source}: {origin} has {counted(count, 'point[|s]')} and {other} has {other_count}. They have no names, "
            f"so it cannot be told which are missing. {cure}"
        )
