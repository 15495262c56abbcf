"""What a verdict on a model rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmikl.core.gate import Gate
from mmikl.core.model_dir import CONFIG, MANIFEST, WEIGHTS, Model
from mmikl.core.scores import Measured


@dataclass(frozen=True)
class Evidence:
    """A model's scores, and what is needed to put them into words.

    Attributes:
        new: The labels that the model has gained, and ``old`` the others.
        unscored: Why a label has no score.
        model: How a command names the model, and ``against`` the old one, each with its weights.
        labels: How a command names the label files.
        by_models: Whether the images' labels are themselves predictions.
        can_lock: Whether the step could be repeated with the method that leaves old labels as they are.
        has_thresholds: Whether the command that asks can save the best thresholds.
        maybe_seen: Whether the images may be ones that the old model was trained on, which would flatter it.
    """

    measured: Measured
    images: int
    new: Sequence[str]
    old: Sequence[str]
    nouns: str
    model: Sequence[str]
    against: Sequence[str] = ("OLD",)
    labels: Sequence[str] = ("LABELS",)
    unscored: Mapping[str, str] = field(default_factory=dict)
    gate: Gate | None = None
    by_models: bool = False
    can_lock: bool = False
    has_thresholds: bool = False
    maybe_seen: bool = False


def shown_path(path: Path) -> str:
    """From the current folder, if it lies below that."""
    inside = path.is_relative_to(Path.cwd()) and not str(path.relative_to(Path.cwd())).startswith("-")
    return str(path.relative_to(Path.cwd()) if inside else path)


def command_words(model: Model, weights_flag: str = "--weights") -> list[str]:
    """How a command names the model."""
    folder = model.config.parent
    if (model.config, model.weights) == (folder / CONFIG, folder / WEIGHTS) and (folder / MANIFEST).is_file():
        return [shown_path(folder)]
    return [shown_path(model.config), weights_flag, shown_path(model.weights)]
