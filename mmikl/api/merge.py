"""Makes one stock model of two."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.core.console import collected_notes
from mmikl.core.label_edit import LabelEdit
from mmikl.core.model_dir import Model, work_dir
from mmikl.errors import InputError, listing
from mmikl.openmmlab.devices import choose_device
from mmikl.openmmlab.ranks import join_processes
from mmikl.step.editing import first_branch, first_branch_labels
from mmikl.step.merging import Donor, plan_merge
from mmikl.step.publish import ModelDirectory, check_outside, destination, run_plan
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import task_of

_FOR_LABEL_FILES = (
    "refine",
    "refine_all",
    "drop",
    "labeller",
    "labeller_options",
    "predictions",
    "rounds",
    "images",
    "names",
)


def merge(
    model: AnyPath,
    other: AnyPath | None = None,
    *,
    unlabelled: AnyPath,
    out: AnyPath,
    weights: AnyPath | None = None,
    other_weights: AnyPath | None = None,
    trust_weights: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    **options: Any,
) -> ModelDirectory:
    """Merge two models into one with the architecture of ``model``, and write it as the model directory ``out``.

    It learns from ``other``'s predictions for the images in the folder ``unlabelled``. With no ``other``, ``model`` is
    one that `lock` has given branches, and the result has the labels of all of them.

    Args:
        options: As for :func:`~mmikl.add`. ``rename`` and ``ignore`` apply to the labels of ``other``.
    """
    if unfit := [key for key in _FOR_LABEL_FILES if options.get(key)]:
        raise InputError(f"A merge reads no label file, so it takes no {listing(unfit)}.")
    if other is None and (other_weights or options.get("rename") or options.get("ignore")):
        raise InputError("Other weights, and labels to rename or ignore, go with a second model. Name one.")
    settings = StepOptions.of(options | dict(unlabelled=unlabelled, trust_weights=trust_weights))
    first = open_model(model, weights, trust_weights)
    task = task_of(first)
    if task.editing.as_labels is None:
        raise InputError(f"{os.fspath(model)} is a {task.name} model, and those cannot be merged. Teach it with `add`.")
    own = first_branch_labels(first)
    donors = [Donor(first, LabelEdit(dropped=own), os.fspath(model), outranks=True)] if first.manifest.branched else []
    if other is not None:
        donors.append(_donor(first, os.fspath(model), os.fspath(other), other_weights, settings))
    if not donors:
        raise InputError(f"{os.fspath(model)} is a stock model already. Name a second model to merge it with.")
    for donor in donors:  # first, since --overwrite is no way out of this
        destination(Path(out), True, donor.model)
        check_outside(Path(out), donor.model)
    check_outside(Path(out), first)
    path = destination(Path(out), overwrite or resume, first)

    join_processes(choose_device(settings.device))
    with ExitStack() as stack:
        if first.manifest.branched:
            first = stack.enter_context(first_branch(first, work_dir(path)))
        with collected_notes() as remarks:
            plan = plan_merge(first, donors, settings, work_dir(path))
        return run_plan(plan, path, overwrite, resume, remarks)


def _donor(first: Model, title: str, other: str, weights: AnyPath | None, options: StepOptions) -> Donor:
    if Path(other).suffix == ".py" and weights is None:
        raise InputError(f"{other} is a config. Name its checkpoint with --other-weights FILE.")
    if Path(other).is_dir() and weights is not None:
        raise InputError(f"{other} is a folder, and --other-weights goes with a config file. Leave one of them out.")
    model = open_model(other, weights, options.trust_weights)
    if (ours := task_of(first)).name != (theirs := task_of(model)).name:
        raise InputError(f"{title} finds {ours.nouns} and {other} finds {theirs.nouns}. One model cannot do both.")
    donor = Donor(model, LabelEdit.of(options.rename, options.ignore), other)
    donor.edit.check(model.labels.names)
    if shared := [name for name in donor.names if name in first.labels.names]:
        raise InputError(
            f"Both {title} and {other} have {listing(shared)}. Pass --ignore NAME... to keep only the first model's, "
            "or --rename OLD=NEW... to give the second's other names."
        )
    return donor
