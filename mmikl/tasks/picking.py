"""Finds the images and frames that are most worth labelling."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from mmikl.annotations.records import ImageRecord, Instance
from mmikl.core.console import note, track
from mmikl.core.coverage import doubt_weights, embedded, most_covering, standardised
from mmikl.core.spool import spooling
from mmikl.core.video import Picture, Video
from mmikl.errors import InputError, counted
from mmikl.networks.feeding import pictures_of
from mmikl.tasks.marking import Marking
from mmikl.tasks.prediction import Predictor


class _Seen(NamedTuple):
    """A row for each thing in one image."""

    features: np.ndarray
    poses: np.ndarray
    doubts: np.ndarray


@dataclass(frozen=True)
class Choice:
    """``images`` have the model's labels, and the most useful comes first. They were chosen among ``candidates``."""

    images: tuple[ImageRecord, ...]
    candidates: int


def choose(marking: Marking, count: int, most: int, labelled: Sequence[ImageRecord] = ()) -> Choice:
    """Among at most ``most`` pictures that are spread evenly over the footage.

    Args:
        labelled: With the instances in which the model is to look.
    """
    predictor, digests = marking.predictor, set[bytes]()
    known = _distinct(track(pictures_of(labelled), "Reading the labelled images", len(labelled)), digests)
    done = [seen for _, seen in _described(predictor, known)]
    total, pool = _spread(marking, most)
    with spooling() as records:
        found = []
        for image, seen in _described(predictor, _distinct(track(pool, "Looking", total), digests)):
            records.append(predictor.trimmed(image))
            found.append(seen)
        if not found:
            raise InputError(
                f"There is nothing to pick in {marking.footage.source}: each image is labelled already, or has no box."
            )
        if len(found) < count:
            note(
                f"Picking only {counted(found, 'image[|s]')}. Any others are labelled already, repeat one, or have no "
                "box."
            )
        features, poses, _ = (np.concatenate(rows) for rows in zip(*found, *done, strict=True))
        ends = np.cumsum([len(seen.doubts) for seen in found])
        *own, rest = np.split(embedded(standardised(features), poses), ends)
        weights = doubt_weights(np.concatenate([seen.doubts for seen in found]))
        return Choice(tuple(records[at] for at in most_covering(own, weights, rest, count)), len(found))


def _spread(marking: Marking, most: int) -> tuple[int, Iterator[Picture]]:
    """About how many pictures there will be, and those pictures."""
    footage = marking.footage
    videos = [v if v.length else replace(v, length=sum(1 for _ in v.records())) for v in footage.videos]
    length = replace(footage, videos=tuple(videos)).length
    share = min(most / length, 1)

    def wanted(position: int) -> bool:
        return int((position + 1) * share + 0.5) > int(position * share + 0.5)

    def frames(video: Video, start: int) -> Iterator[Picture]:
        return marking.frames(video, lambda index: wanted(start + index))

    def pictures() -> Iterator[Picture]:
        yield from footage.decoded(tuple(image for at, image in enumerate(footage.stills) if wanted(at)))
        start = len(footage.stills)
        for video in videos:
            yield from frames(video, start)
            start += video.length

    return min(most, length), pictures()


def _distinct(pictures: Iterable[Picture], digests: set[bytes]) -> Iterator[Picture]:
    """Those whose pixels have not been seen. So a frame that was picked before is known by its saved copy."""
    for picture in pictures:
        digest = hashlib.sha1(np.ascontiguousarray(picture.pixels).data, usedforsecurity=False).digest()
        if digest not in digests:
            digests.add(digest)
            yield picture


def _described(predictor: Predictor, pictures: Iterable[Picture]) -> Iterator[tuple[ImageRecord, _Seen]]:
    for (image, _), features, doubts in predictor.appearances(pictures):
        if len(features):
            poses = np.array([_pose(x) for x in image.instances]) if predictor.layout.keypoints else features[:, :0]
            yield image, _Seen(features, poses, doubts)


def _pose(instance: Instance) -> np.ndarray:
    """The points, apart from where the subject is and how large."""
    places = np.array([point[:2] for point in instance.points.values()])
    places -= places.mean(0)
    return (places / (np.linalg.norm(places) or 1)).ravel()


def chosen_frames(video: Video, images: Iterable[ImageRecord]) -> Iterator[Picture]:
    """Those of the images that are frames of this video, which is decoded no further than the last."""
    numbers = {image.video_frame for image in images if image.path == video.path}
    return islice(video.pictures(numbers.__contains__), len(numbers))
