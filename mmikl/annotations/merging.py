"""Makes one set of several label files, in which each image knows which labels it was searched for."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from mmikl.annotations.matching import alike, joined_instance, partners
from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.errors import InputError, counted, listing

#: One image as each file has it, by the file's position.
_Versions = dict[int, ImageRecord]
#: For an earlier and a later file, the image of each mark on which they differ.
_Conflicts = dict[tuple[int, int], list[str]]


def merged(files: Sequence[Labels]) -> Labels:
    """Each file is complete for the names that it declares. Where two differ about an image, the later one wins."""
    points, boxes = ([file.source for file in files if bool(file.keypoints) == kind] for kind in (True, False))
    if points and boxes:
        raise InputError(
            f"{listing(points)} has keypoints and {listing(boxes)} has none. A step teaches keypoints or classes, "
            "so give each kind to a model of its own."
        )
    notes: list[str] = []
    images, conflicts = _same_images(files), defaultdict[tuple[int, int], list[str]](list)
    marked = [set(file.labelled_names) for file in files]
    declared = [_declared(index, files, marked, images, notes) for index in range(len(files))]
    join = _Joiner(files, declared, conflicts)
    records = _named_apart(tuple(map(join.image, images)))
    if shared := sum(len(versions) > 1 for versions in images):
        notes.append(
            counted(shared, f"of the {len(images)} images [is|are] in more than one label file. Each counts once.")
        )
    for (earlier, later), places in conflicts.items():
        notes.append(
            f"{files[earlier].source} and {files[later].source} differ on {counted(places, 'mark[|s]')}, in "
            f"{listing(dict.fromkeys(places), 3)}. Those of {files[later].source} are used, since it comes later."
        )
    for index, places in join.unmatched.items():
        notes.append(
            f"{files[index].source}: {counted(places, 'instance[ matches|s match]')} none that an earlier file has in "
            f"the same image, in {listing(dict.fromkeys(places), 3)}. Such an instance counts as a further subject, "
            "unless a --detector finds both in one box. If it is none, give each subject the same box in both files."
        )

    def union(field: str) -> tuple:
        return tuple(dict.fromkeys(item for file in files for item in getattr(file, field)))

    partner_of: dict[str, tuple[str, str]] = {}
    for pair in union("flip_pairs"):
        if partner_of.keys().isdisjoint(pair):
            partner_of |= dict.fromkeys(pair, pair)
    source = " + ".join(file.source for file in files)
    pairs = tuple(dict.fromkeys(partner_of.values()))
    whole = Labels(source, records, union("categories"), union("keypoints"), union("skeleton"), flip_pairs=pairs)
    return replace(whole, notes=tuple(notes))


def _same_images(files: Sequence[Labels]) -> list[_Versions]:
    """By the file that a path leads to, and else by equal pixels. Two entries of one label file stay two."""
    images: list[_Versions] = []
    known: tuple[dict[Hashable, list[_Versions]], ...] = defaultdict(list), defaultdict(list)
    for index, file in enumerate(files):
        keys = [((image.path.resolve(), image.video_frame), image.pixel_key) for image in file.images]
        homes: list[_Versions | None] = [None] * len(keys)
        for kind, earlier in enumerate(known):
            offers: dict[Hashable, Iterator[_Versions]] = {}
            for position, key in enumerate(pair[kind] for pair in keys):
                if homes[position] is None and key in earlier:
                    offered = offers.setdefault(key, iter(earlier[key]))
                    homes[position] = home = next((each for each in offered if index not in each), None)
                    if home is not None:
                        home[index] = file.images[position]
        for image, pair, home in zip(file.images, keys, homes, strict=True):
            if home is None:
                images.append(home := {index: image})
            for earlier, key in zip(known, pair, strict=True):
                if key and (len(home) == 1 or key not in earlier):
                    earlier[key].append(home)
    return images


def _named_apart(images: tuple[ImageRecord, ...]) -> tuple[ImageRecord, ...]:
    """If two have one name, all go by their paths. The hold-out tells clips apart by name, and so do the results."""
    if len({image.name for image in images}) == len(images):
        return images
    common = len(os.path.commonprefix([image.path.parent.parts for image in images]))  # noqa: RUF071 - by parts
    return tuple(replace(image, name="/".join(image.path.parts[common:])) for image in images)


def _declared(
    index: int, files: Sequence[Labels], marked: Sequence[set[str]], images: Sequence[_Versions], notes: list[str]
) -> frozenset[str]:
    """A file's names, less those that it never marks although another file has them on its very images."""
    file = files[index]
    unmarked = set(file.names) - marked[index]
    if not marked[index] or not unmarked:
        return frozenset(file.names)
    shown = {
        name
        for versions in images
        if index in versions
        for other, image in versions.items()
        for name in files[other].marked_in(image)
    }
    if skipped := [name for name in file.names if name in unmarked & shown]:
        notes.append(
            f"{file.source} lists {listing(skipped)} and marks none, even where another file does. "
            "Its images are taken as not searched for that."
        )
    elsewhere = set[str]().union(*marked)
    if not file.keypoints and (absent := [name for name in file.names if name in (unmarked - shown) & elsewhere]):
        notes.append(
            f"{file.source} lists {listing(absent)} and marks none, so its images count as showing none. "
            f"If nobody looked for them there, pass --ignore {Path(file.source).name}:NAME."
        )
    return frozenset(file.names).difference(skipped)


class _Joiner:
    """Joins the versions of an image, and adds to ``conflicts`` where they differ."""

    def __init__(self, files: Sequence[Labels], declared: Sequence[frozenset[str]], conflicts: _Conflicts) -> None:
        self.files, self.declared, self.conflicts = files, declared, conflicts
        self.titles = [Path(file.source).name for file in files]
        self.one_subject = all(len({each.category for _, each in file.instances()}) == 1 for file in files)
        #: For a file, the image of each instance that found no partner there, although another lacks one too.
        self.unmatched = defaultdict[int, list[str]](list)
        self.union = cache(frozenset[str].union)  # so that images share their sets

    def image(self, versions: _Versions) -> ImageRecord:
        searched: dict[int, frozenset[str]] = {}
        instances: list[Instance] = []
        for index, image in versions.items():
            own = self.declared[index] if image.searched is None else image.searched & self.declared[index]
            title, files = self.titles[index], (index,)
            marks = [replace(each, origin=f"{each.origin} of {title}", files=files) for each in image.instances]
            if not searched:
                instances, differing = marks, Counter[str]()
            elif self.files[index].keypoints:
                instances, differing, unmatched = self._points(instances, marks)
                if unmatched:
                    self.unmatched[index] += [image.name] * unmatched
            else:
                instances, differing = self._boxes(instances, marks, own & self.union(*searched.values()))
            for name, count in differing.items():
                earlier = max((other for other, names in searched.items() if name in names), default=min(searched))
                self.conflicts[earlier, index] += [image.name] * count
            searched[index] = own
        first = next(iter(versions.values()))
        spacing = next((image.spacing for image in reversed(versions.values()) if image.spacing), None)
        union = self.union(*searched.values())
        return replace(first, instances=tuple(instances), spacing=spacing, searched=union, coco_id=None)

    @staticmethod
    def _boxes(old: list[Instance], new: list[Instance], both: frozenset[str]) -> tuple[list[Instance], Counter[str]]:
        """The later file has all the boxes of the classes that ``both`` searched for."""
        replaced, result, unmatched = [each for each in old if each.category in both], [], Counter[str]()
        for each in new:
            same = next((other for other in replaced if alike(other, each)), None)
            if same is not None:
                replaced.remove(same)
            elif each.category in both:
                unmatched[each.category] += 1
            result.append(each if same is None else joined_instance(same, each))
        kept = [each for each in old if each.category not in both]
        return kept + result, unmatched | Counter(each.category for each in replaced)

    def _points(self, old: list[Instance], new: list[Instance]) -> tuple[list[Instance], Counter[str], int]:
        """Also returns how many more pairs there could have been."""
        result, differing, places = list(old), Counter[str](), partners(old, new, self.one_subject)
        for each, place in zip(new, places, strict=True):
            if place is None:
                result.append(each)
                continue
            shared = each.points.keys() & old[place].points.keys()
            differing.update(name for name in shared if not alike(old[place].points[name], each.points[name]))
            result[place] = joined_instance(old[place], each)
        single = (
            [each for place, each in enumerate(old) if place not in places],
            [each for each, place in zip(new, places, strict=True) if place is None],
        )
        return result, differing, min(sum(bool(each.points) and not each.crowd for each in side) for side in single)
