"""Compares the keypoint methods on the ISBI 2015 X-rays, at a small input size, through `mmikl.compare`.

    python benchmarks/baselines.py sweep DATA --out runs/sweep     # two steps, each weight swept
    python benchmarks/baselines.py 5step DATA --out runs/5step     # five steps, three seeds

DATA is laid out as for accuracy.py. Repeat the command to resume.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from accuracy import SMALL, XRAY, read_splits

import mmikl
from mmikl.cli.exits import reporting_errors
from mmikl.formats.coco import to_coco

ARCH = str(SMALL / "heatmap_r18-3stage.py")
LATER = [
    "sella porion menton",
    "gonion upper_incisal_incision",
    "upper_lip lower_lip",
    "subnasale anterior_nasal_spine",
]
# The weights were swept at these, so they are not left to the recipe.
SWEPT_AT: dict[str, Any] = dict(lr=2e-3, batch_norm="update")
LATER_EPOCHS = 18
#: Where each method's sweep starts. It goes up by three decades.
LOWEST: dict[str, dict[str, float]] = {
    "finetune": {},
    "freeze": {},
    "ewc": {"EWC.weight": 100},
    "rw": {"RW.weight": 0.1},
    "mas": {"MAS.weight": 1},
    "afec": {"AFEC.expansion_weight": 1},
    "lwf": {"LwF.alpha": 0.2},
    "cpr": {"CPR.beta": 0.001},
    "wf": {"LwF.alpha": 2},
    "sfd": {"SFD.alpha": 0.1},
    "gbd": {"GBD.alpha": 0.1},
    "mse": {"MSE.alpha": 0.1},
    "pseudo": {"PseudoKeypoints.weight": 0.01},
    "ksd": {"KSD.alpha": 1},
    "kamp": {"KSD.alpha": 1, "KANet.alpha": 1},
    "joint": {},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", choices=["sweep", "5step"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of 5step")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    def source(split: str) -> dict[str, Path]:
        (args.out / f"{split}.json").write_text(json.dumps(to_coco(read_splits(args.data, [split]))))
        return dict(labels=args.out / f"{split}.json", images=args.data / "images")

    later = [" ".join(LATER)] if args.run == "sweep" else LATER
    train, steps = [source("train"), *[source("test2")] * len(later)], [names.split() for names in (XRAY, *later)]
    protocol = dict(arch=ARCH, train=train, val=0.1, test=source("test1"), steps=steps)
    config: dict[str, Any] = dict(protocol=protocol, step=SWEPT_AT)
    if args.run == "sweep":
        config["variants"] = {method: dict(method_options=options) for method, options in LOWEST.items()}
        config["protocol"]["observers"] = ["ewc", "mas", "rw"]
        result = mmikl.compare(config, args.out, methods=args.methods or (), sweep=[1, 10, 100, 1000])
    else:
        config |= dict(step=SWEPT_AT | dict(epochs=LATER_EPOCHS), first_step=dict(epochs=None))
        methods = args.methods or ["finetune", "lwf", "ksd", "kamp", "joint"]
        result = mmikl.compare(config, args.out, methods=methods, seeds=args.seeds)
    for table in result.tables.values():
        table.print()


if __name__ == "__main__":
    with reporting_errors():
        main()
