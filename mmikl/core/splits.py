"""Cuts labelled data into a protocol's steps, or into a training and a validation part."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.console import note
from mmikl.core.kinship import copies, is_video, place_in_series
from mmikl.core.trained_images import TrainedImages
from mmikl.errors import InputError, itemised, listing

_RUNS_PER_VIDEO = 2
_SHORTEST_RUN = 10
_MOST_OVERSHOOT = 1.5


def _runs(labels: Labels, photos: list[list[int]], share: float, marks: Counter[str]) -> list[list[list[int]]]:
    """Runs of neighbours, each a list of the groups of images that are never parted.

    Images of one size whose names differ only in their last number may be the frames of a video.
    """
    images, series = labels.images, defaultdict(list)
    for photo in photos:
        name, number = place_in_series(images[photo[0]])
        series[name].append((number, photo))
    runs, wanted = [], share * len(images)
    for frames in series.values():
        order = [photo for _, photo in sorted(frames)]
        firsts, whole = [images[photo[0]] for photo in order], [index for photo in order for index in photo]
        one_size = len({image.size for image in firsts}) == 1
        length = max(1, math.ceil(share * len(order) / _RUNS_PER_VIDEO)) if one_size else 1
        if one_size and is_video(firsts):
            if len(whole) <= _MOST_OVERSHOOT * wanted and _can_spare(labels, whole, marks):
                order = [whole]
            length = max(1, math.ceil(max(wanted / _RUNS_PER_VIDEO, min(wanted, _SHORTEST_RUN))))
        runs += [order[start : start + length] for start in range(0, len(order), length)]
    return sorted(runs)


def _marks(labels: Labels, indices: Iterable[int]) -> Counter[str]:
    """In how many of these images each label is marked."""
    names = set(labels.names)
    return Counter(name for index in indices for name in labels.marked_in(labels.images[index]) & names)


def _can_spare(labels: Labels, indices: Iterable[int], remaining: Counter[str]) -> bool:
    return all(remaining[name] > count for name, count in _marks(labels, indices).items())


def _pools(
    images: dict[int, ImageRecord], wanted: int, compared: Sequence[str], seen: TrainedImages
) -> list[tuple[set[int], int]]:
    """Which of these images may be held out, in sets, and how many of each.

    The old model's own images give their share from those that it held out, if these fill half of it.
    """
    scoring = {index: image for index, image in images.items() if any(map(image.was_searched_for, compared))}
    trained, spared = {i for i in scoring if scoring[i] in seen}, {i for i in scoring if seen.spared(scoring[i])}
    quota = round(wanted * len(trained | spared) / len(images))
    if not trained or 2 * len(spared) < quota:
        return [(set(images), wanted)]
    return [(spared, quota), (images.keys() - trained - spared, wanted - quota)]


def hold_out(
    labels: Labels,
    share: float,
    seed: int,
    fewest: int = 1,
    compared: Sequence[str] = (),
    seen: TrainedImages | None = None,
) -> tuple[Labels, Labels | None]:
    """A training and a validation part, by image. Every label keeps at least one training image.

    Copies of a photo stay together. Video frames go in whole clips or contiguous runs, since a frame whose neighbours
    were trained on is no test. Nor is a model-labelled image, or a part of under ``fewest`` images.

    Args:
        compared: The labels on which an old model will be scored too.
        seen: What that model remembers of its images.
    """
    checked = {index: image for index, image in enumerate(labels.images) if not image.model_labelled}
    wanted = count if (count := int(share * len(checked))) >= fewest else 0
    if not wanted:
        return labels, None
    photos, remaining = copies(labels.images), _marks(labels, range(len(labels.images)))
    runs = _runs(labels, photos, share, remaining)
    random.Random(seed).shuffle(runs)
    groups = sorted((group for run in runs for group in run), key=lambda group: len(group) > _MOST_OVERSHOOT * wanted)
    held: set[int] = set()
    for pool, quota in _pools(checked, wanted, compared, seen or TrainedImages()):
        enough = len(held) + quota
        for group in groups:
            if len(held) < enough and pool.issuperset(group) and _can_spare(labels, group, remaining):
                held.update(group)
                remaining.subtract(_marks(labels, group))
    if repeated := [labels.images[index].name for photo in photos for index in photo[1:]]:
        outcome = "Each photo stays on one side of the hold-out" if held else "None is held out, so there is no score"
        copied = itemised(repeated, "{} image[ is a copy of another|s are copies of others]")
        note(f"{labels.source}: {copied} {outcome}.")
    training = replace(labels, images=tuple(image for i, image in enumerate(labels.images) if i not in held))
    validation = replace(labels, images=tuple(labels.images[i] for i in sorted(held)))
    return (training, validation) if validation.labelled_names else (labels, None)


def few_shots(labels: Labels, shots: int, seed: int) -> tuple[Labels, Labels]:
    """That many random images, and the others with their points hidden. Completely labelled ones are taken first."""
    order = random.Random(seed).sample(range(len(labels.images)), len(labels.images))
    order.sort(key=lambda index: len(set(labels.names) - labels.marked_in(labels.images[index])))
    few, rest = (
        replace(labels, images=tuple(labels.images[index] for index in sorted(part)))
        for part in (order[:shots], order[shots:])
    )
    return few, rest.only(())


def cropped(labels: Labels, shares: Sequence[float], seed: int) -> Labels:
    """Each box shrunk to a random part of itself, without the points that it loses. The image's name seeds the part."""
    if not labels.keypoints:
        raise InputError(f"protocol.crop is for keypoints, and {labels.source} has none.")

    def part(image: ImageRecord, index: int) -> Instance:
        instance, draw = image.instances[index], random.Random(f"{seed} {image.name} {index}")
        x, y, width, height = instance.box or image.frame
        sides = [round(side * draw.uniform(*shares)) for side in (width, height)]
        box = Box(round(x + draw.uniform(0, width - sides[0])), round(y + draw.uniform(0, height - sides[1])), *sides)
        left, top, right, bottom = box.corners
        kept = {
            name: p for name, p in instance.points.items() if left <= p.x + 0.5 <= right and top <= p.y + 0.5 <= bottom
        }
        return replace(instance, box=box, points=kept)

    images = (replace(i, instances=tuple(part(i, index) for index in range(len(i.instances)))) for i in labels.images)
    return replace(labels, images=tuple(images))


def sample_of(labels: Labels, most: int) -> Labels:
    """At most that many of the images, evenly spread."""
    return replace(labels, images=labels.images[:: math.ceil(len(labels.images) / most)])


def group_names(names: Sequence[str], steps: Sequence[int | Sequence[str]], seed: int | None) -> list[tuple[str, ...]]:
    """Each step's labels. A step is a list of names, or how many to draw from those that no list has.

    With no seed, they are drawn in the order of ``names``.
    """
    named = [name for step in steps if not isinstance(step, int) for name in step]
    unknown = [name for name in named if name not in names]
    if unknown:
        raise InputError(f"The protocol's steps name {listing(unknown)}, but the labels have {listing(names, 50)}.")
    if len(set(named)) < len(named):
        raise InputError("The protocol lists a label in more than one step.")
    free = [name for name in names if name not in named]
    if seed is not None:
        random.Random(seed).shuffle(free)
    groups = []
    for step in steps:
        if isinstance(step, int):
            if not 0 < step <= len(free):
                raise InputError(f"A step of the protocol asks for {step} labels, and {len(free)} are left.")
            groups.append(tuple(sorted(free[:step], key=names.index)))
            del free[:step]
        else:
            groups.append(tuple(step))
    if not groups or not all(groups):
        raise InputError("A protocol needs at least one step, and each step at least one label.")
    return groups


def split_steps(labels: Labels, groups: Sequence[Sequence[str]], disjoint: bool, seed: int) -> list[Labels]:
    """Each step's data, with the other steps' labels hidden.

    A step gets every image that has one of its labels. If ``disjoint``, such an image goes to just one of the steps
    that could use it, the one that has fewest so far.
    """
    order = list(range(len(labels.images)))
    random.Random(seed).shuffle(order)
    dealt: list[dict[int, ImageRecord]] = [{} for _ in groups]
    for index in order:
        image = labels.images[index]
        marked = labels.marked_in(image)
        takers = [step for step, group in zip(dealt, groups, strict=True) if not marked.isdisjoint(group)]
        for step in sorted(takers, key=len)[: 1 if disjoint else None]:
            step[index] = image
    return [
        replace(labels, images=tuple(step[index] for index in sorted(step))).only(group)
        for step, group in zip(dealt, groups, strict=True)
    ]
