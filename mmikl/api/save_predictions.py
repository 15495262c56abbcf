"""Marks images and video, and writes the results to disk as they come."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.coco_stream import write_coco
from mmikl.core.console import note, progress_bar
from mmikl.core.drawings import Drawings
from mmikl.core.fonts import font_for
from mmikl.core.outputs import check_json_path, check_labels_path, check_no_own_labels
from mmikl.core.results import Destination, collecting
from mmikl.errors import InputError
from mmikl.formats.composing.contents import Part
from mmikl.formats.writing import choose_format, write_labels
from mmikl.step.allocator import reusing_memory
from mmikl.tasks.marking import Marking, open_marking


@dataclass(frozen=True)
class Saved:
    """How many images and frames were marked, how many instances were written, and the files that could not be read."""

    images: int
    instances: int
    unreadable: tuple[str, ...]


def save_predictions(model: AnyPath, images: AnyPath, **options: Any) -> Saved:
    """Run a model and write its predictions to disk as they come, as `mmikl predict` does. Returns only counts.

    Args:
        options: Those of :func:`mmikl.predict`, and ``json``, a file for its result. With none of ``save``, ``json``
            and ``out``, that result is printed.
    """
    return marked(model, images, None, **options)[0]


def marked(
    model: AnyPath,
    images: AnyPath,
    keep: Callable[[ImageRecord], None] | None,
    *,
    save: AnyPath | None = None,
    format: str | None = None,
    json: AnyPath | None = None,
    out: AnyPath | None = None,
    paths: bool = False,
    **options: Any,
) -> tuple[Saved, Labels]:
    """The counts, and the predictions' categories and keypoints. ``keep`` is handed each marked image."""
    if paths and out is None:
        raise InputError("--paths are drawn, so they need --out DIR.")
    if format and not save:
        raise InputError("--format is that of --save PATH. Name the file or folder to write.")
    if save and json and Path(save).resolve() == Path(json).resolve():
        raise InputError(f"--save and --json both name {save}. Leave one of them out.")
    inputs = [None if Path(images).is_dir() else images, *map(options.get, ("boxes", "weights", "detector_weights"))]
    inputs += [given] if isinstance(given := options.get("threshold"), str | Path) else []
    if json:
        check_json_path(Path(json), "--json", *inputs)
    if save:
        check_labels_path(Path(save), "--save", *inputs)
        if Part.SCORES in choose_format(Path(save), format, "--save").holds:
            check_no_own_labels(Path(save), "--save")
    marking = open_marking(model, images, **options)
    destinations = [_label_file(Path(save), format, marking)] if save else []
    if json or not (save or out or keep):
        destinations.append(Destination(Path(json) if json else None, ".json", write_coco, marking.reported))
    drawings = Drawings(Path(out), marking.footage) if out else None
    with reusing_memory():
        return _run(marking, destinations, drawings, paths, keep), marking.predictor.layout


def _label_file(path: Path, name: str | None, marking: Marking) -> Destination:
    form = choose_format(path, name, "--save", keypoints=bool(marking.predictor.layout.keypoints))

    def write(labels: Labels, target: Path) -> None:
        for text in write_labels(labels, target, form).notes:
            note(text)

    return Destination(path, form.suffix, write, marking.predictor.trimmed)


def _run(
    marking: Marking,
    destinations: Sequence[Destination],
    drawings: Drawings | None,
    paths: bool,
    keep: Callable[[ImageRecord], None] | None,
) -> Saved:
    predictor, footage = marking.predictor, marking.footage
    counted = destinations[0].kept if destinations else predictor.trimmed
    images = instances = 0
    has_paths = False
    with ExitStack() as stack:
        several = len(footage.videos) + bool(footage.stills) > 1
        results = [stack.enter_context(collecting(each, predictor.layout, several)) for each in destinations]
        if drawings and not predictor.layout.keypoints:  # points are drawn without their names
            stack.enter_context(font_for(predictor.layout.categories))
        advance = stack.enter_context(progress_bar("Predicting", footage.length))
        for video, pictures in marking.parts():
            with drawings.saving(video) if drawings else nullcontext() as save_drawing:
                for picture in pictures:
                    image = picture.image
                    for each in results:
                        each.add(image)
                    if keep:
                        keep(marking.reported(image))
                    if save_drawing:
                        save_drawing(predictor.trimmed(image), predictor.draw(picture, paths))
                    images, instances = images + 1, instances + len(counted(image).instances)
                    has_paths = has_paths or any(each.paths for each in image.instances)
                    advance(video.name if video else "")
                for each in results:
                    each.finish(video)
        if not images:
            raise InputError(f"No image in {footage.source} could be read.")
    if paths and not has_paths:
        note("Only a landmark agent has paths to draw.")
    return Saved(images, instances, tuple(footage.unreadable))
