"""The file in which a user can correct what a labeller has marked."""

import hashlib
import json
from itertools import count
from pathlib import Path

from mmikl.annotations.records import Labels
from mmikl.core.console import note
from mmikl.core.writing import write_whole
from mmikl.formats.coco import labels_text
from mmikl.labelling.job import joined

MODEL_LABELS = "model-labelled.json"
_WRITTEN = "model-labelled.sha256"


def write_for_correction(work: Path, given: Labels, predicted: Labels) -> None:
    """All the step's labels in one COCO file. An earlier one that someone has edited is set aside, not replaced."""
    path = work / MODEL_LABELS
    if is_edited(work):
        kept = next(p for n in count(1) if not (p := path.with_stem(f"{path.stem}-edited-{n}")).exists())
        note(f"{path} has been edited, and is kept as {path.rename(kept).name}.")
    coco = json.loads(labels_text(joined(given, predicted)))
    for annotation in coco["annotations"]:
        annotation["model_labelled"] = "keypoint_scores" in annotation
    description = "Model-labelled by mmikl: a point with a number in keypoint_scores was predicted, and not checked."
    write_whole(path, json.dumps(dict(info=dict(description=description), **coco)))
    (work / _WRITTEN).write_text(_digest(path))
    note(f"The model-labelled points are in {path}.")


def is_edited(work: Path) -> bool:
    path, record = work / MODEL_LABELS, work / _WRITTEN
    return path.exists() and not (record.exists() and record.read_text() == _digest(path))


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
