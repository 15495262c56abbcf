"""Lists the public surface as the code has it. After a deliberate addition:

python tests/promises/surface.py > docs/public-surface.txt
"""

import dataclasses
import inspect
import typing
from importlib import import_module

import typer

import mmikl
from mmikl import registry
from mmikl.annotations.records import Labels
from mmikl.cli import app
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.core.scores import ScoreMatrix, Scores
from mmikl.methods import Context, Step
from mmikl.protocols import protocol
from mmikl.protocols.sweeps import Sweep
from mmikl.report.tables import Table
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import all_tasks

MODULES = ("mmikl", "mmikl.methods", "mmikl.pose", "mmikl.det", "mmikl.cgcrl")
REGISTRIES = (
    "MODELS",
    "DATASETS",
    "DATA_SAMPLERS",
    "TRANSFORMS",
    "METRICS",
    "HOOKS",
    "TASK_UTILS",
    "METHODS",
    "HEAD_ADAPTERS",
    "LABELLERS",
)
#: Users subclass or build these. Of any other class only the constructor is public.
OPEN = "Method Outputs CMRM HeadAdapter HeatmapHeadAdapter Labeller Scene IncrementalDetector OneStageStudent"
#: Users are handed these and never build them, so only the members that are named here are public.
HANDED = {
    Step: "model labels epochs refined device teacher dataloader optim_wrapper batches task_loss teacher_outputs",
    Context: "step batch student teacher losses",
    Manifest: "task labels history traits",
    StepRecord: "method settings scores earlier agreement findings",
    LabelSpace: "steps names old new flip_pairs skeleton",
    Labels: "categories keypoints names",
    Scores: "measure higher_is_better values counts main mean",
    ScoreMatrix: "steps rows measure higher_is_better average average_transfer maximal_transfer",
    Sweep: "option scores best measure",
    Table: "title header rows print",
}


def call(name, function):
    """With ``=`` after each argument that has a default."""
    if function is object.__init__:
        return f"{name}()"
    written = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(each.startswith("*") for each in written):
            written.append("*")
        bare = parameter.replace(annotation=parameter.empty, default=parameter.empty)
        written += [f"{bare}{'' if parameter.default is parameter.empty else '='}"] * (parameter.name != "self")
    return f"{name}({', '.join(written)})"


def members(name, kind):
    every = {*vars(kind), *vars(kind).get("__annotations__", ())}
    for member in sorted(every.intersection(HANDED[kind].split()) if kind in HANDED else every):
        if not member.startswith("_"):
            value = vars(kind).get(member)
            is_function = inspect.isfunction(value) or isinstance(value, classmethod)
            yield call(f"{name}.{member}", getattr(kind, member)) if is_function else f"{name}.{member}"


def python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if not callable(value) or value is mmikl.InputError or value in HANDED:
                yield full
                continue
            yield call(full, value.__init__ if inspect.isclass(value) and not issubclass(value, tuple) else value)
            if name in OPEN.split():
                yield from members(full, value)
            elif inspect.isfunction(value) and dataclasses.is_dataclass(
                result := typing.get_type_hints(value)["return"]
            ):
                yield from members(f"{full}(...)", result)


def registered():
    for title in REGISTRIES:
        table = getattr(registry, title)
        table.import_from_location()
        own = {name: kind for name, kind in table.module_dict.items() if kind.__module__.startswith("mmikl.")}
        yield from (call(f"{title} {name}", own[name].__init__) for name in sorted(own))


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        flags = (flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[0] == "-")
        yield f"mmikl {name} {' '.join(sorted(flags))}".strip()


def surface():
    return [
        *python(),
        *(line for kind in HANDED for line in members(kind.__name__, kind)),
        *(f"option {field.name}" for field in dataclasses.fields(StepOptions)),
        *registered(),
        *(f"--method for {name}: {' '.join(task.architecture.methods)}" for name, task in sorted(all_tasks().items())),
        *commands(),
        *(f"protocol.{key}" for key in protocol._KEYS),
    ]


if __name__ == "__main__":
    print(*surface(), sep="\n")
