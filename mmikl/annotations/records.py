"""The one record type for labels and predictions. Coordinates are pixels of the original image."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from mmikl.annotations.masks import Mask
from mmikl.errors import itemised

Units = Literal["pixels", "fractions", "pixels from the bottom"]
#: A predicted point or box that scores less is not drawn, and such a box is not used.
CONFIDENT = 0.3
_HUGGING_MARGIN = 0.15


class Point(NamedTuple):
    """``visibility`` is COCO's: 1 for a hidden point, 2 for a visible one. Only predictions have a score."""

    x: float
    y: float
    visibility: int = 2
    score: float | None = None


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.x + self.width, self.y + self.height

    def shared_area(self, other: Box) -> float:
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0) * max(height, 0)

    def overlap(self, other: Box) -> float:
        """The IoU."""
        shared = self.shared_area(other)
        return shared and shared / (self.width * self.height + other.width * other.height - shared)

    @classmethod
    def around(cls, places: Iterable[Sequence[float] | Point]) -> Box:
        """The smallest box that holds one or more (x, y)."""
        xs, ys = zip(*((place[0], place[1]) for place in places), strict=True)
        return cls(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    @classmethod
    def of_mask(cls, mask: Mask) -> Box:
        left, top, right, bottom = mask.corners
        return cls(left, top, right - left, bottom - top)


class Look(NamedTuple):
    """Enough of an image's pixels to know a copy by its ``digest``, and a neighbouring frame by its ``thumbnail``."""

    digest: bytes
    thumbnail: bytes


@dataclass(frozen=True, slots=True)
class Instance:
    """One object. A keypoint that is not in ``points`` is unknown. ``origin`` names its record in messages."""

    category: str
    box: Box | None = None
    points: Mapping[str, Point] = field(default_factory=dict)
    score: float | None = None
    crowd: bool = False
    head_size: float | None = None
    origin: str = field(default="", compare=False)
    #: The (x, y) along which an agent came to each point.
    paths: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict, compare=False)
    #: As a COCO file states it, which is often that of a mask.
    area: float | None = field(default=None, compare=False)
    mask: Mask | None = field(default=None, repr=False)
    #: A number that the same object has in the other frames of its video.
    track: int | None = field(default=None, compare=False)
    #: Among several label files, the positions of those that mark it.
    files: tuple[int, ...] = field(default=(), compare=False, repr=False)

    @property
    def hugs_points(self) -> bool:
        """Whether the box is about the one round the instance's own points, which is what CVAT exports."""
        if self.box is None or not self.points:
            return False
        margin, tight = max(2, _HUGGING_MARGIN * max(self.box[2:])), Box.around(self.points.values())
        return all(abs(edge - end) <= margin for edge, end in zip(self.box.corners, tight.corners, strict=True))


@dataclass(frozen=True, slots=True)
class ImageRecord:
    """``name`` is as the label file gives it, ``size`` is (width, height), ``spacing`` is millimetres per pixel."""

    name: str
    path: Path
    size: tuple[int, int] | None = None
    spacing: float | None = None
    instances: tuple[Instance, ...] = ()
    #: What has to be done to make 8-bit pixels of the file, once that is known; see :mod:`mmikl.core.pixels`.
    conversion: str | None = None
    #: Which frame, counted from 0, where ``path`` is a video.
    video_frame: int | None = None
    #: Anything but pixels lasts only from reading a file until the image's size is known.
    units: Units = "pixels"
    #: Its ``id`` in a COCO file, if that is a whole number.
    coco_id: int | None = field(default=None, compare=False)
    #: Whether the label file only implies it, as a video's empty frame. It is then not missed if it is not there.
    implied: bool = field(default=False, compare=False)
    #: What it shows, once it has been opened with its labels.
    look: Look | None = field(default=None, compare=False, repr=False)
    #: The labels that someone has looked for in it, or None for all of its set's. Among those, what is not marked
    #: is not there. Of any other label nothing is known.
    searched: frozenset[str] | None = None
    #: For a frame, the seconds since its video began.
    time: float | None = field(default=None, compare=False)

    @property
    def video(self) -> str:
        """For a frame, its video's name: the folder in its own name, or else that of the file."""
        return self.name.rpartition("/")[0] or self.path.name

    @property
    def pixel_key(self) -> tuple[object, ...] | None:
        """Equal for images with equal pixels. None until the image has been looked at."""
        return (self.size, self.look.digest) if self.look else None

    def was_searched_for(self, name: str) -> bool:
        return self.searched is None or name in self.searched

    @property
    def names(self) -> set[str]:
        """The keypoints that are marked in this image, or with none its classes. See :meth:`Labels.marked_in`."""
        return {name for each in self.instances for name in each.points} or {each.category for each in self.instances}

    @property
    def model_labelled(self) -> bool:
        """Whether any of its points is a prediction."""
        return any(point.score is not None for instance in self.instances for point in instance.points.values())

    @property
    def frame(self) -> Box:
        """The box round the whole image."""
        assert self.size is not None, "the image has not been checked"
        return Box(0, 0, *self.size)


@dataclass(frozen=True)
class Labels:
    """A set of images with their instances. ``source`` names the file in messages."""

    source: str
    images: tuple[ImageRecord, ...]
    categories: tuple[str, ...] = ()
    keypoints: tuple[str, ...] = ()
    skeleton: tuple[tuple[str, str], ...] = ()
    #: The folder that holds the labels, where that is not the one that ``source`` lies in.
    near: Path | None = None
    #: The keypoints that trade places in a mirrored image, where the file says so.
    flip_pairs: tuple[tuple[str, str], ...] = ()
    #: Which of ``keypoints`` each category has. Empty unless the file has different skeletons.
    own_keypoints: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: What the user should be told about how the file was read.
    notes: tuple[str, ...] = field(default=(), compare=False)
    #: The ``id`` of each category in a COCO file, if that is a whole number.
    coco_ids: Mapping[str, int] = field(default_factory=dict, compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        """What a model would learn: the keypoints if there are any, else the classes."""
        return self.keypoints or self.categories

    @property
    def labelled_names(self) -> tuple[str, ...]:
        """Those of ``names`` that are marked at least once."""
        marked = {name for image in self.images for name in self.marked_in(image)}
        return tuple(name for name in self.names if name in marked)

    def marked_in(self, image: ImageRecord) -> set[str]:
        """What is marked in one image. A category does not count for a keypoint of its name."""
        if self.keypoints:
            return {name for instance in image.instances for name in instance.points}
        return {instance.category for instance in image.instances}

    def noting(self, remark: str) -> Labels:
        return replace(self, notes=(*self.notes, f"{self.source}: {remark}"))

    def noting_each(self, items: Collection[object], words: str) -> Labels:
        """With a note that counts and names the ``items``, if there are any. See :func:`~mmikl.errors.itemised`."""
        return self.noting(itemised(items, words)) if items else self

    def instances(self) -> Iterator[tuple[ImageRecord, Instance]]:
        return ((image, instance) for image in self.images for instance in image.instances)

    def with_instances(self, instances: Iterable[Instance]) -> Labels:
        """The same images with other instances, which come one for one in the order of :meth:`instances`."""
        each = iter(instances)
        images = (replace(image, instances=tuple(next(each) for _ in image.instances)) for image in self.images)
        return replace(self, images=tuple(images))

    def with_points(self, points: Iterable[Mapping[str, Point]]) -> Labels:
        """The same instances with other points, in that order too."""
        return self.with_instances(replace(x, points=own) for (_, x), own in zip(self.instances(), points, strict=True))

    def keeping(self, wanted: Callable[[Instance], object]) -> Labels:
        """These labels with only the instances that are ``wanted``. The images stay."""
        images = (replace(image, instances=tuple(filter(wanted, image.instances))) for image in self.images)
        return replace(self, images=tuple(images))

    def without_empty_images(self) -> Labels:
        return replace(self, images=tuple(image for image in self.images if image.instances))

    def only(self, names: Sequence[str]) -> Labels:
        """These labels with everything outside ``names`` hidden. The images stay."""
        kept = set(names)
        if not self.keypoints:
            return self.in_categories(names)
        hidden = self.with_points({k: p for k, p in each.points.items() if k in kept} for _, each in self.instances())
        # Half a pair would pass for a point on the midline, so the pairs then no longer say how to mirror.
        halved = any((a in kept) != (b in kept) for a, b in self.flip_pairs)
        pairs = () if halved else tuple(pair for pair in self.flip_pairs if pair[0] in kept)
        return replace(hidden, keypoints=tuple(names), flip_pairs=pairs)

    def in_categories(self, categories: Sequence[str]) -> Labels:
        """These labels without the instances of any other category."""
        kept = set(categories)
        return replace(self.keeping(lambda each: each.category in kept), categories=tuple(categories))
