"""Compares the readings of CMRM on the ISBI 2015 X-rays, with joint training and template matching.

    python benchmarks/cgcrl.py partial-images DATA --out runs/cgcrl-images
    python benchmarks/cgcrl.py partial-labels DATA --out runs/cgcrl-labels

DATA is laid out as for accuracy.py. Repeat the command to resume.
"""

import argparse
import math
from pathlib import Path
from statistics import fmean, median
from typing import Any

import cv2
import numpy as np
import torch
from accuracy import BENCHMARKS, Run, read_splits
from sklearn.metrics import roc_auc_score

import mmikl
from mmikl.annotations.options import LabelOptions
from mmikl.annotations.records import Labels, Point
from mmikl.cgcrl.pictures import OVERSAMPLING
from mmikl.cli.exits import reporting_errors
from mmikl.core.label_files import open_labels
from mmikl.core.model_dir import Model
from mmikl.core.splits import cropped
from mmikl.networks.building import load_network
from mmikl.openmmlab.devices import choose_device
from mmikl.report.tables import Table, cell
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of

CROP = (0.5, 0.7)
METHODS = {
    "partial-images": ["cgcrl", "cgcrl-labels", "cgcrl-episodes", "cgcrl-paste", "finetune", "joint"],
    "partial-labels": ["cgcrl", "cgcrl-episodes", "finetune"],
}
#: Of each step on partial images. `joint` gets as many as both.
EPOCHS = 20


def matched(model: Model, labels: Labels) -> Labels:
    """Template matching with the model's prompts: where one of them correlates best, summed over the levels."""
    agent: Any = load_network(model.config, model.weights)
    strides, crop, results = agent.environment.strides, agent.environment.crop, []
    prompts = agent.library.crops().numpy()
    for image, instance in labels.instances():
        levels = [level.float().numpy() for level in agent.picture(image, instance).levels]
        halved = [cv2.resize(level, None, fx=1 / OVERSAMPLING, fy=1 / OVERSAMPLING) for level in levels]
        padded = [np.pad(level, crop // 2) for level in halved]
        points = {}
        for name, own in zip(agent.landmarks, prompts, strict=True):
            totals = [
                sum(
                    map(
                        _correlation,
                        padded,
                        prompt,
                        strides,
                        [strides[-1]] * len(strides),
                        [halved[-1].shape] * len(strides),
                    )
                )
                for prompt in own
            ]
            best = np.max(totals, 0)
            y, x = np.unravel_index(best.argmax(), best.shape)
            place = agent.view(image, instance).to_image(torch.tensor([float(x), float(y)]) * strides[-1]).tolist()
            points[name] = Point(place[0], place[1], 2, float(best.max()))
        results.append(points)
    return labels.with_points(results)


def _correlation(padded: np.ndarray, prompt: np.ndarray, stride: float, finest: float, shape: tuple[int, int]) -> Any:
    """Over what the prompt shows, on a grid of the finest stride."""
    scores = cv2.matchTemplate(padded, prompt, cv2.TM_CCOEFF_NORMED, mask=(prompt > 0).astype(np.uint8))
    scaling = np.eye(2, 3) * stride / finest
    return cv2.warpAffine(
        np.nan_to_num(scores, posinf=0, neginf=0), scaling, shape[::-1], borderMode=cv2.BORDER_REPLICATE
    )


def errors(truth: Labels, found: Labels, names: list[str]) -> list[float]:
    return [
        math.dist(true.points[name][:2], guess.points[name][:2]) * (image.spacing or 1)
        for (image, true), (_, guess) in zip(truth.instances(), found.instances(), strict=True)
        for name in names
    ]


def auroc(parts: Labels, found: Labels) -> float:
    """How well the score tells the landmarks that a crop shows from those that it does not."""
    pairs = zip(parts.instances(), found.instances(), strict=True)
    rows = [
        (name in part.points, point.score) for (_, part), (_, guess) in pairs for name, point in guess.points.items()
    ]
    return float(roc_auc_score(*zip(*rows, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocol", choices=METHODS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+")
    args = parser.parse_args()

    run = Run(BENCHMARKS["xray-cgcrl"], args.data, args.out, seed=0)
    test = open_labels(run.test, LabelOptions(images=run.images))
    (old, new), parts = run.groups, cropped(test, CROP, seed=0)

    def trained(method: str) -> Model:
        if args.protocol == "partial-labels":
            return open_model(run.models(method)[-1])
        if method == "first":
            return open_model(args.out / "step0")
        *train, tested = (
            dict(labels=run.write(split, read_splits(args.data, [split])), images=run.images)
            for split in ("train", "test2", "test1")
        )
        protocol = dict(arch="cgcrl", train=train, test=tested, steps=[old, new], crop=CROP)
        step = dict(method=method, epochs=EPOCHS * (2 if method == "joint" else 1))
        return open_model(mmikl.run_protocol(dict(protocol=protocol, step=step), args.out, resume=True).model)

    def row(name: str, model: Model, predict: Any) -> list[str]:
        found = predict(model, test)
        groups = [errors(test, found, group) for group in (old, new) if group[0] in model.labels.names]
        both = [error for group in groups for error in group]
        means = [*map(fmean, groups), None][:2]
        return [name, *map(cell, [*means, fmean(both), median(both), auroc(parts, predict(model, parts))])]

    def walked(model: Model, labels: Labels) -> Labels:
        return task_of(model).evaluation.predict(model, labels, choose_device(None))

    models = {method: trained(method) for method in args.methods or METHODS[args.protocol]}
    rows = [row(name, model, walked) for name, model in {"first": trained("first"), **models}.items()]
    if "cgcrl" in models and args.protocol == "partial-images":
        rows.append(row("template matching", models["cgcrl"], matched))
    Table("Errors on whole images in mm", ("model", "old", "new", "all", "median", "AUROC on crops"), rows).print()


if __name__ == "__main__":
    with reporting_errors():
        main()
