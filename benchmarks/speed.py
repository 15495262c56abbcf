"""Times training per image, data loading included, beside stock MMPose or MMDetection fine-tuning.

Every side trains the same model on the same drawn images with the same batch and augmentation, in a process of its
own. The stock side is as its host ships it. `finetune` is the same work in mmikl's memory layout, precision,
optimiser and allocator, so what a method gains beyond that is its own. A default method's work before the loop is
counted in, spread over the shortest default schedule. A locked detector's negatives are counted, and making them is
not. The cache of decoded images is off; scaling.py shows its
memory.

    python benchmarks/speed.py --json speed.json
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

import mmikl
from mmikl.core.config_text import read_config, with_overrides
from mmikl.openmmlab.devices import choose_device
from mmikl.registry import type_name
from mmikl.step.allocator import reusing_memory
from mmikl.step.train import running
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of

WARM_UP = 2


class Finished(Exception):
    """Enough iterations have been timed."""


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(Hook):
    """Notes when each iteration ends. The gaps between those moments include loading the next batch."""

    priority = "HIGH"  # ahead of the step's own hook, so that its preparation falls between the first two moments

    def __init__(self, iterations: int) -> None:
        self.iterations = iterations
        self.moments: list[float] = []

    def before_train(self, runner: Runner) -> None:
        if hasattr(runner.model, "step"):
            runner.model.step.teacher  # noqa: B018  # reading its file does not grow with the data
        self.moments.append(now())

    def before_train_epoch(self, runner: Runner) -> None:
        self.moments.append(now())

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.moments.append(now())
        if batch_idx + 1 == WARM_UP + self.iterations:
            raise Finished


def peak_memory(device: torch.device) -> float:
    """In MB: the process's on a CPU, PyTorch's on a GPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def measure(config: dict[str, Any], device: torch.device, iterations: int) -> dict[str, float]:
    """Seconds per image in the loop and before it, and the peak memory."""
    from mmikl.pose.methods import association_net

    # The briefly trained teacher's points lie anywhere, and a KA-Net that reaches none of them would be left out.
    association_net.REACH = 10_000
    watch, ours = Stopwatch(iterations), "step" in config["model"]
    with reusing_memory() if ours else nullcontext(), running(config, device) as runner:
        runner.register_hook(watch)
        try:
            runner.train()
        except Finished:
            loader, (start, prepared, *ends) = runner.train_dataloader, watch.moments
        kanet = runner.model.step.state_dict().get("KANet") if ours else None
    if kanet is not None and not kanet["nets"]:
        raise RuntimeError("KA-Net was left out, so this is not KAMP's time.")
    loop = (ends[-1] - ends[WARM_UP - 1]) / iterations / config["train_dataloader"]["batch_size"]
    return dict(loop=loop, before=(prepared - start) / len(loader.dataset), memory=peak_memory(device))


def keypoint_files(folder: Path, count: int) -> list[Path]:
    """The old labels, the new ones and all, on the same drawn images."""
    from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures

    paths = []
    for name, keypoints in dict(old=UPPER_BODY, new=LEGS, all=UPPER_BODY + LEGS).items():
        paths.append(write_figures(folder / f"{name}.json", count, keypoints, seed=0))
        coco = json.loads(paths[-1].read_text())
        for annotation, image in zip(coco["annotations"], coco["images"], strict=True):
            annotation["bbox"] = [0, 0, image["width"], image["height"]]  # the stock dataset needs one
        paths[-1].write_text(json.dumps(coco))
    return paths


def box_files(folder: Path, count: int) -> list[Path]:
    from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes

    groups = dict(old=OLD_SHAPES, new=NEW_SHAPES, all=OLD_SHAPES + NEW_SHAPES)
    return [write_shapes(folder / f"{name}.json", max(count, 4), names, seed=0) for name, names in groups.items()]


@dataclass(frozen=True)
class Subject:
    """``before`` is how often a default's preparation counts per epoch."""

    files: Callable[[Path, int], list[Path]]
    batch_size: int
    input_size: tuple[int, int] | None
    before: float


# A detector's shortest schedule is 6 epochs, from 336 images on. `add` also surveys 100 of them, from one side of two.
POSE, DET = Subject(keypoint_files, 4, (192, 256), 1 / 10), Subject(box_files, 2, None, (1 + 100 / 336 / 2) / 6)
METHODS = {"default-pose": POSE, "lock-pose": POSE, "kamp": POSE, "default-det": DET, "lock-det": DET, "gda": DET}
# The default where it trains the backbone, and where the images show the old classes. pretrained.py times the rest.
DEFAULTS = {"default-pose": ("FreezeEarly", "Follow"), "default-det": ("FreezeEarly", "Recall")}


def make_configs(subject: Subject, methods: list[str], args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """The stock config and each method's, from one briefly trained first model."""
    batch_size = args.batch_size or subject.batch_size
    quick: dict[str, Any] = dict(batch_size=batch_size, hold_out=0, epochs=1, device=args.device, trust_boxes=True)
    quick |= dict(precision=args.precision, cfg_options={"model.backbone.init_cfg": None}, lr=1e-6)
    old, new, everything = subject.files(folder, batch_size)
    size = tuple(args.input_size) if args.input_size else subject.input_size
    first = mmikl.train(old, folder / "first", arch=args.arch, input_size=size, **quick)
    mmikl.add(first, new, folder / "grown", method="finetune", **quick)

    tuned, task = read_config(folder / "grown.work" / "step.py"), task_of(open_model(first))
    batches = WARM_UP + args.iterations + 1  # the last iteration would include the methods' one-off `finish`
    tuned["train_dataloader"]["dataset"]["indices"] = list(range(batch_size)) * batches
    tuned["train_dataloader"]["dataset"]["pipeline"][0]["megabytes"] = 0  # one batch over and over would flatter it
    stock = deepcopy({key: value for key, value in tuned.items() if key not in ("custom_hooks", "custom_imports")})
    stock |= dict(model=read_config(folder / "grown" / "config.py")["model"], load_from=str(folder / "grown/model.pth"))
    stock["optim_wrapper"]["optimizer"].pop("fused", None)
    dataset = stock["train_dataloader"]["dataset"]
    dataset |= dict(type="CocoDataset", ann_file=str(everything), data_root=str(folder))
    dataset["pipeline"][0] = dataset["pipeline"][0]["loader"]

    configs = dict(stock=stock, finetune=tuned)
    for method in methods:
        name = task.architecture.default_method if method in DEFAULTS else method.partition("-")[0]
        parts = [
            dict(part)
            for part in task.architecture.methods[name]
            if method not in DEFAULTS or type_name(part) in DEFAULTS[method]
        ]
        if method == "gda":  # so that the second backward pass runs even where this teacher finds no old object
            parts = [parts[0], {**parts[1], "split_rpn": True}]
        configs[method] = with_overrides(tuned, {"model.step.methods": parts})
        if name == "lock":  # its head may be a wider one
            mmikl.add(first, new, folder / "locked", method=name, **quick)
            configs[method]["model"] = read_config(folder / "locked.work" / "step.py")["model"]
    return configs


def in_new_process(function: Any, *arguments: Any) -> Any:
    """A child's peak memory starts from its parent's, so the parent trains nothing itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(subject: Subject, methods: list[str], args: argparse.Namespace) -> dict[str, dict[str, float]]:
    """Each method's median time and memory over the stock side's."""
    with tempfile.TemporaryDirectory() as folder:
        configs = in_new_process(make_configs, subject, methods, args, Path(folder))
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in configs}
        for _ in range(args.repeats):
            for name, config in configs.items():
                run = in_new_process(measure, config, choose_device(args.device), args.iterations)
                before = subject.before * run["before"] if name.startswith("default") else 0
                runs[name].append(dict(time=run["loop"] + before, before=before, memory=run["memory"]))
    typical = {name: {key: median(run[key] for run in each) for key in each[0]} for name, each in runs.items()}
    ratios = {name: {k: own[k] / typical["stock"][k] for k in ("time", "memory")} for name, own in typical.items()}
    for name, own in typical.items():
        spread = ", ".join(f"{1000 * run['time']:.0f}" for run in runs[name])
        print(
            f"{name:12} {1000 * own['time']:.0f} ms per image ({spread}; {1000 * own['before']:.0f} before the loop), "
            f"{own['memory']:.0f} MB: {ratios[name]['time']:.2f} and {ratios[name]['memory']:.2f} times",
            flush=True,
        )
    return {name: ratios[name] for name in methods}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", type=Path, help="write the ratios here")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--arch", default="resnet18", help="a preset or a stock config")
    parser.add_argument("--input-size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--iterations", type=int, default=15)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--precision", default="auto", help="of mmikl's sides; the stock side is always float32")
    parser.add_argument("--device")
    args = parser.parse_args()
    ratios: dict[str, dict[str, float]] = {}
    for subject in (POSE, DET):
        if methods := [method for method in args.methods if METHODS[method] is subject]:
            ratios |= compare(subject, methods, args)
    if args.json:
        args.json.write_text(json.dumps(ratios, indent=1))


if __name__ == "__main__":
    main()
