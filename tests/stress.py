"""Kills `add` at random moments, for keypoints, boxes and landmark agents, and checks what a resume makes of it.

    python tests/stress.py --kills 24

Each run replaces an earlier model. Whenever it is killed, `--out` must hold a whole model, or else the work folder must
hold the earlier one. The resumed run must end with the very weights of an unbroken one.
"""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from pkgutil import resolve_name

from children import in_child

import mmikl

os.environ.setdefault("OMP_NUM_THREADS", "1")
QUICK = dict(epochs=4, batch_size=4, device="cpu", precision="float32")


def add(model, labels, out, die_in=None, at_call=1, **options):
    """`mmikl.add` on one thread. It is killed just after that call of the function ``'owner:name'``."""
    import torch

    torch.set_num_threads(1)
    if die_in:
        owner, name = resolve_name(die_in.rpartition(":")[0]), die_in.rpartition(":")[2]
        real, calls = getattr(owner, name), iter(range(1, 10**9))

        def dying(*arguments, **keywords):
            result = real(*arguments, **keywords)
            if next(calls) == at_call:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, dying)
    mmikl.add(model, labels, out, **options)


def status_of_add(*arguments, **options):
    child = in_child(add, *arguments, **options)
    child.join()
    return child.exitcode


def same_weights(one, other):
    import torch

    a, b = (torch.load(Path(folder, "model.pth"), weights_only=True)["state_dict"] for folder in (one, other))
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def steps(folder):
    """By name: an old model, new labels and the options of `add`."""
    from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes
    from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures

    upper = write_figures(folder / "upper.json", 96, UPPER_BODY, 0)
    legs = write_figures(folder / "legs.json", 24, LEGS, 1)
    old, new = (
        write_shapes(folder / "old.json", 80, OLD_SHAPES, 0),
        write_shapes(folder / "new.json", 24, NEW_SHAPES, 1),
    )
    brief = QUICK | dict(batch_size=16, cfg_options={"train_dataloader.dataset.length": 160})
    pose = mmikl.train(upper, folder / "pose", arch="tiny", input_size=64, **QUICK | dict(epochs=8, lr=5e-3))
    det = mmikl.train(old, folder / "det", arch="tiny", **QUICK | dict(lr=3e-3))
    agent = mmikl.train(upper, folder / "agent", method="cgcrl", input_size=64, **brief)
    return {
        "keypoints, keep": (pose.path, legs, QUICK),
        "keypoints, kamp": (pose.path, legs, QUICK | dict(method="kamp", epochs=8)),
        "boxes, keep": (det.path, new, QUICK),
        "boxes, gda": (det.path, new, QUICK | dict(method="gda")),
        "agent, cgcrl": (agent.path, legs, brief),
    }


def survives(model, labels, options, unbroken, out, delay):
    """Whether a run that is killed after ``delay`` seconds loses nothing. None if it was done before then."""
    shutil.copytree(model, out)
    child = in_child(add, model, labels, out, overwrite=True, **options)
    child.join(delay)
    child.kill()
    child.join()
    if child.exitcode != -signal.SIGKILL:
        return False if child.exitcode else None
    standing = out if out.exists() else Path(f"{out}.work/replaced")
    whole = same_weights(standing, model) or same_weights(standing, unbroken)
    resumed = status_of_add(model, labels, out, overwrite=True, resume=True, **options) == 0
    return whole and resumed and same_weights(out, unbroken)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    draw, outcomes = random.Random(args.seed), []
    in_child(time.sleep, 0).join()  # so that no run is timed with the imports
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for index, (name, (model, labels, options)) in enumerate((every := steps(folder)).items(), 1):
            unbroken, start = folder / f"unbroken{index}", time.monotonic()
            if status_of_add(model, labels, unbroken, **options):
                sys.exit(f"{name}: the unbroken run failed")
            length = time.monotonic() - start
            while len(outcomes) < args.kills * index / len(every):
                delay, out = draw.uniform(0, length), Path(tempfile.mkdtemp(dir=folder), "new")
                if (outcome := survives(model, labels, options, unbroken, out, delay)) is not None:
                    outcomes.append(outcome)
                    print(
                        f"{name}: killed at {delay:.1f} of {length:.1f} s, {'right' if outcome else 'WRONG'}",
                        flush=True,
                    )
    print(f"{sum(outcomes)} of {len(outcomes)} kills ended in the right weights.")
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
