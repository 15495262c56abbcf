"""Writes labels or predictions in a named format: whole or not at all, and one image at a time."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.errors import InputError
from mmikl.formats import coco, cvat, deeplabcut, label_studio, labelme, plain_csv, tps, voc, yolo
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format

#: Where several have a suffix, the first is meant by it.
FORMATS = {
    module.FORMAT.name: module.FORMAT
    for module in (coco, cvat, label_studio, yolo, voc, labelme, plain_csv, deeplabcut, tps)
}

_FILE_SUFFIXES = (".json", ".xml", ".csv", ".tps", ".txt", ".yaml", ".yml", ".zip", ".h5")
_PARTIAL = ".part"


@dataclass(frozen=True)
class Written:
    """The ``notes`` say what was changed or lost. ``images`` is their folder, unless they keep their old places."""

    path: Path
    images: Path | None
    notes: tuple[str, ...]
    #: As they were written: with final names and boxes, and without what was left out. Only on request.
    labels: Labels | None = None


def choose_format(
    path: Path, name: str | None, option: str = "--out", keypoints: bool | None = None, bundle: bool = False
) -> Format:
    """The format called ``name``, or else the one that the suffix stands for. Refuses what could not be written.

    The result's ``suffix`` is empty if ``path`` will be a folder, as it is with a ``name`` and no suffix.

    Args:
        option: The one that gave ``path``, for messages.
        keypoints: Whether the labels have any, if that is known.
        bundle: Make ``path`` a folder in any case.
    """
    suffix = "" if bundle else path.suffix.lower()
    if name is not None and name.lower() not in FORMATS:
        raise InputError(f"There is no --format {name!r}. These are written: {', '.join(FORMATS)}.")
    by_suffix = next((form for form in FORMATS.values() if form.suffix == (suffix or ".json")), None)
    form = by_suffix if name is None else FORMATS[name.lower()]
    if form is None:
        raise InputError(
            f"{option} {path} does not say which format is meant. Name a new file that ends in .json (COCO), .csv, "
            f".xml (CVAT) or .tps, or pass --format with one of {', '.join(FORMATS)}."
        )
    if keypoints is False and Part.BOXES not in form.holds:
        raise InputError(f"{form.title} holds only keypoints, and these labels have none. Choose another --format.")
    if form is deeplabcut.FORMAT and suffix == ".csv":
        form = replace(form, suffix=suffix)  # one table, as Lightning Pose has it
    if form.suffix and (suffix == form.suffix or (name is None and not bundle)):
        if path.is_dir() or (path.exists() and not suffix):
            raise InputError(f"{option} {path} is a folder, or is not a {form.suffix} file. Name a new file.")
        return form
    if suffix in _FILE_SUFFIXES:
        wanted = f"a new file that ends in {form.suffix}, or a folder" if form.suffix else "a folder"
        raise InputError(f"{option} {path} would hold {form.title}, which is no {suffix} file. Name {wanted}.")
    if path.exists() and (not path.is_dir() or any(not _is_partial(each) for each in path.iterdir())):
        raise InputError(f"{option} {path} exists, and nothing in a folder is replaced. Name a new or empty folder.")
    return replace(form, suffix="")


def _is_partial(path: Path) -> bool:
    """Whether a write that was killed has left it."""
    return path.name.startswith(".") and path.name.endswith(_PARTIAL)


def write_labels(
    labels: Labels,
    path: Path,
    form: Format,
    save_image: Callable[[ImageRecord, Path], None] | None = None,
    keep: bool = False,
) -> Written:
    """Write what :func:`choose_format` has allowed. No image is opened.

    ``labels.images`` is gone through a few times and never held, so it may be a lazy sequence of any length.

    Args:
        save_image: Puts an image at the given path. With it, a folder gets the images beside their labels.
        keep: Return the labels as they were written, which does hold them.
    """
    path = Path(os.path.normpath(path.absolute())) if path.name in ("", "..") else path
    save_image, into_folder = None if form.suffix else save_image, not form.suffix and path.is_dir()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(_PARTIAL, ".", path if into_folder else path.parent) as scratch:
        draft = Path(scratch, "draft")
        export = Export(labels, form, path.name if form.suffix else form.file, save_image is not None, Path(scratch))
        if not export.contents.images:
            raise InputError(" ".join([f"{path}: no image is left to write.", *export.notes]))
        _write_files(form.write(export), draft, sync=bool(export.file))
        if not form.suffix:
            (draft / form.image_folder).mkdir(exist_ok=True)  # CVAT wants it even if it is empty
        if save_image:
            for image in export.images():
                target = draft / form.image_folder / image.name
                target.parent.mkdir(parents=True, exist_ok=True)
                save_image(image, target)
        elif not export.file:
            where = f"in {form.image_folder}" if form.image_folder else "beside their label files"
            export.remark(f"the images are not copied, and its tools look for them {where}")
        if form.suffix or into_folder:
            for made in sorted(draft.iterdir(), key=lambda each: (each.name == export.file, each.is_file())):
                made.replace((path if into_folder else path.parent) / made.name)
        else:
            draft.replace(path)
    notes = tuple(f"{path}: {text}" for text in export.notes)
    kept = replace(labels, images=tuple(export.images()), notes=notes) if keep else None
    return Written(path, path / form.image_folder if save_image or not export.file else None, notes, kept)


def _write_files(files: Iterable[File], folder: Path, sync: bool) -> None:
    for name, chunks in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("a", encoding="utf-8", newline="") as file:
            file.writelines(chunks)
            if sync:  # it may replace an earlier file, so a power cut must not leave it empty
                file.flush()
                os.fsync(file.fileno())
