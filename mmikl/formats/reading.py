"""Opens a label file in whichever format it has, with no look at the images."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mmikl.annotations.records import Labels
from mmikl.errors import InputError, first_line
from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.parsing.coordinates import as_meant, in_their_units
from mmikl.formats.recognition import read_any


def read_labels(path: Path, boxes_only: bool = False, may_be_empty: bool = False) -> Labels:
    """The labels of a file that is in pixels, to the letter. Nothing is mended, since no one would hear of it."""
    labels = _read(path, Hints(boxes_only=boxes_only), in_their_units, may_be_empty)
    if any(image.units != "pixels" for image in labels.images):
        raise InputError(f"{path} has coordinates that depend on the images' sizes. Run `mmikl convert` on it first.")
    return labels


def read_as_stored(path: Path, hints: Hints, may_be_empty: bool = False) -> Labels:
    """The labels in any format, each image's in its own ``units``. An empty file must still list images."""
    return _read(path, hints, as_meant, may_be_empty)


def _read(path: Path, hints: Hints, interpret: Callable[[Labels], Labels], may_be_empty: bool) -> Labels:
    try:
        if not path.exists():
            raise InputError(f"{path}: no such label file.")
        with no_garbage_collection():
            labels = read_any(path, hints)
            labels = _without_points(labels) if hints.boxes_only and labels.keypoints else labels
            labels = interpret(labels)
    except (OSError, RecursionError) as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}). Check it, or export it again.") from error
    if not any(may_be_empty or image.instances for image in labels.images):
        raise InputError(
            f"{path} has no annotations, for {len(labels.images)} images and {len(labels.categories)} categories. "
            + "".join(f"{note} " for note in labels.notes if "leaving out" in note)
            + "If it is an export, the export failed; try another format, such as CVAT's own XML. "
            "Images that show none of a detector's classes go with `add --refine-all`."
        )
    return labels


def _without_points(labels: Labels) -> Labels:
    return replace(labels.only(()), skeleton=(), own_keypoints={})


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, which the collector would search again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
