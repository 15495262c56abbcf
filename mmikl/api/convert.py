"""Writes labels in another format. Loads no PyTorch."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath, LabelOptions
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.console import note
from mmikl.core.label_files import Role, measured, place_files, report_missing
from mmikl.core.label_space import LabelSpace
from mmikl.core.outputs import check_labels_path
from mmikl.errors import InputError
from mmikl.formats.writing import choose_format, write_labels


@dataclass(frozen=True)
class Conversion:
    """What :func:`convert` wrote: the ``labels`` at ``path``, with image names relative to the folder ``images``.

    The ``notes`` say what was changed on the way, and what the ``format`` could not hold.
    """

    path: Path
    images: Path
    labels: Labels
    missing: list[Path]
    format: str = "coco"
    notes: tuple[str, ...] = ()


def convert(
    labels: AnyPath, out: AnyPath, *, format: str | None = None, labels_only: bool = False, **options: Any
) -> Conversion:
    """Write a label file or folder in another format.

    Args:
        format: coco, cvat, label-studio, yolo, voc, labelme, deeplabcut, tps or csv. By default, the suffix of
            ``out`` tells: .json is COCO as the stock MMPose and MMDetection datasets read it, and .xml is CVAT.
        labels_only: Where ``out`` is a folder, do not copy the images into it.
        options: The fields of :class:`~mmikl.annotations.options.LabelOptions`.
    """
    settings, target = LabelOptions.of(options), Path(out)
    check_labels_path(target, "--out", labels)
    choose_format(target, format)  # before the labels are read, which may take a while
    placement = place_files(labels, settings, Role())[0]
    form = choose_format(target, format, keypoints=bool(placement.labels.keypoints))
    missing, root, absent = placement.missing, placement.root, set(placement.missing)
    report_missing(placement)
    read = measured(placement, settings, check_all=False)
    if settings.skip_missing:
        read = replace(read, images=tuple(image for image in read.images if image.path not in absent))
    if given := LabelSpace((read.keypoints,)).grow((), settings.flip_pairs).partners:
        kept = (pair for pair in read.flip_pairs if given.keys().isdisjoint(pair))
        read = replace(read, flip_pairs=(*((a, b) for a, b in settings.flip_pairs), *kept))
    if not any(instance.box or instance.points for _, instance in read.instances()):
        raise InputError(f"{labels}: no labels are left to write. {placement.advice() if missing else ''}".strip())

    def copy(image: ImageRecord, place: Path) -> None:
        if image.path not in absent:
            shutil.copyfile(image.path, place)

    named = replace(read, images=tuple(replace(image, name=_name(image.path, root)) for image in read.images))
    written = write_labels(named, target, form, None if labels_only else copy, keep=True)
    for text in written.notes:
        note(text)
    assert written.labels is not None
    return Conversion(target, written.images or root, written.labels, missing, form.name, written.notes)


def _name(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
