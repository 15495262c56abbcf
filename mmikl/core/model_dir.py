"""The model directory: what a step returns and the next one takes."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mmikl.core.forms import as_form
from mmikl.core.label_space import LabelSpace
from mmikl.core.pixels import CONVERSIONS
from mmikl.core.scores import Scores
from mmikl.core.trained_images import TrainedImages
from mmikl.core.writing import write_whole
from mmikl.errors import InputError, first_line, listing

#: The newest format. A model is stored in the oldest that can hold it, so only one with branches has this one.
FORMAT = 2
#: The trait that counts them.
BRANCHES = "branches"
#: The key of a step's settings that says that its labels were another model's predictions.
MERGED = "merged"
CONFIG = "config.py"
WEIGHTS = "model.pth"
MANIFEST = "mmikl.json"
METHOD_STATE = "method_state.pth"
TRAINED_IMAGES = "trained_images.txt"
REPORT = "report.html"
_OURS = (CONFIG, WEIGHTS, MANIFEST, METHOD_STATE, TRAINED_IMAGES, REPORT, "model.onnx", "__pycache__", ".DS_Store")


@dataclass(frozen=True)
class StepRecord:
    """How one step was trained and how it scored.

    Attributes:
        method: The method's name; ``'stock'`` for a model that was trained outside mmikl.
        settings: The schedule, the seed, the amount of data and the methods' arguments.
        scores: Of the exported weights, on validation images.
        agreement: How far the old labels' predictions moved from the previous model's, on the same images.
        earlier: The previous model's scores on those images, where they have old labels.
        confidences: How the old labels' confidences differ from the previous model's, on the same images.
        findings: Scores of the methods' own parts on those images, by title.
        fingerprint: A digest of everything that the step was made from.
        scored_on: A digest of the validation labels. Scores are comparable where it is equal.
    """

    method: str
    settings: dict[str, Any] = field(default_factory=dict)
    scores: Scores | None = None
    agreement: Scores | None = None
    fingerprint: str | None = None
    scored_on: str | None = None
    earlier: Scores | None = None
    findings: dict[str, Scores] = field(default_factory=dict)
    confidences: Scores | None = None

    @property
    def every_score(self) -> list[Scores]:
        return [*filter(None, (self.scores, self.agreement, self.earlier, self.confidences)), *self.findings.values()]


@dataclass(frozen=True)
class Manifest:
    """The contents of ``mmikl.json``. ``traits`` are facts about the training data that the task needs again."""

    task: str
    labels: LabelSpace
    history: tuple[StepRecord, ...]
    traits: dict[str, Any] = field(default_factory=dict)

    @property
    def branched(self) -> bool:
        """Whether it is no stock model, but several heads on one backbone."""
        return BRANCHES in self.traits

    @property
    def branch_notes(self) -> list[str]:
        count = self.traits.get(BRANCHES)
        return [f"The model has {count} branches on one backbone, so it is not stock and needs mmikl."] if count else []

    @property
    def format(self) -> int:
        return 2 if self.branched else 1

    def write(self, folder: Path) -> None:
        text = json.dumps({"format": self.format, **asdict(self)}, indent=1, ensure_ascii=False, allow_nan=False)
        write_whole(folder / MANIFEST, text)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Manifest:
        manifest = as_form(stored, cls)
        history, labels = manifest.history, manifest.labels
        for scores in (scores for record in history for scores in record.every_score):
            if not all(scores.measure in row and label in scores.counts for label, row in scores.values.items()):
                raise ValueError("a label lacks its main score or its count")
        as_form(manifest.traits.get(BRANCHES, 1), int)
        linked = {name for pair in (*labels.flip_pairs, *labels.skeleton) for name in pair}
        if not (labels.names and linked <= set(labels.names) == set(labels.colours) == set(labels.sigmas)):
            raise ValueError("the parts of 'labels' disagree")
        if len(history) != len(labels.steps) or not set(stored["traits"].get("conversions", ())) <= set(CONVERSIONS):
            raise ValueError("'history' or 'conversions'")
        return manifest

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(
                f"{folder} is not a model directory: it has no {MANIFEST}. "
                "For a stock model, pass its config file and --weights."
            )
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {stored['format']}; this mmikl reads up to {FORMAT}. Upgrade mmikl."
                )
            return cls.from_json(stored)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(folder, first_line(error)) from error


@dataclass(frozen=True)
class Model:
    """A trained model on disk: a model directory, or a stock config with its weights.

    Attributes:
        caveats: If it has just been edited, a sentence for each way in which it predicts otherwise than before.
        whole: If it is the start of a step that drops labels, the model that still has them.
    """

    config: Path
    weights: Path
    manifest: Manifest
    method_state: Path | None = None
    trusted: bool = False
    caveats: tuple[str, ...] = ()
    whole: Model | None = None
    trained_on: TrainedImages = field(default_factory=TrainedImages, repr=False)

    @property
    def labels(self) -> LabelSpace:
        return self.manifest.labels


def damaged(folder: Path, fault: str) -> InputError:
    return InputError(f"{folder / MANIFEST} is damaged ({fault}). Restore it from a copy.")


def work_dir(out: Path) -> Path:
    """Where the model ``out`` is trained, and where a resume finds it."""
    return out.with_name(out.name + ".work")


def check_destination(out: Path, overwrite: bool) -> None:
    """Refuse a place where publishing would destroy something. An empty folder holds nothing to destroy."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not all((out / name).is_file() for name in (MANIFEST, CONFIG, WEIGHTS)):
        raise InputError(f"{out} exists and is not a model directory, so it is never replaced. Choose another --out.")
    if others := sorted(path.name for path in out.iterdir() if path.name not in _OURS):
        raise InputError(f"{out} holds {listing(others)} beside a model. Move that away, or choose another --out.")
    if not overwrite:
        raise InputError(f"{out} already holds a model. Choose another --out, or pass --overwrite to replace it.")


def is_made_from(out: Path, fingerprint: str | None) -> bool:
    """Whether ``out`` holds the model of a step with that fingerprint."""
    return (out / MANIFEST).is_file() and Manifest.read(out).history[-1].fingerprint == fingerprint


def restore_replaced(out: Path) -> None:
    """Put back an earlier model that was moved aside for a new one, if that never took its place."""
    replaced = work_dir(out) / "replaced"
    if replaced.is_dir() and not out.exists():
        replaced.rename(out)


def remove_replaced(out: Path) -> None:
    """It loses its name first, so that a part of it can never be put back."""
    replaced, discarded = work_dir(out) / "replaced", work_dir(out) / "discarded"
    shutil.rmtree(discarded, ignore_errors=True)
    if replaced.is_dir():
        shutil.rmtree(replaced.rename(discarded), ignore_errors=True)


@contextmanager
def publishing(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder that becomes ``out`` once the block has filled it. An earlier model stays until then."""
    staged, replaced = work_dir(out) / "staged", work_dir(out) / "replaced"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    try:
        yield staged
        check_destination(out, overwrite)
        remove_replaced(out)
        if out.exists():
            out.rename(replaced)
        staged.rename(out)
        remove_replaced(out)
    finally:
        restore_replaced(out)
        shutil.rmtree(staged, ignore_errors=True)
