"""Marks new images and video."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import CONFIDENT, ImageRecord, Labels
from mmikl.core.console import note, track
from mmikl.core.images import unlabelled_images
from mmikl.core.label_files import boxes_among
from mmikl.core.model_dir import Model
from mmikl.core.video import Video, writing_video
from mmikl.errors import InputError
from mmikl.formats.coco import to_coco
from mmikl.openmmlab.devices import choose_device
from mmikl.tasks.model_loading import open_framing, open_model
from mmikl.tasks.options import FramingOptions
from mmikl.tasks.task import task_of


def predict(
    model: AnyPath,
    images: AnyPath,
    *,
    weights: AnyPath | None = None,
    trust_weights: bool = False,
    boxes: AnyPath | None = None,
    detector: AnyPath | None = None,
    detector_weights: AnyPath | None = None,
    detector_class: str | None = None,
    spacing: float | None = None,
    out: AnyPath | None = None,
    paths: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """The predictions for an image, a folder of them or a video, as the contents of a COCO file.

    Args:
        boxes: A label file whose boxes are the instances of a keypoint model.
        detector: A model that finds those boxes. With neither, each image is one instance.
        spacing: The images' millimetres per pixel, by which a landmark agent scales them.
        out: A folder to draw the predictions into.
        paths: Draw there how a landmark agent came to each point.
    """
    if paths and out is None:
        raise InputError("--paths are drawn, so they need --out DIR.")
    opened, source = open_model(model, weights, trust_weights), Path(images)
    finding = FramingOptions(
        detector=detector, detector_weights=detector_weights, detector_class=detector_class, trust_weights=trust_weights
    )
    framing = open_framing(finding, choose_device(device), boxes)
    pictures = unlabelled_images(source, spacing, skipping=True)
    if out is not None:
        _check_drawing_folder(Path(out), source, pictures)
    given = boxes_among(Path(boxes), pictures, source if source.is_dir() else source.parent) if boxes else None
    task = task_of(opened)
    predicted = task.evaluation.predict(opened, task.data.regions(opened, pictures, given, framing), framing.device)
    if out is not None:
        if paths and not any(instance.paths for _, instance in predicted.instances()):
            note("Only a landmark agent has paths to draw.")
        _draw(opened, predicted if paths else _without_paths(predicted), Path(out))
    return to_coco(predicted)


def _without_paths(labels: Labels) -> Labels:
    return labels.with_instances(replace(each, paths={}) for _, each in labels.instances())


def _drawing_name(image: ImageRecord) -> str:
    if image.video_frame is not None:
        return f"{image.path.stem}.mp4"
    writable = Path(image.name).suffix.lower() in Image.registered_extensions() and image.conversion != "dicom"
    return image.name if writable else f"{image.name}.png"


def _check_drawing_folder(out: Path, source: Path, pictures: Labels) -> None:
    """A drawing must never replace an original, nor be taken for one by the next run."""
    originals = {path.resolve() for path in {image.path for image in pictures.images}}
    replaces = any((out / name).resolve() in originals for name in set(map(_drawing_name, pictures.images)))
    if replaces or out.is_file() or out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"--out {out} is a file or lies among the images. Name another folder for the drawings.")


def _draw(model: Model, predicted: Labels, out: Path) -> None:
    images, draw = predicted.images, task_of(model).evaluation.draw
    drawings = (draw(image, model.labels, CONFIDENT) for image in track(images, "Drawing", len(images)))
    out.mkdir(parents=True, exist_ok=True)
    if images[0].video_frame is not None:
        with writing_video(out / _drawing_name(images[0]), Video.open(images[0].path)) as add:
            for drawing in drawings:
                add(drawing)
        return
    for path, drawing in zip((out / _drawing_name(image) for image in images), drawings, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(drawing).save(path, quality=92)
