"""Writes labels in any format as COCO JSON. Loads no PyTorch."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath, LabelOptions
from mmikl.annotations.records import Labels
from mmikl.core.console import note
from mmikl.core.label_files import measured, place_labels, report_missing
from mmikl.core.label_space import LabelSpace
from mmikl.core.outputs import check_json_path
from mmikl.core.writing import write_whole
from mmikl.errors import InputError
from mmikl.formats.stock_coco import to_stock_coco, with_every_box


@dataclass(frozen=True)
class Conversion:
    """The file at ``path`` holds ``labels``, and its file names start from the folder ``images``."""

    path: Path
    images: Path
    labels: Labels
    missing: list[Path]


def convert(labels: AnyPath, out: AnyPath, **options: Any) -> Conversion:
    """Write a label file or folder as COCO JSON that the stock MMPose and MMDetection datasets read.

    Args:
        options: The fields of :class:`~mmikl.annotations.options.LabelOptions`.
    """
    settings, target = LabelOptions.of(options), Path(out)
    check_json_path(target, "--out", labels)
    if target.exists() and not target.suffix:
        raise InputError(f"--out {out} exists, and is not a JSON file. Name a new file.")
    placement = place_labels(labels, settings)
    missing, root = placement.missing, placement.root
    report_missing(placement)
    read = measured(placement, settings, check_all=False)
    if settings.skip_missing:
        absent = set(missing)
        read = replace(read, images=tuple(image for image in read.images if image.path not in absent))
    if given := LabelSpace((read.keypoints,)).grow((), settings.flip_pairs).partners:
        kept = (pair for pair in read.flip_pairs if given.keys().isdisjoint(pair))
        read = replace(read, flip_pairs=(*((a, b) for a, b in settings.flip_pairs), *kept))
    named = tuple(replace(image, name=_name(image.path, root)) for image in read.images)
    written = with_every_box(replace(read, images=named, notes=()))
    if not any(image.instances for image in written.images):
        raise InputError(f"{labels}: no labels are left to write. {placement.advice() if missing else ''}".strip())
    if sizeless := sum(image.size is None for image in written.images):
        written = written.noting(
            f"{sizeless} missing images get no width and height, which the stock datasets need. "
            "Give it with --missing-size WxH."
        )
    if len({image.coco_id is None for image in written.images}) > 1:
        written = written.noting("numbering the images anew, since some ids are not whole numbers.")
    for text in written.notes:
        note(text)
    target.parent.mkdir(parents=True, exist_ok=True)
    write_whole(target, json.dumps(to_stock_coco(written), allow_nan=False))
    return Conversion(target, root, written, missing)


def _name(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
