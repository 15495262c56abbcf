"""Learns a real data set in steps, and scores every method's last model on the test images.

    python benchmarks/accuracy.py xray DATA --out runs/xray

A method may also be `joint-N`, for N epochs; `keep-absent`, which learns only from the images that show no old class;
`keep-absent-unlabelled`, which gets the others without labels; or have options, as in `keep:Recall.weight=0`.
`together` trains one model on the steps' own files, and `naive` on those files concatenated, where every missing box is
background. `replay` is the default `add` with the earlier files too. In `replay-unfilled` the student marks nothing.
`second` learns the second step's labels alone. `merge` joins it to the first model on all training images, unlabelled,
and `merge-lock` makes a stock model of `lock`'s. `merge-N` has N epochs.

docs/results.md describes the sets and how DATA is laid out. Finished models in --out are reused, and an unfinished
one is resumed.
"""

import argparse
import json
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import mmikl
from mmikl.annotations.records import Labels
from mmikl.cli.exits import reporting_errors
from mmikl.cli.options import settings
from mmikl.formats.coco import from_coco, to_coco
from mmikl.formats.reading import read_labels
from mmikl.report.tables import Table

SMALL = Path(__file__).resolve().parents[1] / "configs" / "small"


@dataclass(frozen=True)
class Benchmark:
    """Each step's split and names, of which the last step has all that are left, and the commands' options."""

    splits: Sequence[str]
    names: Sequence[str]
    test: str
    methods: str
    train: dict[str, Any] = field(default_factory=dict)
    add: dict[str, Any] = field(default_factory=dict)
    #: Enough for as many updates as all the steps take together.
    joint_epochs: int | None = None
    #: How many images each later step learns from, if not all.
    few: int | None = None
    #: Whether the images are dealt out, so that none is in the files of two steps.
    apart: bool = False


XRAY = (
    "nasion orbitale subspinale supramentale pogonion gnathion lower_incisal_incision soft_tissue_pogonion "
    "posterior_nasal_spine articulare"
)
PEOPLE = ["train_a", "train_b"], ["right_ankle left_knee left_ankle left_shoulder left_elbow left_wrist neck"], "test"
XRAY_STEPS = [XRAY, "sella porion menton", "gonion upper_incisal_incision", "upper_lip lower_lip"]
VOC = ["trainval"] * 2, ["aeroplane bicycle bird boat bottle bus car cat chair cow"], "test"
CHESS = ["trainval"] * 2, ["black-king black-pawn black-rook white-king white-pawn white-rook"], "test"
BENCHMARKS = {
    "xray": Benchmark(["train", "test2"], [XRAY], "test1", "keep kamp finetune joint", joint_epochs=25),
    "xray-small": Benchmark(
        ["train", "test2"], [XRAY], "test1", "second merge", dict(input_size=(96, 128), epochs=15), dict(epochs=8)
    ),
    "xray-few": Benchmark(["train", "test2"], [XRAY], "test1", "keep lock", few=20),
    "xray-5step": Benchmark(["train", *["test2"] * 4], XRAY_STEPS, "test1", "keep kamp joint", joint_epochs=57),
    "xray-cgcrl": Benchmark(["train", "test2"], [XRAY], "test1", "cgcrl finetune", dict(method="cgcrl")),
    "people": Benchmark(*PEOPLE, "keep kamp-200 finetune joint", dict(input_size=128), joint_epochs=10),
    "people-rtmpose": Benchmark(
        *PEOPLE, "finetune ksd", dict(arch=SMALL / "rtmpose_r18.py", input_size=128, epochs=6), dict(epochs=6)
    ),
    "chess": Benchmark(*CHESS, "keep finetune pseudo ilod mma gm-pseudo gda gda-roi-head joint", joint_epochs=14),
    "chess-apart": Benchmark(*CHESS, "together naive joint", joint_epochs=14, apart=True),
    "chess-small": Benchmark(*CHESS, "second merge", dict(input_size=224, epochs=5), dict(epochs=5)),
    "chess-rtmdet": Benchmark(*CHESS, "finetune gm-pseudo", dict(arch=SMALL / "rtmdet_r18.py")),
    "voc": Benchmark(*VOC, "keep gda joint", joint_epochs=8),
    "voc-small": Benchmark(*VOC, "keep pseudo", dict(input_size=224, epochs=4), dict(epochs=4), joint_epochs=4),
    "cells": Benchmark(["trainval"] * 3, ["RBC", "WBC"], "test", "finetune gda", dict(epochs=4), dict(epochs=4)),
}
VARIANTS: dict[str, dict[str, Any]] = {
    "gda-roi-head": dict(method="gda", method_options={"Projection.modules": ["roi_head"]}),
    "kamp-200": dict(method="kamp", method_options={"KSD.alpha": 200, "KANet.alpha": 200}),
    "keep-absent": {},
    "keep-absent-unlabelled": {},
    "replay": dict(refine_all=True),
    "replay-unfilled": dict(refine_all=True, cfg_options={"model.step.methods.0.moments": ()}),
    "labelled-only": dict(method="kamp"),
}


def read_splits(data: Path, splits: Sequence[str]) -> Labels:
    """All the labels of some splits, from a VOC folder or from a COCO file whose images have a ``split``."""
    if not (data / "annotations.json").exists():
        parts = [read_labels(data / f"ImageSets/Main/{split}.txt") for split in dict.fromkeys(splits)]
        return replace(parts[0], images=tuple(image for part in parts for image in part.images))
    labels, entries = read_labels(data / "annotations.json"), json.loads((data / "annotations.json").read_bytes())
    files = {image["file_name"] for image in entries["images"] if image["split"] in splits}
    return replace(labels, images=tuple(image for image in labels.images if image.name in files))


def centred_error(truth: Labels, predicted: dict[str, Any], names: Sequence[str]) -> float | None:
    """The mean error in mm, less each keypoint's median offset: what is left if two splits were labelled unalike."""
    found = {image.name: each.points for image, each in from_coco(predicted, "predictions").instances()}
    pairs = [
        (found[i.name], each.points, i.spacing) for i, each in truth.instances() if set(names) <= set(found[i.name])
    ]
    gaps = np.array([[np.subtract(ours[n][:2], true[n][:2]) * mm for n in names] for ours, true, mm in pairs if mm])
    return float(np.linalg.norm(gaps - np.median(gaps, 0), axis=2).mean()) if pairs else None


class Run:
    """One seed of one benchmark, in the folder ``out``."""

    def __init__(
        self, benchmark: Benchmark, data: Path, out: Path, seed: int, shots: int | None = None, validate: bool = False
    ) -> None:
        self.benchmark, self.data, self.out, self.seed, self.shots = benchmark, data, out, seed, shots
        self.images = data / ("images" if (data / "images").is_dir() else "JPEGImages")
        self.names = read_splits(data, benchmark.splits).names
        self.groups = [group.split() for group in benchmark.names]
        self.groups.append([name for name in self.names if all(name not in group for group in self.groups)])
        out.mkdir(parents=True, exist_ok=True)
        scored = read_splits(data, benchmark.splits if validate else [benchmark.test])
        scored = replace(scored, images=scored.images[::5]) if validate else scored
        self.test, self.hidden = self.write("test", scored), {image.name for image in scored.images}

    def write(self, name: str, labels: Labels) -> Path:
        (self.out / f"{name}.json").write_text(json.dumps(to_coco(labels)))
        return self.out / f"{name}.json"

    def labels(
        self, name: str, splits: Sequence[str], groups: Sequence[Sequence[str]], step: int | None = None
    ) -> Path:
        """A file that has only these names, and only the images in which one of them is marked."""
        labels = read_splits(self.data, splits).only([each for group in groups for each in group])
        own = labels.images[step :: len(self.groups)] if self.benchmark.apart and step is not None else labels.images
        images = (image for image in own if image.instances and image.name not in self.hidden)
        return self.write(name, replace(labels, images=tuple(images)))

    def fit(self, name: str, labels: Path | list[Path], old: Path | None, options: dict[str, Any]) -> Path:
        out, start = self.out / name, time.monotonic()
        if not out.exists():
            options = {"images": self.images, "seed": self.seed, "resume": True, **options}
            mmikl.add(old, labels, out, **options) if old else mmikl.train(labels, out, **options)
            print(f"{name} took {time.monotonic() - start:.0f} s")
        return out

    def models(self, method: str) -> list[Path]:
        """The model after each step. ``joint-N`` has N epochs, and ``METHOD:K=V,K=V`` has method options."""
        splits, train = self.benchmark.splits, self.benchmark.train
        if method.startswith("joint"):
            train = train | dict(epochs=int(method[6:]) if method[6:] else self.benchmark.joint_epochs)
            return [self.fit(f"{method}-seed{self.seed}", self.labels("joint", splits, self.groups), None, train)]
        files = [self.labels(f"step{i}", [split], [self.groups[i]], i) for i, split in enumerate(splits)]
        if method in ("together", "naive"):
            given = files if method == "together" else self.concatenated(files)
            train = train | dict(epochs=self.benchmark.joint_epochs) | (dict(images=None) if method == "naive" else {})
            return [self.fit(f"{method}-seed{self.seed}", given, None, train)]
        if method == "second":
            return [self.fit(method, files[1], None, train | dict(seed=0))]
        models = [self.fit("first", files[0], None, train | dict(seed=0))]
        if method.startswith("merge"):
            return [*models, self.merged(method, models[0])]
        base, _, changes = method.partition(":")
        options = self.benchmark.add | VARIANTS.get(base, dict(method=base))
        options |= dict(method_options=settings(changes.split(","), method)) if changes else {}
        for index, labels in enumerate(files[1:] if method != "first" else [], 1):
            name = f"{method}-{index}-seed{self.seed}"
            if self.benchmark.few:
                labels = self.few_of(labels, self.benchmark.few)[0]
            if self.shots:
                name, (labels, folder) = f"{name}-{self.shots}shot", self.few_of(labels, self.shots)
                options |= {} if method == "labelled-only" else dict(unlabelled=folder)
            if "absent" in base:
                labels, folder = self.without_old_objects(labels, index)
                options |= dict(unlabelled=folder) if base.endswith("unlabelled") else {}
            earlier = files[:index] if base.startswith("replay") else []
            models.append(self.fit(name, [*earlier, labels], models[-1], options))
        return models

    def merged(self, method: str, first: Path) -> Path:
        out, variant = self.out / f"{method}-seed{self.seed}", method[6:]
        if not out.exists():
            models = self.models("lock")[-1:] if variant == "lock" else [first, *self.models("second")]
            images, start = self.linked(self.labels("joint", self.benchmark.splits, self.groups)), time.monotonic()
            options: dict[str, Any] = self.benchmark.add | (dict(epochs=int(variant)) if variant.isdecimal() else {})
            mmikl.merge(*models, unlabelled=images, out=out, seed=self.seed, resume=True, **options)
            print(f"{out.name} took {time.monotonic() - start:.0f} s")
        return out

    def concatenated(self, files: Sequence[Path]) -> Path:
        """One file with every entry of these. An image that two of them have is there twice, under two names."""
        parts, images = [read_labels(file) for file in files], []
        for file, part in zip(files, parts, strict=True):
            folder = self.linked(file).resolve()
            images += [replace(image, name=str(folder / image.name)) for image in part.images]
        names = tuple(name for part in parts for name in part.categories)
        return self.write("naive", Labels("naive", tuple(images), names))

    def linked(self, file: Path) -> Path:
        """A folder of links to a label file's images."""
        folder = file.with_suffix("")
        folder.mkdir(exist_ok=True)
        for image in read_labels(file).images:
            if not (folder / image.name).is_symlink():
                (folder / image.name).symlink_to((self.images / image.name).resolve())
        return folder

    def without_old_objects(self, file: Path, step: int) -> tuple[Path, Path]:
        """A file with those of a step's images that show no old class, and a folder of links to all of them."""
        labels, old = read_labels(file), {name for group in self.groups[:step] for name in group}
        showing = {image.name for image in read_splits(self.data, self.benchmark.splits).images if image.names & old}
        others = replace(labels, images=tuple(image for image in labels.images if image.name not in showing))
        return self.write(f"{file.stem}-absent", others), self.linked(file)

    def few_of(self, file: Path, count: int) -> tuple[Path, Path]:
        """A file with a few of a step's images, drawn by the seed, and a folder of links to all of them."""
        labels, folder = read_labels(file), self.linked(file)
        drawn = random.Random(self.seed).sample(labels.images, count)
        few = replace(labels, images=tuple(image for image in labels.images if image in drawn))
        return self.write(f"{file.stem}-{count}shot-{self.seed}", few), folder

    def row(self, method: str) -> dict[str, str]:
        """The last model's mean score on each step's labels and on all, and its confidence in the first keypoints."""
        model = self.models(method)[-1]
        scores = mmikl.evaluate(model, self.test, images=self.images).scores
        means = {f"step {index}": scores.mean(group) for index, group in enumerate(self.groups)}
        means[f"all, {scores.measure}"] = scores.mean()
        if read_labels(self.test).keypoints:
            predicted = mmikl.predict(model, self.images, boxes=self.test)
            found = predicted["annotations"]
            means["confidence"] = fmean(s for each in found for s in each["keypoint_scores"][: len(self.groups[0])])
            if scores.measure == "MRE (mm)":
                means["last step, centred"] = centred_error(read_labels(self.test), predicted, self.groups[-1])
        return {"model": method} | {key: "-" if mean is None else f"{mean:.2f}" for key, mean in means.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", help="by default, the usual ones for this benchmark")
    parser.add_argument("--seed", type=int, default=0, help="of the later steps, which share one first model")
    parser.add_argument("--shots", type=int, help="label only this many images in each later step")
    parser.add_argument("--validate", action="store_true", help="score on a fifth of the training images")
    parser.add_argument("--train", nargs="+", metavar="K=V", help="options of mmikl.train; use another --out")
    parser.add_argument("--add", nargs="+", metavar="K=V", help="options of mmikl.add; use another --out")
    args = parser.parse_args()
    benchmark, out = BENCHMARKS[args.benchmark], args.out / "validate" if args.validate else args.out
    train, add = settings(args.train, "--train") or {}, settings(args.add, "--add") or {}
    benchmark = replace(benchmark, train=benchmark.train | train, add=benchmark.add | add)
    run = Run(benchmark, args.data, out, args.seed, args.shots, args.validate)
    rows = [run.row(method) for method in ("first", *(args.methods or benchmark.methods.split()))]
    Table(args.benchmark, tuple(rows[0]), [list(row.values()) for row in rows]).print()


if __name__ == "__main__":
    with reporting_errors():
        main()
