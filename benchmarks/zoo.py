"""Which of MMDetection's and MMPose's own configs `mmikl add` accepts, and whether those then train.

    python benchmarks/zoo.py --out runs/zoo

Each model is built at its full size, with random weights. `add` plans a step with the default method on a drawn image,
the model grows, and one loss and backward pass must give finite numbers. To save time the image is small, a two-stage
detector has few proposals, the learning rate is given and not measured, and no images are made for rehearsal.

Results are kept in the folder as they come. Repeat the command to go on, or to print the tables again.
"""

import argparse
import gc
import hashlib
import io
import json
import math
import multiprocessing
import re
import resource
import time
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import torch
from mmengine.logging import MessageHub
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from mmengine.utils import get_installed_path
from torch import Tensor, nn

from mmikl.core.config_text import config_text, read_config
from mmikl.core.model_dir import Model
from mmikl.det.classes import class_count
from mmikl.det.shapes import write_shapes
from mmikl.errors import InputError, SetupError, first_line
from mmikl.methods import freeze_early, whiten
from mmikl.networks.building import build_network, without_pretraining
from mmikl.networks.pipelines import prediction_dataset, prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.pose.figures import write_figures
from mmikl.registry import type_name
from mmikl.step.allocator import reusing_memory
from mmikl.step.description import describe, surveyed
from mmikl.step.method_specs import method_for
from mmikl.step.plan import Plan
from mmikl.step.request import open_request, plan_request
from mmikl.step.work_folder import set_up
from mmikl.tasks.task import Task, all_tasks, task_of

Row = dict[str, Any]

HOSTS = {"mmdet": "MMDetection", "mmpose": "MMPose"}
TRAINS, REFUSED, FAILS, TOO_LARGE, NO_MODEL = "trains", "refused", "FAILS", "too large", "no model"
OPTIONS: dict[str, Any] = dict(epochs=1, batch_size=1, hold_out=0, lr=1e-4, device="cpu", precision="float32")
SIDE, PROPOSALS = 64, 16
NEW_POINTS = dict(left_knee="left_fin", right_knee="right_fin")  # names that no stock model has
MOST_MEGABYTES = 2500  # a worker that has needed more makes way for a new one


def stock_configs() -> list[str]:
    folders = {host: Path(get_installed_path(host), ".mim/configs") for host in HOSTS}
    files = ((host, path.relative_to(top)) for host, top in folders.items() for path in sorted(top.rglob("*.py")))
    return [f"{host}::{path}" for host, path in files if "_base_" not in path.parts]


def skip_unused_work() -> None:
    """Initial weights are replaced at once, and Whiten's matrices only serve updates, of which there is none."""
    whiten.whitening = lambda moments, damping: moments
    freeze_early._PROBE_SIDE = 2 * SIDE  # it only counts each layer's share of the work
    for name in ("kaiming_uniform_", "kaiming_normal_", "xavier_uniform_", "xavier_normal_"):
        setattr(nn.init, name, lambda tensor, *_, **__: tensor)


def random_weights(network: nn.Module) -> dict[str, Tensor]:
    """Each row of a matrix is the last one moved on by one number, so the file holds little more than one row."""
    state = network.state_dict()
    for key, weight in network.named_parameters(remove_duplicate=False):
        if weight.dim() > 1 and key in state:
            row = weight[0].contiguous()
            numbers = torch.randn(len(weight) + row.numel()) / math.sqrt(2 * row.numel())
            state[key] = numbers.as_strided(weight.shape, (1, *row.stride()))
    for key, scale in state.items():
        if key.endswith("weight_gamma"):  # of a standardised weight
            scale /= math.sqrt(2 * state[key.removesuffix("_gamma")][0].numel())
        elif key.endswith("l2_norm.weight"):  # SSD's, which nothing has initialised
            scale.fill_(1)
    return state


def with_few_proposals(config: dict[str, Any]) -> dict[str, Any]:
    for section, key in (("train_cfg", "rpn_proposal"), ("test_cfg", "rpn")):
        with suppress(KeyError, TypeError):
            config["model"][section][key]["max_per_img"] = PROPOSALS
    return config


def meta_of(config: dict[str, Any]) -> dict[str, Any]:
    """The labels' names that trained weights would carry, wherever a config alone may not give them."""
    if (dataset := prediction_dataset(config)).get("type") == "DeepFashionDataset" and "subset" in dataset:
        from mmpose.datasets.datasets.utils import parse_pose_metainfo

        described = read_config(f"mmpose::_base_/datasets/deepfashion_{dataset['subset']}.py")
        return dict(dataset_meta=parse_pose_metainfo(described["dataset_info"]))
    count = class_count(config["model"])
    return dict(dataset_meta=dict(classes=[f"class {index}" for index in range(count)])) if count else {}


def family_of(model: dict[str, Any]) -> str:
    return type_name(model["head"] if type_name(model) == "TopdownPoseEstimator" else model)


def one_pass(plan: Plan) -> None:
    """The start of the step's training, as its runner would go about it."""
    plan.work.mkdir(exist_ok=True)
    set_up(plan)
    with host_scope(plan.task.architecture.scope, plan.device):
        student: Any = build_network(plan.config["model"], "The step")
        for key, weight in student.named_parameters():
            if key.endswith("weight") and weight.dim() > 1:  # nothing else has initialised the new rows
                weight.data.zero_()
        step = student.step
        MessageHub.get_current_instance().update_info("epoch", 0)
        student.take_over(step.teacher)
        step.dataloader = Runner.build_dataloader(plan.config["train_dataloader"], seed=0)
        step.optim_wrapper = build_optim_wrapper(student, plan.config["optim_wrapper"])
        for method in step.methods:
            method.check_optimizer(step)
            method.prepare(step)
        loss = student.train().parse_losses(student.loss(*next(step.batches())))[0]
        loss.backward()
    gradients = [weight.grad for weight in student.parameters() if weight.grad is not None]
    if not (loss.isfinite() and gradients and all(each.sum().isfinite() for each in gradients)):
        raise FloatingPointError("the loss or a gradient is not finite")


class Trials:
    """Tries configs in a folder, which holds the drawn labels and a line for each result."""

    def __init__(self, folder: Path, largest: float) -> None:
        self.folder, self.largest, self.log = folder, largest, folder / "results.jsonl"
        self.files = dict(model=folder / "config.py", weights=folder / "model.pth")
        self.labels = dict(
            det=write_shapes(folder / "boxes.json", 1, ("cross",), seed=0, masks=True, shown=("cross", "disc")),
            pose=write_figures(folder / "points.json", 1, tuple(NEW_POINTS), seed=0),
        )
        self.log.touch()

    def results(self) -> dict[str, Row]:
        return {row["config"]: row for row in map(json.loads, self.log.read_text().splitlines())}

    def record(self, row: Row) -> None:
        with self.log.open("a") as log:
            print(json.dumps(row), file=log)

    def work_through(self, names: list[str]) -> None:
        """In a process of its own, which ends early once it holds much memory."""
        skip_unused_work()
        torch.set_flush_denormal(True)
        warnings.simplefilter("ignore")
        known = {row["model"]: row for row in self.results().values() if "model" in row}
        with reusing_memory():
            for name in names:
                row, started = dict(config=name, family="unread"), time.process_time()
                with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                    try:
                        row |= self.outcome(row, known)
                    except Exception as error:
                        refusal = isinstance(error, InputError | SetupError) and "accepted" not in row
                        reason = first_line(error) if refusal else f"{type(error).__name__}: {first_line(error)}"
                        row |= dict(outcome=REFUSED if refusal else FAILS, reason=reason)
                        row |= {} if refusal else dict(traceback=traceback.format_exc())
                self.record(row | dict(seconds=round(time.process_time() - started, 2)))
                known[row.get("model")] = row
                gc.collect()  # a step and its model refer to each other
                if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 1000 * MOST_MEGABYTES:
                    return

    def outcome(self, row: Row, known: dict[str, Row]) -> Row:
        """Fills in the row as it goes, so that an error shows how far the config has come."""
        config = with_few_proposals(read_config(row["config"]))
        if "type" not in config.get("model", ()):  # a part of other configs
            return dict(outcome=NO_MODEL)
        row["family"] = family_of(config["model"])
        self.files["model"].write_text(config_text(config))
        torch.save(dict(meta=meta_of(config)), self.files["weights"])
        old, _ = open_request(self.files)
        assert isinstance(old, Model)
        task_of(old).architecture.abilities(config)
        if old.manifest.task == "det":
            return self.trial(row, known, old, task_of(old).architecture.resized(config, (SIDE, SIDE), True))
        with suppress(InputError, RuntimeError):  # many heads, and a few backbones, only take their own size
            return self.trial(row, known, old, task_of(old).architecture.resized(config, (SIDE, SIDE), True))
        row.pop("accepted", None)
        return self.trial(row, known, old, config)

    def trial(self, row: Row, known: dict[str, Row], old: Model, config: dict[str, Any]) -> Row:
        """A model that an earlier config has had, with the same pipeline and labels, is not run again."""
        task, facts = (
            task_of(old),
            (without_pretraining(config["model"]), prediction_pipeline(config), old.labels.names),
        )
        row["model"] = hashlib.sha256(repr(facts).encode()).hexdigest()
        if same := known.get(row["model"]):
            return same | dict(config=row["config"])

        with host_scope(task.architecture.scope):
            torch.manual_seed(0)
            network = build_network(config["model"], "The config")
        row["millions"] = sum(weight.numel() for weight in network.parameters()) / 1e6
        torch.save(dict(meta=meta_of(config), state_dict=random_weights(network)), self.files["weights"])
        del network
        plan = self.planned(task, config, SIDE)
        describe(plan)
        surveyed(plan)
        row["accepted"] = plan.record.method
        if row["millions"] > self.largest:
            return dict(outcome=TOO_LARGE)
        one_pass(plan)
        return dict(outcome=TRAINS)

    def planned(self, task: Task, config: dict[str, Any], side: int) -> Plan:
        """Where `add` asks for larger images, it gets them."""
        self.files["model"].write_text(config_text(config))
        options = dict(OPTIONS)
        if task.name == "pose":
            options |= dict(rename=NEW_POINTS, trust_boxes=True)
        elif method_for(task, None, config) == "keep":
            options |= dict(method_options={"Rehearse.dreams": 0})
        start, chosen = open_request(self.files | options)
        try:
            return plan_request(start, self.labels[task.name], chosen, self.folder / "work")
        except InputError as error:
            least = max(map(int, re.findall(r"--input-size whose sides are at least (\d+)", str(error))), default=0)
            if least <= side:
                raise
            return self.planned(task, task.architecture.resized(config, (least, least), True), least)


def gist(row: Row) -> str:
    """Why a config does not train: the message, without the file's name and the advice."""
    reason = re.sub(r"^(\S+\.py|The config|The model|This model)(: its model|:|'s)? ", "", row.get("reason", ""))
    reason = re.split(r" \(|, (?:and|which|to|so) | where |: it |\. [A-Za-z]", reason)[0].rstrip(".")
    reason = "has no adapter" if reason in (f"is a {row['family']}", f"has a {row['family']}") else reason
    return reason if row["outcome"] == REFUSED else f"{row['outcome']} {reason}".strip()


def counted(counts: Counter[str], between: str) -> str:
    return between.join(f"{name} ({count})" for name, count in counts.most_common())


def table(rows: list[Row]) -> Iterator[str]:
    """The families of which some config trains, and then the others by their reasons."""
    families, untaught = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for row in rows:
        families[row["family"]].append(row)
    yield "| Family | Configs | Train | Why the others do not |\n|---|---|---|---|"
    for family, own in sorted(families.items(), key=lambda each: (-len(each[1]), each[0])):
        others = Counter(gist(row) for row in own if row["outcome"] != TRAINS)
        if others.total() < len(own):
            yield f"| {family} | {len(own)} | {len(own) - others.total()} | {counted(others, '; ')} |"
        else:
            for reason, count in others.items():
                untaught[reason][family] = count
    for reason, own_counts in sorted(untaught.items(), key=lambda each: -each[1].total()):
        yield f"| {counted(own_counts, ', ')} | {own_counts.total()} | 0 | {reason} |"
    counts = Counter(row["outcome"] for row in rows)
    yield (
        f"\nOf {len(rows)} configs, {counts[TRAINS]} train ({counts[TRAINS] / len(rows):.1%}), {counts[REFUSED]} are "
        f"refused, {counts[TOO_LARGE]} are accepted and too large to try, and {counts[FAILS]} fail without a refusal.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--only", default="", help="a regular expression for the configs, such as mmdet::yolox/")
    parser.add_argument("--largest", type=float, default=250, help="the most parameters to train, in millions")
    arguments = parser.parse_args()
    trials = Trials(arguments.out.absolute(), arguments.largest)
    names = [name for name in stock_configs() if re.search(arguments.only, name)]
    all_tasks()
    gc.freeze()

    def left() -> list[str]:
        done = trials.results()
        return [name for name in names if name not in done]

    while waiting := left():
        worker = multiprocessing.get_context("fork").Process(target=trials.work_through, args=(waiting,))
        worker.start()
        worker.join()
        for name in left()[:1] if worker.exitcode else ():
            trials.record(dict(config=name, family="unread", outcome=FAILS, reason="its process died"))
    rows = [row for name, row in trials.results().items() if name in names and row["outcome"] != NO_MODEL]
    for host, title in HOSTS.items():
        if own := [row for row in rows if row["config"].startswith(f"{host}::")]:
            print(f"{title}\n", *table(own), sep="\n")
    if failed := [row["config"] for row in rows if row["outcome"] == FAILS]:
        raise SystemExit("\n".join([f"These fail. {trials.log} has their tracebacks.", *failed]))


if __name__ == "__main__":
    main()
