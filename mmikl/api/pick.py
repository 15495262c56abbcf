"""Copies the images and frames that are most worth labelling next."""

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from mmikl.annotations.options import AnyPath, LabelOptions, Paths, listed
from mmikl.annotations.records import ImageRecord, Instance
from mmikl.core.console import collected_notes, note
from mmikl.core.footage import Footage
from mmikl.core.label_files import Role, open_labels, place_files
from mmikl.errors import InputError
from mmikl.formats.composing.contents import Part
from mmikl.formats.writing import choose_format, write_labels
from mmikl.report.evidence import command_words, shown_path
from mmikl.step.allocator import reusing_memory
from mmikl.tasks.marking import Marking, open_marking
from mmikl.tasks.picking import choose, chosen_frames

_CANDIDATES, _CANDIDATES_PER_PICK = 2000, 5


@dataclass(frozen=True)
class Picked:
    """The folder ``path`` holds ``images``, of which the most useful is first. ``candidates`` were looked at.

    Each record names the original file, and a frame's number and time. ``command`` trains on the folder, once its
    labels have been corrected.
    """

    path: Path
    images: tuple[ImageRecord, ...]
    candidates: int
    command: str


def pick(
    model: AnyPath,
    images: AnyPath,
    count: int,
    out: AnyPath,
    *,
    labelled: Paths | None = None,
    labelled_images: AnyPath | None = None,
    format: str | None = None,
    candidates: int | None = None,
    **options: Any,
) -> Picked:
    """Copy into the new folder ``out`` the ``count`` images or frames most worth labelling, with the model's labels.

    They are unlike each other, and represent the other images, above all those that the model is unsure of.

    Args:
        labelled: One or more label files. Their images, and what is like them, are not picked.
        labelled_images: Where those images are, if neither near their file nor in ``images``.
        format: The label format to write. By default, COCO.
        candidates: How many images and frames to look at, evenly spread. By default 2,000, or 5 for each to pick.
        options: Those of :func:`mmikl.predict`, except those that write files.
    """
    out, most = Path(out), max(_CANDIDATES, _CANDIDATES_PER_PICK * count) if candidates is None else candidates
    if not 0 < count <= most:
        raise InputError(f"--count is {count}. It must be above 0, and no more than --candidates.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out} exists, and may hold corrected labels. Name a new folder.")
    if out.resolve().is_relative_to(Path(images).resolve()):
        raise InputError(f"--out {out} lies among the images, where the copies would pass for more. Name another.")
    if labelled_images and not labelled:
        raise InputError("--labelled-images goes with --labelled LABELS.")
    choose_format(out, format, "--out", bundle=True)
    marking = open_marking(model, images, **options)
    layout = marking.predictor.layout
    form = choose_format(out, format, "--out", keypoints=bool(layout.keypoints), bundle=True)
    if layout.keypoints and Part.POINTS not in form.holds:
        raise InputError(f"{form.title} holds no keypoints, so there would be none to correct. Name another --format.")
    known = tuple(image for file in listed(labelled) for image in _labelled(file, labelled_images, marking))
    with reusing_memory():
        choice = choose(marking, count, most, known)
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out.absolute().parent) as folder:
        copies = _saved_frames(marking.footage, choice.images, Path(folder))

        def save_image(image: ImageRecord, target: Path) -> None:
            shutil.copyfile(copies.get((image.path, image.video_frame), image.path), target)

        in_order = tuple(sorted(choice.images, key=lambda image: image.name))
        for text in write_labels(replace(layout, source=str(out), images=in_order), out, form, save_image).notes:
            note(text)
    names = layout.keypoints if form.name == "tps" else ()
    return Picked(out, choice.images, choice.candidates, _training(marking, out, names, options))


def _training(marking: Marking, out: Path, names: Sequence[str], options: Mapping[str, Any]) -> str:
    """``names`` are for a format that does not hold them."""
    model, *weights = command_words(marking.predictor.model)
    given = (key for key in ("detector", "detector_weights", "detector_class") if options.get(key))
    finding = [word for key in given for word in (f"--{key.replace('_', '-')}", os.fspath(options[key]))]
    words = ["add", model, shown_path(out.absolute()), *weights, *finding, *(["--names", *names] if names else [])]
    return shlex.join(["mmikl", *words, "--refine-all", "--out", "NEW"])


def _labelled(file: AnyPath, folder: AnyPath | None, marking: Marking) -> Iterable[ImageRecord]:
    """A label file's images, with the instances that the model would be given in them."""
    footage = marking.footage
    with collected_notes(quietly=True):
        if not (folder or any(each.present.images for each in place_files(file, LabelOptions(), Role()))):
            folder = footage.folder
    labels = open_labels(file, LabelOptions(images=folder), Role(option="--labelled-images"))
    cropping = any(each.box != image.frame for image in footage.stills for each in image.instances)
    for image in labels.images:
        boxed = tuple(each for each in image.instances if each.box) if cropping else ()
        yield replace(image, instances=boxed or (Instance("", image.frame),))


def _saved_frames(footage: Footage, images: Sequence[ImageRecord], folder: Path) -> dict[tuple[Path, Any], Path]:
    """Each video is decoded once for all its frames, in whatever order they are asked for later."""
    copies: dict[tuple[Path, Any], Path] = {}
    for video in footage.videos:
        for image, pixels in chosen_frames(video, images):
            copies[image.path, image.video_frame] = path = folder / f"{len(copies)}.png"
            Image.fromarray(pixels[..., ::-1]).save(path)
    return copies
