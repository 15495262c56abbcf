"""Opens label files together with their images. Loads no PyTorch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmikl.annotations.files import IMAGE_SUFFIXES, files_below
from mmikl.annotations.locating import Placement, place_images
from mmikl.annotations.merging import merged
from mmikl.annotations.naming import given_names, named, renamed, tidy, with_checked_names, with_tidy_names, without
from mmikl.annotations.options import AnyPath, LabelOptions, Paths, listed
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.annotations.scopes import options_by_file, split_scope, whole_path
from mmikl.annotations.skeletons import are_numbers
from mmikl.annotations.units import in_pixels
from mmikl.annotations.values import numbers, positive
from mmikl.core.console import note
from mmikl.core.images import may_differ_in_size, with_checked_images
from mmikl.errors import InputError, counted, itemised, listing
from mmikl.formats.parsing.collecting import OBJECT, Hints
from mmikl.formats.parsing.coordinates import doubts
from mmikl.formats.reading import no_garbage_collection, read_as_stored

# These stand for a label file per image, as a folder does.
_SET_FILES = (".yaml", ".yml", ".data", ".names")


@dataclass(frozen=True)
class Role:
    """What some label files are to the command that reads them.

    Attributes:
        companion: Whether they go with others, as a validation file does, and may lack a name that the options mention.
        option: The one that names their images.
        others: The command's other label files, to which an option may be limited.
        negatives: The classes that a file with no annotations shows none of, if it lists no class itself. Without any,
            such a file is refused.
    """

    companion: bool = False
    option: str = "--images"
    others: Paths | None = None
    negatives: Sequence[str] = ()


_MAIN = Role()


def open_labels(paths: Paths, options: LabelOptions, role: Role = _MAIN) -> Labels:
    """The labels of one file or several, whose images have all been found and checked."""
    files = []
    for placement in place_files(paths, options, role):
        labels, missing = placement.present, placement.missing
        if missing:
            fault = _missing_images(placement, 3)
            if not labels.images:
                raise InputError(f"{fault} {placement.advice(role.option)}")
            if not options.skip_missing:
                raise InputError(f"{fault} Restore them, or pass --skip-missing to go on without them.")
            note(f"{fault} Going on without them.")
        files.append(measured(Placement(labels, placement.root, [True] * len(labels.images)), options))
    return as_one(files)


def as_one(files: Sequence[Labels]) -> Labels:
    """Points whose format names no subject are of the one that the other files name."""
    if len(files) == 1:
        return files[0]
    subjects = {name for file in files if file.keypoints for name in file.categories} - {OBJECT}
    if len(subjects) == 1:
        files = [renamed(file, {OBJECT: min(subjects)}) if OBJECT in file.categories else file for file in files]
    with no_garbage_collection():
        labels = with_checked_names(merged(files))
    told = {text.removeprefix(file.source) for file in files for text in file.notes}
    for text in labels.notes:
        if text.removeprefix(labels.source) not in told:
            note(text)
    return labels


def open_validation(paths: Paths, images: Paths | None, options: LabelOptions, role: Role = _MAIN) -> Labels:
    """Further label files, read with the same options as the first ones."""
    common = options.images if len(listed(options.images)) == 1 else None
    option = "--images or --val-images" if common and not images else "--val-images"
    reading = replace(options, images=images or common)
    return true_labels(open_labels(paths, reading, replace(role, companion=True, option=option)))


def true_labels(labels: Labels) -> Labels:
    """What can be scored on: no model-labelled point, unless the file has nothing else."""
    if not any(image.model_labelled for image in labels.images):
        return labels
    true = [{name: p for name, p in each.points.items() if p.score is None} for _, each in labels.instances()]
    if not any(true):
        note(f"{labels.source} is model-labelled throughout, so a score on it is agreement, not accuracy.")
        return labels
    predicted = sum(len(each.points) for _, each in labels.instances()) - sum(map(len, true))
    note(f"{labels.source}: not scoring on {counted(predicted, 'model-labelled point[|s]')}.")
    return labels.with_points(true)


def survey_labels(path: AnyPath, options: LabelOptions) -> tuple[Labels, list[Path]]:
    (labels,), missing = survey_files(path, options)
    return labels, missing


def survey_files(paths: Paths, options: LabelOptions, role: Role = _MAIN) -> tuple[list[Labels], list[Path]]:
    """Each file's labels, and the images that are missing. The others have been checked.

    A missing image keeps its labels, unless their coordinates depend on a size that is not known.
    """
    files, missing = [], []
    for placement in place_files(paths, options, role):
        report_missing(placement)
        files.append(measured(placement, options))
        missing += placement.missing
    return files, list(dict.fromkeys(missing))


def report_missing(placement: Placement) -> None:
    if placement.missing:
        note(f"{_missing_images(placement, 5)} {placement.advice()}")


def _missing_images(placement: Placement, named: int) -> str:
    count = counted(placement.missing, f"of {len(placement.found)} images [is|are] missing")
    return f"{placement.labels.source}: {count}: {listing(placement.missing, named)}."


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
    labels = labels.noting_each(boxless, "leaving out {} instance[ that has|s that have] no box")
    if 0 < len(images) < len(placement.found):
        labels = labels.noting(f"using the boxes of {len(images)} of its {len(placement.found)} images.")
    for text in labels.notes:
        note(text)
    return measured(Placement(labels, root, [True] * len(images)), LabelOptions())


def boxes_among(path: Path, pictures: Labels, folder: Path) -> Labels:
    """The part of a label file that is about these pictures."""
    if pictures.images[0].video_frame is not None:
        raise InputError(
            "--boxes is for image files. For a video, pass --detector MODEL. `mmikl train LABELS --task det` makes one."
        )
    located = open_boxes(path, folder, {image.path for image in pictures.images})
    if not located.images:
        raise InputError(f"{path} lists none of the images in {pictures.source}.")
    return Labels(located.source, located.images)


def place_files(paths: Paths, options: LabelOptions, role: Role) -> list[Placement]:
    """Each file's labels under their final names, with the places of their images. Prints the readers' notes."""
    files, each = listed(paths), options_by_file(paths, options, role.others)
    read = [_read(Path(file), own, role) for file, own in zip(files, each, strict=True)]
    # Names are for the files that have numbers in their place. If none has, the first one says why they do not apply.
    spare = role.companion or any(are_numbers(labels.names) for labels in read)
    read = [
        named(labels, () if spare and not are_numbers(labels.names) else given_names(own.names))
        for labels, own in zip(read, each, strict=True)
    ]
    _check_mentioned(dict(zip(map(whole_path, files), read, strict=True)), options, role)
    return [_placed(Path(file), labels, own, role) for file, labels, own in zip(files, read, each, strict=True)]


def _read(path: Path, options: LabelOptions, role: Role) -> Labels:
    head_boxes = Path(options.head_boxes) if options.head_boxes else None
    hints = Hints(options.ignore, given_names(options.names), options.number_repeats, head_boxes=head_boxes)
    labels = with_tidy_names(read_as_stored(path, hints, may_be_empty=bool(role.negatives)))
    if any(image.instances for image in labels.images):
        return labels
    labels = replace(labels, categories=labels.categories or tuple(role.negatives))
    shown = listing(labels.categories, 10)
    return labels.noting(
        f"it has no annotations, so its {counted(labels.images, 'image[ counts|s count]')} as showing no {shown}."
    )


def _check_mentioned(files: dict[Path, Labels], options: LabelOptions, role: Role) -> None:
    """Each name in ``--ignore`` and ``--rename`` must be in a file that it is meant for."""
    for word in (*options.ignore, *options.rename):
        scope, name = split_scope(word, [*files, *listed(role.others)])
        meant = [labels for path, labels in files.items() if scope == path or not (scope or role.companion)]
        known = list(dict.fromkeys(own for labels in meant for own in labels.keypoints + labels.categories))
        if meant and name not in known and tidy(name) not in known:
            sources = " + ".join(labels.source for labels in meant)
            raise InputError(f"--ignore or --rename names {name!r}, but {sources} has {listing(known, 40)}.")


def _placed(path: Path, labels: Labels, options: LabelOptions, role: Role) -> Placement:
    known = labels.keypoints + labels.categories
    ignore = [name if name in known else tidy(name) for name in options.ignore]
    rename = {old if old in known else tidy(old): new for old, new in options.rename.items()}
    labels = without(labels, ignore) if ignore else labels
    labels = renamed(labels, rename) if rename else labels
    folder = next(map(Path, listed(options.images)), None)
    placement = place_images(with_checked_names(labels), folder, role.option)
    for text in placement.labels.notes:
        note(text)
    if path.is_dir() or path.suffix.lower() in _SET_FILES:
        _report_unlisted(placement)
    return placement


def _report_unlisted(placement: Placement) -> None:
    """An image with no label file may show nothing, or may not have been labelled yet."""
    listed = {image.path for image in placement.present.images}
    folders = {path.parent for path in listed}
    beside = (file for folder in sorted(folders) for file in files_below(folder, IMAGE_SUFFIXES))
    if unlisted := [file.name for file in dict.fromkeys(beside) if file.parent in folders and file not in listed]:
        unused = itemised(unlisted, "not using {} image[ that has no labels of its|s that have no labels of their] own")
        note(f"{placement.labels.source}: {unused} One that shows nothing to label needs an empty label file or entry.")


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
        left_out = itemised(lost, "leaving out {} missing image[|s], whose coordinates depend on [its|their] size")
        note(f"{labels.source}: {left_out} To keep such images, pass --missing-size WxH.")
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
