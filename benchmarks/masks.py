"""What a small Mask R-CNN keeps and learns of masks, on drawn shapes.

    python benchmarks/masks.py --out runs/masks

It learns discs and triangles, and then crosses and rings in images where the old shapes are not labelled.
"""

import argparse
from pathlib import Path
from typing import Any

import mmikl
from mmikl.cli.exits import reporting_errors
from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes

COMMON: dict[str, Any] = dict(batch_size=2, hold_out=0, device="cpu", precision="float32", overwrite=True)
#: Each second step's label file and options.
STEPS: dict[str, tuple[str, dict[str, Any]]] = {
    "finetune": ("masks", dict(method="finetune")),
    "keep": ("masks", {}),
    "keep, ImitateMasks.weight=0": ("masks", dict(method_options={"ImitateMasks.weight": 0})),
    "lock": ("masks", dict(method="lock")),
    "keep, boxes only": ("boxes", {}),
}


def report(title: str, model: Any, test: Path) -> None:
    scores = mmikl.evaluate(model, test, measure="AP (COCO)").scores
    means = (scores.mean(names, m) for names in (OLD_SHAPES, NEW_SHAPES) for m in ("AP (COCO)", "mask AP (COCO)"))
    print(f"| {title} |", " | ".join("" if mean is None else f"{mean:.1f}" for mean in means), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the images and the models")
    out = parser.parse_args().out
    old = write_shapes(out / "old.json", 120, OLD_SHAPES, seed=10, masks=True)
    new = {
        name: write_shapes(out / f"{name}.json", 100, NEW_SHAPES, 11, name == "masks") for name in ("masks", "boxes")
    }
    test = write_shapes(out / "test.json", 60, OLD_SHAPES + NEW_SHAPES, seed=12, masks=True)
    print("| Model | Old boxes | Old masks | New boxes | New masks |\n|---|---|---|---|---|")
    first = mmikl.train(old, out / "first", arch="tiny-masks", epochs=4, lr=3e-3, **COMMON)
    report("the old model", first, test)
    for index, (title, (labels, options)) in enumerate(STEPS.items()):
        grown = mmikl.add(first, new[labels], out / f"second-{index}", epochs=5, lr=2e-3, **COMMON, **options)
        report(title, grown, test)


if __name__ == "__main__":
    with reporting_errors():
        main()
