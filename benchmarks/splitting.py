"""Splits a class with `add --drop`: a detector that knows "pawn" learns the black and the white one.

    python benchmarks/splitting.py DATA --out runs/split

DATA is the chess set, as for accuracy.py. The step's file boxes nothing but the pawns.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from accuracy import BENCHMARKS, Run

import mmikl
from mmikl.cli.exits import reporting_errors
from mmikl.formats.reading import read_labels
from mmikl.report.tables import Table, cell

PAWNS = ("black-pawn", "white-pawn")


def with_one_pawn(run: Run, file: Path) -> Path:
    labels = read_labels(file)
    names = (*(name for name in labels.categories if name not in PAWNS), "pawn")
    instances = (replace(each, category="pawn") if each.category in PAWNS else each for _, each in labels.instances())
    return run.write(f"{file.stem}-one-pawn", replace(labels.with_instances(instances), categories=names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    benchmark = BENCHMARKS["chess-small"]
    run = Run(benchmark, args.data, args.out, seed=0)
    whole = run.labels("joint", benchmark.splits, run.groups)
    old = run.fit("one-pawn", with_one_pawn(run, whole), None, benchmark.train)
    new = run.fit("two-pawns", run.labels("pawns", benchmark.splits, [PAWNS]), old, benchmark.add | dict(drop=["pawn"]))
    others, rows = [name for name in run.names if name not in PAWNS], []
    for model, test in ((old, with_one_pawn(run, run.test)), (new, run.test)):
        scores = mmikl.evaluate(model, test, images=run.images).scores
        rows.append([model.name, *(cell(scores.mean(names)) for names in (others, ["pawn"], PAWNS[:1], PAWNS[1:]))])
    Table("AP50", ("model", "other pieces", "pawn", *PAWNS), rows).print()


if __name__ == "__main__":
    with reporting_errors():
        main()
