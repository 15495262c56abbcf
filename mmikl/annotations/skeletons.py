"""Makes one list of keypoints out of the skeletons of a file's categories."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from mmikl.annotations.records import Instance, Labels
from mmikl.errors import InputError, listing


class Skeleton(NamedTuple):
    names: tuple[str, ...]
    links: tuple[tuple[str, str], ...] = ()
    flip_pairs: tuple[tuple[str, str], ...] = ()


def numbered(count: int) -> tuple[str, ...]:
    """What points with no names are called."""
    return tuple(str(position + 1) for position in range(count))


def are_numbers(names: Iterable[str]) -> bool:
    return all(name.isdecimal() and len(name) < 10 for name in names)


def distinct(names: Iterable[object], where: str) -> tuple[str, ...]:
    texts = tuple("" if name is None else str(name) for name in names)
    if repeated := [name for name, count in Counter(texts).items() if count > 1]:
        raise InputError(f"{where} lists {listing(repeated)} twice. Give each a name of its own.")
    return texts


def with_skeletons(labels: Labels, skeletons: Mapping[str, Skeleton], unrelated: bool = False) -> Labels:
    """The labels with the keypoints of these categories.

    Categories with the same names share one skeleton, unless they are known to be ``unrelated``. Where different
    skeletons have a name in common, every keypoint becomes ``category.name``.
    """
    if not skeletons:
        return labels
    kinds = {frozenset(skeleton.names) for skeleton in skeletons.values()}
    if len(skeletons) == 1 or (len(kinds) == 1 and not unrelated):
        names, links, pairs = next(iter(skeletons.values()))
        return replace(labels, keypoints=names, skeleton=links, flip_pairs=pairs)
    if unrelated or sum(map(len, kinds)) > len(frozenset().union(*kinds)):
        labels = _with_qualified_points(labels, skeletons).noting(
            f"{listing(skeletons)} have different skeletons with names in common, so each keypoint is called "
            "CATEGORY.NAME. To learn one skeleton under its plain names, leave out the others with --ignore CATEGORY."
        )
        skeletons = {category: _qualified(skeleton, category) for category, skeleton in skeletons.items()}
    return replace(
        labels,
        keypoints=tuple(dict.fromkeys(name for skeleton in skeletons.values() for name in skeleton.names)),
        skeleton=tuple(dict.fromkeys(link for skeleton in skeletons.values() for link in skeleton.links)),
        flip_pairs=tuple(dict.fromkeys(pair for skeleton in skeletons.values() for pair in skeleton.flip_pairs)),
        own_keypoints={category: skeleton.names for category, skeleton in skeletons.items()},
    )


def _qualified(skeleton: Skeleton, category: str) -> Skeleton:
    return Skeleton(
        tuple(f"{category}.{name}" for name in skeleton.names),
        tuple((f"{category}.{a}", f"{category}.{b}") for a, b in skeleton.links),
        tuple((f"{category}.{a}", f"{category}.{b}") for a, b in skeleton.flip_pairs),
    )


def _with_qualified_points(labels: Labels, skeletons: Mapping[str, Skeleton]) -> Labels:
    full = {category: {name: f"{category}.{name}" for name in s.names} for category, s in skeletons.items()}

    def qualify(instance: Instance) -> Instance:
        names = full.get(instance.category)
        return replace(instance, points={names[n]: p for n, p in instance.points.items()}) if names else instance

    return labels.with_instances(qualify(instance) for _, instance in labels.instances())
