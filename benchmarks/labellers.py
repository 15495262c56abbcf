"""Measures each labeller's own error, on the images that it labels in the second step of a benchmark.

    python benchmarks/labellers.py xray DATA --out runs/xray

DATA and --out are as for accuracy.py, whose first model is used. The test images are not.
"""

import argparse
from pathlib import Path
from statistics import fmean

import torch
from accuracy import BENCHMARKS, Run

from mmikl.cli.exits import reporting_errors
from mmikl.core.label_files import open_labels
from mmikl.core.point_scoring import score_keypoints
from mmikl.core.splits import few_shots, sample_of
from mmikl.openmmlab.devices import choose_device
from mmikl.pose.lowshot import Labeller
from mmikl.pose.lowshot.chain import located, scene_of
from mmikl.pose.lowshot.tables import point_table, points_of
from mmikl.registry import LABELLERS
from mmikl.report.tables import Table, cell
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import task_of

SHOTS, DRAWS, MOST_IMAGES = (1, 5, 10), 3, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=["xray", "people"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--labellers", nargs="+", default=["shape", "cc2d", "shape+cc2d", "dino", "shape+dino"])
    args = parser.parse_args()
    run = Run(BENCHMARKS[args.benchmark], args.data, args.out, seed=0)
    old = open_model(run.models("first")[0])
    labels = task_of(old).data.usable(
        open_labels(run.out / "step1.json", StepOptions(images=run.images)), old, Framing()
    )
    labels = sample_of(labels, MOST_IMAGES)
    scene = scene_of(labels, labels.names, None, old, choose_device(None))
    truth = point_table([instance for _, instance in labels.instances()], labels.names)

    torch.manual_seed(0)
    ready: dict[str, Labeller] = {}
    for name in dict.fromkeys(name for chain in args.labellers for name in chain.split("+")):
        ready[name] = LABELLERS.build(dict(type=name))
        if ready[name].learns:
            ready[name].learn(scene)
        ready[name].look(scene)

    def score(chain: str, shots: int, draw: int) -> float:
        few = {image.path for image in few_shots(labels, shots, draw)[0].images}
        shown = torch.tensor([image.path in few for image, _ in labels.instances()])[:, None, None]
        guess = located([ready[name] for name in chain.split("+")], truth[..., :2].where(shown, torch.nan))
        hidden, found = (
            labels.with_points(points_of(t, labels.names)) for t in (truth.where(~shown, torch.nan), guess.table)
        )
        mean = score_keypoints(hidden, found, measure).mean()
        assert mean is not None
        return mean

    measure = "MRE (mm)" if args.benchmark == "xray" else "PCK@0.1"
    rows = [
        [chain, *(cell(fmean(score(chain, shots, draw) for draw in range(DRAWS))) for shots in SHOTS)]
        for chain in args.labellers
    ]
    Table(
        f"{measure}, the mean of {DRAWS} draws", ("labeller", *(f"{shots} labelled" for shots in SHOTS)), rows
    ).print()


if __name__ == "__main__":
    with reporting_errors():
        main()
