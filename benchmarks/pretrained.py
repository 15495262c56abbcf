"""Teaches real pretrained models new labels, and measures what each method keeps of the old ones.

    python benchmarks/pretrained.py coco-chess MODELS DATA --out runs/pretrained

MODELS has a folder with `config.py` and `model.pth` for each model, and DATA a folder for each data set;
docs/results.md names them. A method may be followed by `+SET`, for 300 of that set's training images without labels,
and by options, as in `keep:Rehearse.weight=1`. Finished rows in --out are reused, and an unfinished step
is resumed.
"""

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accuracy import read_splits

import mmikl
from mmikl.annotations.naming import renamed
from mmikl.annotations.records import CONFIDENT, Labels
from mmikl.cli.exits import reporting_errors
from mmikl.cli.options import settings
from mmikl.core.scores import Scores
from mmikl.formats.coco import to_coco
from mmikl.openmmlab.devices import choose_device
from mmikl.report.tables import Table
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of

UNLABELLED = 300
AS_COCO = dict(
    aeroplane="airplane",
    diningtable="dining table",
    motorbike="motorcycle",
    pottedplant="potted plant",
    sofa="couch",
    tvmonitor="tv",
)


@dataclass(frozen=True)
class Lesson:
    """One step: a data set, the names to learn from it or none for all, and the most images to learn from."""

    data: str
    names: Sequence[str] = ()
    count: int | None = None


@dataclass(frozen=True)
class Trial:
    """``kept`` is the data set that scores the model's own labels."""

    model: str
    kept: str
    lessons: Sequence[Lesson]
    methods: str = "finetune gm-pseudo keep lock"
    #: The most test images of each set to score on.
    tested: int | None = None


PERSON, COCO = "rtmdet-nano-person", "yolox-nano"
TRIALS = {
    "body": Trial(
        "litehrnet-coco-128x96", "lspet", [Lesson("lspet", ["neck", "head_top"], 400)], "finetune ksd kamp keep lock"
    ),
    "person-riders": Trial(PERSON, "voc07", [Lesson("voc07", ["bicycle", "horse", "motorcycle"])]),
    "person-chess": Trial(PERSON, "voc07", [Lesson("chess")]),
    "coco-chess": Trial(COCO, "voc07", [Lesson("chess")], "finetune gm-pseudo keep keep+voc07 keep+lspet lock"),
    "detr-chess": Trial("detr-r50", "voc07", [Lesson("chess")], "finetune keep lock", tested=200),
    "coco-chess-cells": Trial(COCO, "voc07", [Lesson("chess"), Lesson("bccd")], "keep lock"),
}


class Course:
    """One trial in the folder ``out``. To ``validate``, a fifth of the training images stands in for the test split."""

    def __init__(self, trial: Trial, models: Path, data: Path, out: Path, seed: int, validate: bool) -> None:
        self.trial, self.data, self.out, self.seed, self.validate = trial, data, out, seed, validate
        self.config, self.weights = (models / trial.model / name for name in ("config.py", "model.pth"))
        out.mkdir(parents=True, exist_ok=True)

    def split(self, data: str, tested: bool) -> Labels:
        """With absolute paths, and with COCO's names for VOC's classes."""
        folder, training = self.data / data, "train_b" if data == "lspet" else "trainval"
        labels = read_splits(folder, ["test" if tested and not self.validate else training])
        part = (image for i, image in enumerate(labels.images) if not self.validate or (i % 5 == 0) == tested)
        images = islice(part, self.trial.tested if tested else None)
        place = (folder / ("images" if data == "lspet" else "JPEGImages")).resolve()
        labels = replace(
            labels, images=tuple(replace(i, name=str(place / i.name), path=place / i.name) for i in images)
        )
        return renamed(labels, AS_COCO) if data == "voc07" else labels

    def write(self, name: str, labels: Labels) -> Path:
        (self.out / f"{name}.json").write_text(json.dumps(to_coco(labels)))
        return self.out / f"{name}.json"

    def photos(self, data: str) -> Path:
        (folder := self.out / f"{data}-photos").mkdir(exist_ok=True)
        for image in self.split(data, tested=False).images[:UNLABELLED]:
            if not (folder / image.path.name).is_symlink():
                (folder / image.path.name).symlink_to(image.path)
        return folder

    def taught(self, method: str, more: dict[str, Any]) -> tuple[Path, float]:
        """The last model, and the processor time that its steps took."""
        (base, _, changes), model, name, seconds = method.partition(":"), self.config, self.trial.model, 0.0
        base, _, photos = base.partition("+")
        options = dict(method=base, seed=self.seed, resume=True, **more)
        options |= dict(method_options=settings(changes.split(","), method)) if changes else {}
        options |= dict(unlabelled=self.photos(photos)) if photos else {}
        for lesson in self.trial.lessons:
            name = f"{name}-{lesson.data}"
            out, timing = (self.out / f"{name}-{method}-seed{self.seed}{suffix}" for suffix in ("", ".seconds"))
            if not timing.exists():
                labels = self.split(lesson.data, tested=False)
                labels = labels.only(lesson.names or labels.names)
                labels = replace(labels, images=tuple(i for i in labels.images if i.instances)[: lesson.count])
                start, weights = time.process_time(), self.weights if model == self.config else None
                mmikl.add(model, self.write(f"{out.name}-labels", labels), out, weights=weights, **options)
                timing.write_text(str(time.process_time() - start))
            model, seconds = out, seconds + float(timing.read_text())
        return model, seconds

    def scored(self, model: Path, data: str) -> tuple[Scores, Labels]:
        opened = open_model(model, self.weights if model == self.config else None)
        truth = task_of(opened).data.usable(self.split(data, tested=True), opened, Framing())
        predicted = task_of(opened).evaluation.predict(opened, truth, choose_device(None))
        return task_of(opened).evaluation.score(truth, predicted, "PCK@0.1" if truth.keypoints else "AP50"), predicted

    def measured(self, method: str, more: dict[str, Any]) -> dict[str, Any]:
        model, seconds = (self.config, None) if method == "before" else self.taught(method, more)
        old = open_model(self.config, self.weights).labels.names
        scores, predicted = self.scored(model, self.trial.kept)
        row: dict[str, Any] = {"old": scores.mean(old), "new": [], "false alarms": None, "seconds": seconds}
        if method != "before":
            steps = open_model(model).labels.steps[1:]
            for lesson, names in zip(self.trial.lessons, steps, strict=True):
                own = scores if lesson.data == self.trial.kept else self.scored(model, lesson.data)[0]
                row["new"].append(own.mean(names))
            if foreign := {name for step in steps for name in step} - set(self.split(self.trial.kept, True).names):
                sure = [i for _, i in predicted.instances() if i.category in foreign and (i.score or 0) > CONFIDENT]
                row["false alarms"] = len(sure) / len(predicted.images)
        return row

    def row(self, name: str, method: str, more: dict[str, Any]) -> list[str]:
        saved = self.out / f"{name}-{method}-seed{self.seed}.row.json"
        if not saved.exists():
            saved.write_text(json.dumps(self.measured(method, more)))
        old, new, alarms, seconds = json.loads(saved.read_text()).values()
        counted = ["-" if value is None else format(value, form) for value, form in ((alarms, ".3f"), (seconds, ".0f"))]
        return [method, f"{old:.1f}", ", ".join(f"{value:.1f}" for value in new) or "-", *counted]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trial", choices=TRIALS)
    parser.add_argument("models", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", help="by default, the usual ones for this trial")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validate", action="store_true", help="score on a fifth of the training images")
    parser.add_argument("--options", nargs="+", metavar="K=V", help="of mmikl.add, such as epochs=4; use another --out")
    args = parser.parse_args()
    trial, out = TRIALS[args.trial], args.out / "validate" if args.validate else args.out
    course, more = (
        Course(trial, args.models, args.data, out, args.seed, args.validate),
        settings(args.options, "") or {},
    )
    rows = [course.row(args.trial, method, more) for method in ("before", *(args.methods or trial.methods.split()))]
    title = f"{args.trial}, on {torch.get_num_threads()} threads"
    Table(title, ("method", "old", "new", "false alarms", "seconds"), rows).print()


if __name__ == "__main__":
    with reporting_errors():
        main()
