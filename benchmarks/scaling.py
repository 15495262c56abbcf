"""Adds labels with the default method to some drawn images and to ten times as many.

    python benchmarks/scaling.py

The network is the tiny preset, beside which any cost that grows with the data shows most. The time is that of the
second epoch, and the memory the peak of the whole `add`.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from speed import in_new_process, now, peak_memory

import mmikl
from mmikl.registry import HOOKS
from mmikl.report.tables import Table

MOMENTS: list[float] = []


@HOOKS.register_module()
class EpochWatch(Hook):
    priority = "VERY_HIGH"  # ahead of the checkpoint

    def before_train_epoch(self, runner: Runner) -> None:
        MOMENTS.append(now())

    after_train_epoch = before_train_epoch


def draw(task: str, folder: Path, count: int) -> list[Path]:
    """A few images with the old labels, and ``count`` with the new ones."""
    from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes
    from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures

    if task == "pose":
        return [
            write_figures(folder / "old.json", 8, UPPER_BODY, 0),
            write_figures(folder / "new.json", count, LEGS, 1),
        ]
    return [
        write_shapes(folder / "old.json", 8, OLD_SHAPES, 0),
        write_shapes(folder / "new.json", count, NEW_SHAPES, 1),
    ]


def measure(task: str, count: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        old, new = draw(task, Path(folder), count)
        first = mmikl.train(old, Path(folder, "first"), arch="tiny", epochs=1, device="cpu")
        watched = {"default_hooks.watch": dict(type="mmikl.EpochWatch")}
        mmikl.add(first, new, Path(folder, "new"), epochs=2, batch_size=8, device="cpu", cfg_options=watched)
    return MOMENTS[-1] - MOMENTS[-2], peak_memory(torch.device("cpu"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=240)
    count, rows = parser.parse_args().images, []
    for task in ("pose", "det"):
        (few, small), (many, large) = (in_new_process(measure, task, n) for n in (count, 10 * count))
        rows.append([task, f"{few:.1f} s, {small:.0f} MB", f"{many:.1f} s, {large:.0f} MB", f"{many / few:.1f}"])
    Table("One epoch", ("task", f"{count} images", f"{10 * count} images", "times"), rows).print()


if __name__ == "__main__":
    main()
