"""What a set of labels holds, found in one pass, and the words for each part that a format may have no place for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from mmikl.annotations.records import ImageRecord, Instance, Labels

#: Beyond this many, tracks are not counted.
MOST_TRACKS = 20


class Part(Enum):
    """Each value ends the sentence "YOLO cannot hold ...", and has ``{}`` where the count goes."""

    BOXES = "the box[|es] of {} instance[|s]"
    POINTS = "the keypoints of {} instance[|s]"
    MASKS = "the masks of {} instance[|s]"
    SCORES = "the scores of {} instance[|s], which will look like true labels"
    POINT_SCORES = "the keypoint scores of {} instance[|s], which will look like true labels"
    HIDDEN = "which keypoints of {} instance[|s] are hidden, so they will look visible"
    CROWDS = "that {} instance[ is a crowd|s are crowds] or difficult, and will be learned and scored like others"
    HEAD_SIZES = "the head sizes of {} instance[|s]"
    TRACKS = "the tracks of {} instance[|s]"
    TIMES = "the time[|s] of {} frame[|s]"
    SPACING = "the pixel spacing of {} image[|s]"
    SEARCHED = "that {} image[ was|s were] searched for only some labels, so the others will look absent from [it|them]"
    UNUSED_CLASSES = "{} class[|es] that no instance has"
    LINKS = "the {} link[|s] of the skeleton"
    FLIP_PAIRS = "{} left/right pair[|s]"


class Video(NamedTuple):
    last_frame: int
    size: tuple[int, int] | None


@dataclass
class Contents:
    """What a writer must know before its first line. It does not grow with the number of frames."""

    parts: set[Part] = field(default_factory=set)
    images: int = 0
    #: How many of them are not frames of a video.
    stills: int = 0
    #: The categories that have an instance, and those that have one with points.
    used: set[str] = field(default_factory=set)
    pointed: set[str] = field(default_factory=set)
    videos: dict[str, Video] = field(default_factory=dict)
    tracks: set[int] = field(default_factory=set)
    #: Whether every instance has a score.
    predicted: bool = True
    #: How many images have a ``coco_id``.
    with_ids: int = 0

    def add(self, image: ImageRecord, labels: Labels) -> Iterator[tuple[Part, str]]:
        """Take an image into account. Gives each of its parts, with the name of the record that has it."""
        self.images += 1
        self.with_ids += image.coco_id is not None
        self.stills += image.video_frame is None
        if image.video_frame is not None:
            self.videos[image.video] = Video(image.video_frame, image.size)
        partly = image.searched is not None and not image.searched.issuperset(labels.names)
        has = {Part.TIMES: image.time is not None, Part.SPACING: image.spacing is not None, Part.SEARCHED: partly}
        found = [(part, image.name) for part, there in has.items() if there]
        for instance in image.instances:
            self.used.add(instance.category)
            self.pointed.update([instance.category] if instance.points else ())
            self.predicted &= instance.score is not None
            if instance.track is not None and len(self.tracks) <= MOST_TRACKS:
                self.tracks.add(instance.track)
            found += [(part, instance.origin or image.name) for part in _parts(instance)]
        self.parts.update(part for part, _ in found)
        return iter(found)

    def of_the_set(self, labels: Labels) -> Iterator[tuple[Part, str]]:
        """The parts that belong to no image, once all of those have been added."""
        yield from ((Part.UNUSED_CLASSES, name) for name in labels.categories if name not in self.used)
        yield from ((Part.LINKS, f"{a}-{b}") for a, b in labels.skeleton)
        yield from ((Part.FLIP_PAIRS, f"{a}:{b}") for a, b in labels.flip_pairs)


def _parts(instance: Instance) -> list[Part]:
    points = instance.points.values()
    has = {
        Part.BOXES: instance.box is not None,
        Part.POINTS: bool(points),
        Part.MASKS: instance.mask is not None,
        Part.SCORES: instance.score is not None,
        Part.POINT_SCORES: any(point.score is not None for point in points),
        Part.HIDDEN: any(point.visibility == 1 for point in points),
        Part.CROWDS: instance.crowd,
        Part.HEAD_SIZES: instance.head_size is not None,
        Part.TRACKS: instance.track is not None,
    }
    return [part for part, there in has.items() if there]
