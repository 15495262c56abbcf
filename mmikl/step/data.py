"""Which labels a step learns, and which of its images it trains and scores on."""

import shlex

from mmikl.annotations.records import Labels
from mmikl.core.console import note
from mmikl.core.kinship import report_shared
from mmikl.core.label_space import LabelSpace
from mmikl.core.splits import hold_out
from mmikl.errors import InputError, listing
from mmikl.tasks.options import StepOptions
from mmikl.tasks.task import Framing, Model, Task


def grown_space(old: Model | None, labels: Labels, options: StepOptions) -> LabelSpace:
    """The old labels, and after them those that the file marks. It may mark an old one only to refine it."""
    space, marked = old.labels if old else LabelSpace(), labels.labelled_names
    if known := [name for name in marked if name in space.names and name not in options.refine]:
        raise InputError(
            f"{labels.source}: the model already has {listing(known)}. Pass --refine NAME to train it further, "
            "--ignore NAME to leave those labels out, or --rename OLD=NEW if it is something else."
        )
    if wrong := [name for name in options.refine if name not in space.names or name not in marked]:
        raise InputError(
            f"--refine names {listing(wrong)}. It takes labels of the model that {labels.source} marks too."
        )
    if unmarked := [name for name in labels.keypoints if name not in marked and name not in space.names]:
        raise InputError(
            f"{labels.source} lists {listing(unmarked)}, but no image has it labelled. Label it, or pass --ignore NAME."
        )
    for name, own in space.look_alikes(marked).items():
        note(
            f"{name!r} is taken for a new label, though the model has {own!r}. "
            f"If they are the same, pass --rename {shlex.quote(f'{name}={own}')} --refine {shlex.quote(own)}."
        )
    new, pairs = [name for name in marked if name not in space.names], [(a, b) for a, b in options.flip_pairs]
    paired = {name for pair in (*pairs, *space.flip_pairs) for name in pair}
    pairs += [pair for pair in labels.flip_pairs if paired.isdisjoint(pair) and set(pair) <= {*space.names, *new}]
    return space.grow(new, pairs, labels.skeleton)


def train_and_val(
    task: Task,
    old: Model | None,
    space: LabelSpace,
    labels: Labels,
    val: Labels | None,
    options: StepOptions,
    framing: Framing,
    fewest_held_out: int,
) -> tuple[Labels, Labels | None]:
    """What to train on and what to score on."""
    labels = labels.only([*dict.fromkeys(options.refine), *space.new])
    if val is None:
        labels, val = hold_out(labels, options.hold_out, options.seed, fewest_held_out)
    else:
        val = task.usable(val, old, framing)
        if not set(val.labelled_names) & set(space.names):
            raise InputError(f"{val.source} labels none of the model's {task.nouns}, so it cannot score it.")
        report_shared(labels, val)
    if val is not None:
        task.check_measure(val, options.measure)
    return labels, val
