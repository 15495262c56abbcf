"""Compares the images that `mmikl pick` chooses with random ones, as the labelled images of a second step.

    python benchmarks/picking.py xray DATA --out runs/pick-xray --counts 1 5
    python benchmarks/picking.py chess DATA --out runs/pick-chess --counts 20

DATA and --out are as for accuracy.py. The first model picks among the second step's images, of whose labels it knows
nothing. Each choice is scored by the new labels of the model that `add` makes from it, on the test images. For
keypoints, the other images are `--unlabelled`.

--labeller trains no second model. It scores the points that the default labeller gives to those other images.
"""

import argparse
import random
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import torch
from accuracy import BENCHMARKS, Run

import mmikl
from mmikl.annotations.options import LabelOptions
from mmikl.annotations.records import Labels
from mmikl.cli.exits import reporting_errors
from mmikl.cli.options import settings
from mmikl.core.label_files import open_labels
from mmikl.core.point_scoring import score_keypoints
from mmikl.formats.reading import read_labels
from mmikl.openmmlab.devices import choose_device
from mmikl.pose.lowshot.chain import located, scene_of
from mmikl.pose.lowshot.tables import point_table, points_of
from mmikl.registry import LABELLERS
from mmikl.report.tables import Table, cell
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of

#: From the name of a choice and its images' names.
Score = Callable[[str, Collection[str]], float | None]


def model_score(run: Run, first: Path, pool: Labels, folder: Path) -> Score:
    def score(name: str, chosen: Collection[str]) -> float | None:
        few = run.write(name, replace(pool, images=tuple(image for image in pool.images if image.name in chosen)))
        options = dict(hold_out=0) | run.benchmark.add | (dict(unlabelled=folder) if pool.keypoints else {})
        return mmikl.evaluate(run.fit(name, few, first, options), run.test, images=run.images).scores.mean(pool.names)

    return score


def labeller_score(run: Run, first: Path, file: Path) -> Score:
    old = open_model(first)
    pool = task_of(old).data.usable(open_labels(file, LabelOptions(images=run.images)), old, Framing())
    scene = scene_of(pool, pool.names, None, old, choose_device(None))
    truth = point_table([instance for _, instance in pool.instances()], pool.names)
    labellers = [LABELLERS.build(dict(type=name)) for name in ("shape", "dino")]
    for labeller in labellers:
        labeller.look(scene)

    def score(name: str, chosen: Collection[str]) -> float | None:
        shown = torch.tensor([image.name in chosen for image, _ in pool.instances()])[:, None, None]
        guess = located(labellers, truth[..., :2].where(shown, torch.nan))
        tables = truth.where(~shown, torch.nan), guess.table
        hidden, found = (pool.with_points(points_of(table, pool.names)) for table in tables)
        return score_keypoints(hidden, found).mean()

    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["xray", "chess"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--counts", type=int, nargs="+", required=True, help="how many images are labelled")
    parser.add_argument("--draws", type=int, default=3, help="how many random choices to score")
    parser.add_argument("--labeller", action="store_true")
    parser.add_argument("--train", nargs="+", metavar="K=V", help="options for the first model")
    parser.add_argument("--add", nargs="+", metavar="K=V", help="options for the second")
    args = parser.parse_args()
    changes: dict[str, Any] = dict(train=settings(args.train, "--train") or {}, add=settings(args.add, "--add") or {})
    run = Run(replace(BENCHMARKS[args.benchmark], **changes), args.data, args.out, seed=0)
    first, file = run.models("first")[0], run.out / "step1.json"
    pool, folder = read_labels(file), run.linked(file)
    score = labeller_score(run, first, file) if args.labeller else model_score(run, first, pool, folder)
    names, rows = [image.name for image in pool.images], []
    for count in args.counts:
        with TemporaryDirectory() as scratch:
            picked = [image.name for image in mmikl.pick(first, folder, count, Path(scratch, "picked")).images]
        ours = score(f"picked-{count}", picked)
        drawn = [score(f"drawn-{count}-{s}", random.Random(s).sample(names, count)) for s in range(args.draws)]
        scored = [each for each in drawn if each is not None]
        lower = sum(ours is not None and each < ours for each in scored)
        rows.append([str(count), cell(ours), ", ".join(map(cell, drawn[:3])), cell(fmean(scored)), str(lower)])
    columns = "labelled", "picked", "first three draws", f"mean of {args.draws} draws", "draws below picked"
    Table(args.benchmark, columns, rows).print()


if __name__ == "__main__":
    with reporting_errors():
        main()
