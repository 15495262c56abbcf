"""What a format is, and what its writer is given: the labels as that format can take them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.errors import InputError, counted, listing
from mmikl.formats.composing.contents import Contents, Part
from mmikl.formats.composing.places import Folders, Places

#: A path within the output, and text to add to that file. The text is used up before the next file is asked for.
File = tuple[str, Iterable[str]]

_EXAMPLES = 3
_NO_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Format:
    """``name`` is what follows ``--format``, and ``title`` is for messages."""

    name: str
    title: str
    write: Callable[["Export"], Iterator[File]]
    holds: Collection[Part]
    #: The name of its one file within a folder. A format that has none has a file for each image or video.
    file: str = ""
    #: What a single file ends in. It is empty where a folder is written.
    suffix: str = ""
    #: Where a folder has its images.
    image_folder: str = "images/"
    folders: Folders = lambda folders, image: folders
    needs_boxes: bool = False
    needs_sizes: bool = False


class Export:
    """One set of labels on its way into one format.

    Args:
        file: The name of the format's one file, or nothing if it has a file for each image or video.
        with_images: Whether the images go into the folder too.
        scratch: A folder for what a writer must sort on disk.
    """

    def __init__(self, labels: Labels, form: Format, file: str, with_images: bool, scratch: Path) -> None:
        self.labels, self.form, self.file, self.with_images, self.scratch = labels, form, file, with_images, scratch
        self.contents = Contents()
        self._places = Places(form.folders) if with_images or not file else None
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)
        if broken := [name for name in labels.keypoints + labels.categories if _NO_TEXT.search(name)]:
            raise InputError(f"The name {listing(broken)} holds a control code or half a character. Rename it.")
        for image in self._fitted(self.remark):
            self._count_losses(self.contents.add(image, labels))
        self._count_losses(self.contents.of_the_set(labels))

    def images(self) -> Iterator[ImageRecord]:
        """Those that can be written, under their final names. Each call goes through the labels again."""
        return self._fitted(lambda what, origin: None)

    def remark(self, what: str, origin: str = "") -> None:
        """Count something that the user should hear about. ``what`` has ``{}`` where the count goes."""
        self._counts[what] += 1
        if origin and len(self._examples[what]) < _EXAMPLES and origin not in self._examples[what]:
            self._examples[what].append(origin)

    def lose(self, what: Part | str, origin: str = "") -> None:
        self.remark(f"{self.form.title} cannot hold {what.value if isinstance(what, Part) else what}", origin)

    @property
    def notes(self) -> Iterator[str]:
        for what, count in self._counts.items():
            examples = self._examples[what]
            lead = ": " if len(examples) == count else ". Among them: "
            text = counted(count, what) if "{}" in what else what
            yield text + (f"{lead}{listing(examples)}." if examples else ".")

    def skeletons(self) -> dict[str, dict[str, str]]:
        """For each category that has keypoints: their names here, and those that they had in their own file."""
        labels, pointed = self.labels, self.contents.pointed
        shared = {name: labels.keypoints for name in labels.categories if name in pointed or not pointed}
        own = {c: [n for n in names if n in labels.keypoints] for c, names in (labels.own_keypoints or shared).items()}
        own = {category: names for category, names in own.items() if names and category in labels.categories}
        plain = {category: {n: n.removeprefix(f"{category}.") for n in names} for category, names in own.items()}
        qualified = all(name != short for names in plain.values() for name, short in names.items())
        # Categories with the very same names would be read back as one skeleton, so those stay qualified.
        if labels.own_keypoints and qualified and len({frozenset(names.values()) for names in plain.values()}) > 1:
            return plain
        return {category: {name: name for name in names} for category, names in own.items()}

    def _count_losses(self, parts: Iterable[tuple[Part, str]]) -> None:
        for part, origin in parts:
            of_lost_points = part in (Part.HIDDEN, Part.POINT_SCORES) and Part.POINTS not in self.form.holds
            if part not in self.form.holds and not of_lost_points:
                self.lose(part, origin)

    def _fitted(self, remark: Callable[[str, str], None]) -> Iterator[ImageRecord]:
        for position, image in enumerate(self.labels.images):
            name = self._places.name(position, image) if self._places else image.name
            if _NO_TEXT.search(name) and not self.file.endswith(".json"):
                remark("leaving out {} image[|s] whose name[ holds|s hold] a control code or half a character", name)
                continue
            if image.size is None:
                outcome = "[is|are] left out" if self.form.needs_sizes else "[gets|get] none"
                if self.form.needs_sizes or self.form.needs_boxes:
                    remark(
                        f"{{}} missing image[ has|s have] no known size, and {outcome} (pass --missing-size WxH)", name
                    )
                if self.form.needs_sizes:
                    continue
            if name.rpartition("/")[2] != image.name.rpartition("/")[2]:
                remark(
                    "renaming {} image[|s], whose name[ is|s are] alike or unfit for a file", f"{image.name} as {name}"
                )
            instances = (self._fitted_instance(instance, image, remark) for instance in image.instances)
            yield replace(image, name=name, instances=tuple(filter(None, instances)))

    def _fitted_instance(
        self, instance: Instance, image: ImageRecord, remark: Callable[[str, str], None]
    ) -> Instance | None:
        origin = instance.origin or image.name
        numbers = sum(instance.box or ()) + sum(x + y + (score or 0) for x, y, _, score in instance.points.values())
        if not math.isfinite(numbers + (instance.score or 0)):
            remark("leaving out {} instance[|s] whose numbers are not finite", origin)
            return None
        if not instance.points and Part.BOXES not in self.form.holds:
            remark("leaving out {} instance[ that has|s that have] no keypoint", origin)
            return None
        if instance.box or (instance.points and not self.form.needs_boxes):
            return instance
        if instance.mask:
            return replace(instance, box=Box.of_mask(instance.mask))
        if not instance.points:
            remark("{} instance[ has|s have] no box and no point either, and [is|are] left out", origin)
            return None
        if len(image.instances) == 1 and image.size:
            remark("{} instance[ has|s have] no box and [gets its|get their] whole image", origin)
            return replace(instance, box=image.frame)
        remark(BOXED_BY_POINTS, origin)
        return replace(instance, box=box_round_points(instance))


BOXED_BY_POINTS = "{} instance[ has|s have] no box and [gets|get] the box round [its|their] points"


def box_round_points(instance: Instance) -> Box:
    """With some area, since MMPose drops an instance whose box has none, as that of a single point would."""
    box = Box.around(instance.points.values())
    width, height = max(box.width, 2), max(box.height, 2)
    return Box(box.x - (width - box.width) / 2, box.y - (height - box.height) / 2, width, height)


def box_adds_nothing(instance: Instance) -> bool:
    """Whether its box is the one round its mask, so that a drawing tool needs only the mask."""
    if instance.box is None or instance.mask is None:
        return False
    return all(abs(a - b) < 0.01 for a, b in zip(instance.box.corners, instance.mask.corners, strict=True))


def outlines(instance: Instance, image: ImageRecord, export: Export) -> list[list[tuple[float, float]]]:
    """Its mask as polygons, for a format that has no other masks."""
    if instance.mask and instance.mask.counts:
        export.remark("tracing {} mask[|s] as polygons, which have no holes", instance.origin or image.name)
    return instance.mask.outlines() if instance.mask else []
