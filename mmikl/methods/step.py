"""A step, as its methods see it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import sync_random_seed
from mmengine.optim import OptimWrapper
from torch import Tensor, nn
from torch.utils.data import DataLoader

from mmikl.core.label_space import LabelSpace
from mmikl.methods.base import Method
from mmikl.methods.context import Batch, Context, Outputs, tapping


class Step:
    """The student, the teacher, the data and the methods of one step.

    It is a plain attribute of the model, so the teacher stays out of ``state_dict``, the optimiser and DDP.

    Attributes:
        model: The student, an :class:`~mmikl.step.student.IncrementalModel`.
        epochs: The step's whole budget, preparation included.
        refined: The old labels that the step's data marks too.
        photos: A COCO file that lists the step's unlabelled images, if it has any to rehearse on.
        dataloader, optim_wrapper: The runner's, from the start of training on.
    """

    model: Any
    labels: LabelSpace
    epochs: int | None
    refined: tuple[str, ...]
    dataloader: DataLoader
    optim_wrapper: OptimWrapper

    def __init__(
        self,
        model: Any,
        labels: LabelSpace,
        methods: Sequence[Method],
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

    def task_loss(self, model: Any, batch: Batch) -> Tensor:
        """The task's own loss for the student or a copy of it, with no method's terms."""
        return self.model.parse_losses(model.task_losses(model.student_pass(batch), batch))[0]

    def teacher_outputs(self, batch: Batch) -> Outputs:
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
