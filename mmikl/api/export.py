"""Writes a model as ONNX."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmikl.annotations.options import AnyPath
from mmikl.core.images import inspect_image
from mmikl.core.pixels import read_image
from mmikl.core.writing import write_whole
from mmikl.errors import InputError
from mmikl.networks.onnx_files import require_onnx
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of


@dataclass(frozen=True)
class Export:
    """A written ONNX file. ``gap`` is the largest difference between onnxruntime's outputs and PyTorch's.

    For a detector, ``boxes`` counts the boxes that were compared. Where that is 0 the file is unchecked, and ``gap`` is
    None.
    """

    path: Path
    gap: float | None
    boxes: int | None = None


def export(
    model: AnyPath,
    onnx: AnyPath | None = None,
    *,
    image: AnyPath | None = None,
    weights: AnyPath | None = None,
    trust_weights: bool = False,
) -> Export:
    """Write a model as the ONNX file ``onnx``; by default, beside its weights and under their name.

    The file is first checked against PyTorch, on ``image`` if that is given.
    """
    opened = open_model(model, weights, trust_weights)
    path = Path(onnx) if onnx else opened.weights.with_suffix(".onnx")
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"{path} is not the name of an ONNX file. Give one that ends in .onnx.")
    task = task_of(opened)
    if task.to_onnx is None:
        raise InputError(f"{model} is a {task.name} model, which has no ONNX form.")
    require_onnx()
    made = task.to_onnx(opened, None if image is None else _pixels(Path(image)))
    if image is not None and made.gap is None:
        raise InputError(
            f"The model finds nothing in {image}, so no box was compared with PyTorch, and nothing was written. "
            "Give an image that shows its classes."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, made.contents)
    return Export(path, made.gap, made.boxes)


def _pixels(image: Path) -> np.ndarray:
    if not image.is_file():
        raise InputError(f"{image}: no such image file.")
    inspect_image(image)  # says what is wrong with a damaged one
    return read_image(image)
