"""Opens a label file together with its images. Loads no PyTorch."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from mmikl.annotations.files import IMAGE_SUFFIXES, files_below
from mmikl.annotations.locating import Placement, place_images
from mmikl.annotations.naming import given_names, named, renamed, tidy, with_checked_names, with_tidy_names, without
from mmikl.annotations.options import AnyPath, LabelOptions
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.annotations.skeletons import are_numbers
from mmikl.annotations.units import in_pixels
from mmikl.annotations.values import numbers, positive
from mmikl.core.console import note
from mmikl.core.images import may_differ_in_size, with_checked_images
from mmikl.errors import InputError, listing
from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.parsing.coordinates import doubts
from mmikl.formats.reading import no_garbage_collection, read_as_stored

# These stand for a label file per image, as a folder does.
_SET_FILES = (".yaml", ".yml", ".data", ".names")


def open_labels(path: AnyPath, options: LabelOptions, companion: bool = False, option: str = "--images") -> Labels:
    """A label file whose images have all been found and checked.

    A ``companion``, such as a validation file, need not have every name that the options mention. ``option`` is the
    one that names its images.
    """
    placement = place_labels(path, options, companion, option)
    labels, missing = placement.present, placement.missing
    if missing:
        fault = f"{path}: {len(missing)} of {len(placement.found)} images are missing: {listing(missing, 3)}."
        if not labels.images:
            raise InputError(f"{fault} {placement.advice(option)}")
        if not options.skip_missing:
            raise InputError(f"{fault} Restore them, or pass --skip-missing to go on without them.")
        note(f"{fault} Going on without them.")
    return measured(Placement(labels, placement.root, [True] * len(labels.images)), options)


def open_validation(path: AnyPath, images: AnyPath | None, options: LabelOptions) -> Labels:
    """A second label file, read with the same options as the first."""
    reading = replace(options, images=images or options.images)
    option = "--images or --val-images" if options.images and not images else "--val-images"
    return true_labels(open_labels(path, reading, companion=True, option=option))


def true_labels(labels: Labels) -> Labels:
    """What can be scored on: no model-labelled point, unless the file has nothing else."""
    if not any(image.model_labelled for image in labels.images):
        return labels
    true = [{name: p for name, p in each.points.items() if p.score is None} for _, each in labels.instances()]
    if not any(true):
        note(f"{labels.source} is model-labelled throughout, so a score on it is agreement, not accuracy.")
        return labels
    predicted = sum(len(each.points) for _, each in labels.instances()) - sum(map(len, true))
    note(f"{labels.source}: not scoring on {predicted} model-labelled points.")
    return labels.with_points(true)


def survey_labels(path: AnyPath, options: LabelOptions) -> tuple[Labels, list[Path]]:
    """The labels, and the images that are missing. The others have been checked.

    A missing image keeps its labels, unless their coordinates depend on a size that is not known.
    """
    placement = place_labels(path, options)
    report_missing(placement)
    return measured(placement, options), placement.missing


def report_missing(placement: Placement) -> None:
    if missing := placement.missing:
        count = f"{len(missing)} of {len(placement.found)}"
        note(f"{placement.labels.source}: {count} images are missing: {listing(missing)}. {placement.advice()}")


def open_boxes(path: AnyPath, folder: Path, wanted: Collection[Path] | None = None) -> Labels:
    """The boxes of those images that are in ``folder``, and ``wanted``. They are checked, and named from ``folder``.

    An instance with no box stays if it is alone in its image, and then stands for all of it.
    """
    placement = place_images(read_as_stored(Path(path), Hints(boxes_only=True)), folder)
    images, boxless, root = [], [], folder.absolute()
    for image in placement.present.images:
        if image.path.is_relative_to(root) and (wanted is None or image.path in wanted):
            boxed = tuple(i for i in image.instances if i.box or len(image.instances) == 1)
            boxless += [i.origin for i in image.instances if not i.box and len(image.instances) > 1]
            images.append(replace(image, name=image.path.relative_to(root).as_posix(), instances=boxed))
    labels = replace(placement.labels, images=tuple(images))
    if boxless:
        labels = labels.noting(f"leaving out {len(boxless)} instances that have no box: {listing(boxless, 3)}.")
    if 0 < len(images) < len(placement.found):
        labels = labels.noting(f"using the boxes of {len(images)} of its {len(placement.found)} images.")
    for text in labels.notes:
        note(text)
    return measured(Placement(labels, root, [True] * len(images)), LabelOptions())


def boxes_among(path: Path, pictures: Labels, folder: Path) -> Labels:
    """The part of a label file that is about these pictures."""
    if pictures.images[0].video_frame is not None:
        raise InputError("--boxes is for image files. For a video, pass --detector MODEL.")
    located = open_boxes(path, folder, {image.path for image in pictures.images})
    if not located.images:
        raise InputError(f"{path} lists none of the images in {pictures.source}.")
    return Labels(located.source, located.images)


def place_labels(path: AnyPath, options: LabelOptions, companion: bool = False, option: str = "--images") -> Placement:
    """The labels under their final names, with the places of their images. Prints the reader's notes."""
    names = given_names(options.names)
    head_boxes = Path(options.head_boxes) if options.head_boxes else None
    labels = read_as_stored(Path(path), Hints(options.ignore, names, options.number_repeats, head_boxes=head_boxes))
    labels = named(with_tidy_names(labels), () if companion and not are_numbers(labels.names) else names)
    known = labels.keypoints + labels.categories
    ignore = [name if name in known else tidy(name) for name in options.ignore]
    rename = {old if old in known else tidy(old): new for old, new in options.rename.items()}
    unknown = [name for name in (*ignore, *rename) if name not in known]
    if unknown and not companion:
        raise InputError(f"--ignore or --rename names {listing(unknown)}, but {path} has {listing(known, 40)}.")
    labels = without(labels, ignore) if ignore else labels
    labels = renamed(labels, rename) if rename else labels
    placement = place_images(with_checked_names(labels), Path(options.images) if options.images else None, option)
    for text in placement.labels.notes:
        note(text)
    if Path(path).is_dir() or Path(path).suffix.lower() in _SET_FILES:
        _report_unlisted(placement)
    return placement


def _report_unlisted(placement: Placement) -> None:
    """An image with no label file may show nothing, or may not have been labelled yet."""
    listed = {image.path for image in placement.present.images}
    folders = {path.parent for path in listed}
    beside = (file for folder in sorted(folders) for file in files_below(folder, IMAGE_SUFFIXES))
    if unlisted := [file.name for file in dict.fromkeys(beside) if file.parent in folders and file not in listed]:
        note(
            f"{placement.labels.source}: not using {len(unlisted)} images that have no labels of their own: "
            f"{listing(unlisted, 3)}. One that shows nothing to label needs an empty label file or entry."
        )


def measured(placement: Placement, options: LabelOptions, check_all: bool = True) -> Labels:
    """The labels in pixels. Without ``check_all``, an image is decoded only if its header lacks the stated size."""
    spacing = None if options.spacing is None else positive(options.spacing, "--spacing", placement.labels.source)
    labels, assumed = placement.labels, _missing_size(options, placement.labels.source)
    images = list(labels.images)
    present = [index for index, there in enumerate(placement.found) if there]
    to_open = [index for index in present if check_all or may_differ_in_size(images[index])]
    if to_open:
        checked = with_checked_images(replace(labels, images=tuple(images[index] for index in to_open)), check_all)
        for index, image in zip(to_open, checked.images, strict=True):
            images[index] = image
    kept: list[ImageRecord] = []
    lost = []
    for image in images:
        image = replace(image, size=image.size or assumed, spacing=spacing or image.spacing)
        if image.size or image.units == "pixels":
            kept.append(in_pixels(image))
        else:
            lost.append(image.name)
    if lost:
        note(
            f"{labels.source}: leaving out {len(lost)} missing images, whose coordinates depend on their size: "
            f"{listing(lost, 3)}. To keep them, give it with --missing-size WxH."
        )
    labels = replace(labels, images=tuple(kept))
    with no_garbage_collection():
        for text in doubts(labels):
            note(text)
    return labels


def _missing_size(options: LabelOptions, source: str) -> tuple[int, int] | None:
    if options.missing_size is None:
        return None
    sides = numbers(list(options.missing_size), 2, "--missing-size", source)
    width, height = (round(positive(round(side), "a side of --missing-size", source)) for side in sides)
    return width, height
