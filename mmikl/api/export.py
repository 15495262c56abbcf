"""Takes a model out of PyTorch."""

from dataclasses import dataclass
from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.core.writing import write_whole
from mmikl.errors import InputError
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of


@dataclass(frozen=True)
class Export:
    """``gap`` is the largest difference between onnxruntime's outputs and PyTorch's."""

    path: Path
    gap: float


def export(
    model: AnyPath, onnx: AnyPath | None = None, *, weights: AnyPath | None = None, trust_weights: bool = False
) -> Export:
    """Write a keypoint model as the ONNX file ``onnx``; by default, beside its weights and under their name."""
    opened = open_model(model, weights, trust_weights)
    path = Path(onnx) if onnx else opened.weights.with_suffix(".onnx")
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"{path} is not the name of an ONNX file. Give one that ends in .onnx.")
    task = task_of(opened)
    if task.to_onnx is None:
        raise InputError(f"A model of {task.nouns} has no ONNX form in mmikl. docs/model-directory.md has other ways.")
    contents, gap = task.to_onnx(opened)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, contents)
    return Export(path, gap)
