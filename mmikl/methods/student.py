"""The model that a step trains, as its methods see it."""

from abc import abstractmethod
from collections.abc import Sequence
from enum import Enum
from typing import Any

from mmengine.model import BaseModel
from torch import Tensor, nn

from mmikl.core.growth import RowNames
from mmikl.methods.passes import Batch, Outputs


class Ability(str, Enum):
    """What a method may need of a model."""

    HEATMAPS = "heatmaps"
    #: No label's output depends on another's rows.
    INDEPENDENT_OUTPUTS = "independent outputs"
    WIDENING = "a head that widens"
    #: Proposals that a box head classifies.
    REGIONS = "regions"
    ONE_BOX_HEAD = "one box head"
    MASKS = "a mask head"
    DENSE_HEAD = "a dense head"
    #: A transformer that gives one box for each of its queries.
    QUERIES = "object queries"
    #: Either of those two: every class has a score for every candidate box.
    ONE_STAGE = "one stage"

    __str__ = str.__str__


class Student(BaseModel):
    """A host's model, with all that the host's class has. The task defines the type of its passes' ``head``."""

    task: str
    #: What methods may rely on; see :class:`Ability`.
    abilities: tuple[str, ...]
    #: The names of the modules that stay as the teacher's are, and so in eval mode.
    frozen: Sequence[str] = ()
    #: Whether the old outputs are locked, so that the layers which still learn serve the new labels alone.
    locked = False
    #: What the task's loss is multiplied by to suit the host. A penalty that follows it keeps its weight's meaning.
    loss_unit = 1.0

    @abstractmethod
    def features(self, network: nn.Module, batch: Batch) -> tuple[Tensor, ...]:
        """The maps that enter the head of ``network``, which is this model or its teacher."""

    def freeze(self, modules: Sequence[str]) -> None:
        """Keep the named modules as they are, BatchNorm statistics included."""
        self.frozen = [*self.frozen, *modules]
        for name in modules:
            self.get_submodule(name).requires_grad_(False).eval()

    def lock(self) -> None:
        """Freeze what the new labels share with the old ones."""
        self.locked = True
        self.freeze(["backbone"])

    @abstractmethod
    def row_names(self, labels: Sequence[str]) -> RowNames:
        """The tensors that have rows per label, and what the rows are in a model with these ``labels``."""

    @abstractmethod
    def student_pass(self, batch: Batch) -> Outputs[Any]:
        """Run this model as far as its losses need."""

    @abstractmethod
    def teacher_pass(self, teacher: nn.Module, batch: Batch) -> Outputs[Any]:
        """Run the stock old model as far as methods need."""

    @abstractmethod
    def output_vector(self, network: nn.Module, batch: Batch) -> Tensor:
        """All that the heads of ``network``, which is this model or a stock one, give for a batch. It uses no label."""

    @abstractmethod
    def task_losses(self, outputs: Outputs[Any], batch: Batch) -> dict[str, Tensor]:
        """The losses on the batch's labels. A label that the batch lacks is unknown, not absent."""
