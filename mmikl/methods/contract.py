"""What a method is, and what it sees of a step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Generic

import torch
from mmengine.dist import sync_random_seed
from mmengine.optim import OptimWrapper
from torch import Tensor, nn
from torch.utils.data import DataLoader
from typing_extensions import TypeVar

from mmikl.annotations.records import Labels
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.core.scores import Scores
from mmikl.methods.passes import Batch, Outputs, tapping
from mmikl.methods.student import Ability, Student

#: The types of :attr:`Outputs.head` for the student and for the teacher. A method that serves any task names neither.
Ours = TypeVar("Ours", default=object, covariant=True)
Theirs = TypeVar("Theirs", default=object, covariant=True)
Findings = dict[str, Scores]


class Method(Generic[Ours, Theirs]):
    """One way to protect old labels during a step. A step takes a list of them. Every hook is optional.

    A method never steps the model's optimiser and knows no data set. ``prepare``, ``before_epoch`` and ``finish``
    run in every process, each on its own shard of the data, so their results must be reduced or broadcast.
    """

    #: The task that the method serves, or None for any.
    task: str | None = None
    #: What the model must have, or None. The member's text will do too.
    needs: Ability | str | None = None
    #: Whether it needs an old model. One that does not may run in a first step, to record statistics.
    needs_teacher = True
    #: The argument that holds its weight, for ``mmikl compare --sweep``.
    weight_option: str | None = None
    #: The share of the step's epochs that ``prepare`` spends. The main loop is shortened by as much.
    preparation_share = 0.0
    #: Whether the student's BatchNorm statistics stay fixed, whatever the step asks for.
    freezes_batch_norm = False

    def check(self, labels: LabelSpace, refined: Sequence[str], state: Mapping[str, Any]) -> None:
        """Called while the step is planned, to refuse it. ``state`` is what this method kept of the step before."""

    def taps(self, step: Step[Theirs]) -> tuple[str, ...]:
        """Names of the modules whose input and output should be kept in :attr:`Outputs.taps`."""
        return ()

    def configure(self, step: Step[Theirs]) -> None:
        """Called once the model is built, before DDP wraps it: the moment to freeze parts of it."""

    def check_optimizer(self, step: Step[Theirs]) -> None:
        """Called once ``step.optim_wrapper`` is built, by `mmikl check` too, to refuse the step."""

    def prepare(self, step: Step[Theirs]) -> None:
        """Called before the first iteration, with the old weights in place. A resumed run skips it."""

    def before_epoch(self, step: Step[Theirs], epoch: int, epochs: int) -> None:
        """Called before each of the main loop's ``epochs``, with the number of those that are done."""

    def targets(self, batch: Batch, teacher: Callable[[], Outputs[Theirs]]) -> Batch:
        """Add pseudo-labels before the task's loss is taken."""
        return batch

    def losses(self, context: Context[Ours, Theirs]) -> dict[str, Tensor]:
        """More terms. Those with ``loss`` in their name are summed; one with an existing name replaces it."""
        return {}

    def before_update(self, step: Step[Theirs]) -> None:
        """Called just before the optimiser steps, when the gradients are accumulated, unscaled and clipped."""

    def after_update(self, step: Step[Theirs]) -> None:
        """Called just after the optimiser has stepped."""

    def finish(self, step: Step[Theirs]) -> None:
        """Called after the last iteration, before the weights are saved and exported."""

    def findings(self, old: Model, labels: LabelSpace, truth: Labels, measure: str, device: torch.device) -> Findings:
        """Scores of the method's own parts, by title. Called after training, if old labels can be scored."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values to keep in checkpoints, and in the model directory for the next step."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a state: the previous step's before ``prepare``, or this step's on a resume."""

    @classmethod
    def edited_state(
        cls, state: dict[str, Any], labels: LabelSpace, edit: LabelEdit, row_names: Callable[[Sequence[str]], RowNames]
    ) -> dict[str, Any]:
        """A model directory's state once `mmikl edit` has changed its ``labels``. Override it if it depends on them."""
        return state

    def preparation_epochs(self, epochs: int) -> int:
        """How many of a step's ``epochs`` go to ``prepare``."""
        return max(1, round(self.preparation_share * epochs)) if self.preparation_share else 0


@dataclass(frozen=True)
class Context(Generic[Ours, Theirs]):
    """The argument of :meth:`Method.losses`.

    Attributes:
        teacher: Runs the frozen old model on the batch at the first call, and returns the same outputs after that.
        losses: The task's losses and those of the methods earlier in the list.
    """

    step: Step[Theirs]
    batch: Batch
    student: Outputs[Ours]
    teacher: Callable[[], Outputs[Theirs]]
    losses: dict[str, Tensor]


class Step(Generic[Theirs]):
    """The student, the teacher, the data and the methods of one step.

    It is a plain attribute of the model, so the teacher stays out of ``state_dict``, the optimiser and DDP.

    Attributes:
        epochs: The step's whole budget, preparation included.
        refined: The old labels that the step's data marks too.
        photos: A COCO file that lists the step's unlabelled images, if it has any to rehearse on.
        dataloader, optim_wrapper: The runner's, from the start of training on.
    """

    model: Student
    labels: LabelSpace
    epochs: int | None
    refined: tuple[str, ...]
    dataloader: DataLoader
    optim_wrapper: OptimWrapper

    def __init__(
        self,
        model: Student,
        labels: LabelSpace,
        methods: Sequence[Method[Any, Any]],
        load_teacher: Callable[[], nn.Module],
        epochs: int | None = None,
        refined: Sequence[str] = (),
        photos: Path | None = None,
    ) -> None:
        self.model = model
        self.labels = labels
        self.methods = list(methods)
        self.load_teacher = load_teacher
        self.epochs = epochs
        self.refined = tuple(refined)
        self.photos = photos

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @cached_property
    def teacher(self) -> nn.Module:
        """The frozen old model. It is read on first use, so that testing does not need its file."""
        with torch.random.fork_rng(devices=[]):  # building it draws weights, and a resumed run does so at another time
            return self.load_teacher().to(self.device)

    def batches(self) -> Iterator[Batch]:
        """One freshly shuffled and augmented pass over this process's share of the data. Every process must call it."""
        sampler: Any = getattr(self.dataloader.batch_sampler, "sampler", self.dataloader.sampler)
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(sync_random_seed())
        for data in self.dataloader:
            prepared = self.model.data_preprocessor(data, True)
            yield Batch(prepared["inputs"], prepared["data_samples"])

    def task_loss(self, model: Student, batch: Batch) -> Tensor:
        """The task's own loss for the student or a copy of it, with no method's terms."""
        return self.model.parse_losses(model.task_losses(model.student_pass(batch), batch))[0]

    def teacher_outputs(self, batch: Batch) -> Outputs[Theirs]:
        with torch.no_grad(), tapping(self.teacher, self._taps) as taps:
            outputs = self.model.teacher_pass(self.teacher, batch)
        outputs.taps = taps
        return outputs

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Every term of one iteration's objective."""
        given = batch
        teacher = cache(lambda: self.teacher_outputs(given))
        for method in self.methods:
            batch = method.targets(batch, teacher)
        with tapping(self.model, self._taps) as taps:
            student = self.model.student_pass(batch)
        student.taps = taps
        losses = self.model.task_losses(student, batch)
        for method in self.methods:
            losses = losses | method.losses(Context(self, batch, student, teacher, losses))
        return losses

    def state_dict(self) -> dict[str, dict[str, Any]]:
        """The state of each method that keeps one, under the name of its class."""
        states = {type(method).__name__: method.state_dict() for method in self.methods}
        return {name: state for name, state in states.items() if state}

    def load_state_dict(self, states: dict[str, dict[str, Any]]) -> None:
        for method in self.methods:
            if type(method).__name__ in states:
                method.load_state_dict(states[type(method).__name__])

    @cached_property
    def _taps(self) -> set[str]:
        return {name for method in self.methods for name in method.taps(self)}
