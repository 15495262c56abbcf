"""What every student for detection has."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import torch
from mmdet.models.detectors import BaseDetector, SingleStageDetector
from mmdet.registry import MODELS as STOCK_MODELS
from mmengine.config import ConfigDict
from torch import Tensor, nn

from mmikl.core.growth import RowNames
from mmikl.det.classes import RowLayout, class_parts, row_layouts
from mmikl.det.searched import searched_for
from mmikl.errors import InputError
from mmikl.methods.passes import Batch
from mmikl.networks.measures import input_channels
from mmikl.openmmlab.stand_ins.mmcv_ops import refuse_missing_ops
from mmikl.registry import MODELS, type_name
from mmikl.step.student import IncrementalModel

_PREFIX = "Incremental"
#: A logit whose probability is nothing beside any other's, and that every loss still takes.
NO_CHANCE = -50.0
_SIDE_STEP, _SURELY_ENOUGH = 64, 320


def wrong_part(*parts: tuple[Any, Sequence[str]]) -> str | None:
    """Names the first part whose type is not among those given with it."""
    faults = (
        f"has a {type_name(part)} where mmikl needs a {kinds[0]}"
        for part, kinds in parts
        if type_name(part) not in kinds
    )
    return next(faults, None)


def without_classes(logits: Tensor, hidden: Tensor) -> Tensor:
    """Logits (..., K) or (..., K + 1), so changed that a loss takes the ``hidden`` classes (..., K) for neither side.

    Under a softmax, whose background is last, they count as one with the background.
    """
    if logits.shape[-1] == hidden.shape[-1]:
        return logits.masked_fill(hidden, NO_CHANCE)
    classes, background = logits[..., :-1], logits[..., -1:]
    rest = torch.cat([classes.masked_fill(~hidden, -torch.inf), background], -1).logsumexp(-1, keepdim=True)
    return torch.cat([classes.masked_fill(hidden, NO_CHANCE), rest], -1)


def summed(losses: Mapping[str, Any]) -> dict[str, Tensor]:
    """A stock head's losses, each as one number whose name starts with ``loss_``. Accuracies are left out."""
    totals: dict[str, Tensor] = {}
    for name, terms in losses.items():
        before, found, after = name.partition("loss")
        if found:  # 'd0.loss_cls' and 'enc_loss_cls' are parts of 'loss_cls'
            key = f"loss{after}" if after else f"loss_{before.strip('_')}"
            own = torch.stack([term.mean() for term in ([terms] if isinstance(terms, Tensor) else terms)]).sum()
            totals[key] = totals[key] + own if key in totals else own
    return totals


@torch.no_grad()
def _has_features(network: Any, side: int) -> bool:
    """Whether the backbone and the neck take a square image of that side, once it is padded."""
    blank = torch.zeros(input_channels(network), *[_SIDE_STEP * math.ceil(side / _SIDE_STEP)] * 2)
    try:
        network.eval().extract_feat(network.data_preprocessor(dict(inputs=[blank]))["inputs"])
    except RuntimeError:
        return False
    return True


class IncrementalDetector(IncrementalModel):
    """The base class of a detector's student. Mixed in ahead of a stock detector, it grows that one's heads.

    A sample's ``ignored_instances`` are never background, and nor is an object of a new class that its
    image was not ``searched`` for. Such an object of an old class is the business of the step's methods.

    Args:
        step: The arguments of :meth:`IncrementalModel.begin_step`.
        detector: The old model's stock arguments.
    """

    task = "det"
    #: The most that a later step's learning rate may be, if the heads stand less than the backbone does.
    highest_rate: float | None = None

    def __init__(self, step: Mapping[str, Any], **detector: Any) -> None:
        super().__init__(**ConfigDict(self.for_classes(detector, sum(map(len, step["labels"])))))
        self._arguments = detector
        if self.train_cfg:
            self.wrap_assigners()
        self.begin_step(**step)

    @classmethod
    @abstractmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        """Why this configuration of the detector cannot be taught, if it cannot."""

    @classmethod
    def check_network(cls, network: Any, size: Sequence[int]) -> None:
        """Refuse the stock network, whose images are scaled to fit ``size``, for what its config does not show."""
        refuse_missing_ops(network)
        if min(size) < _SURELY_ENOUGH and not _has_features(network, min(size)):
            larger = range(_SIDE_STEP * (min(size) // _SIDE_STEP + 1), _SURELY_ENOUGH + 1, _SIDE_STEP)
            if least := next((side for side in larger if _has_features(network, side)), None):
                raise InputError(
                    f"The model's maps run out of cells in an image that is scaled to fit {size[0]}x{size[1]}. "
                    f"Pass an --input-size whose sides are at least {least}."
                )

    @classmethod
    def class_heads(cls, model: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The parts of a model's config that hold ``num_classes``."""
        return class_parts(model)

    @classmethod
    def for_classes(cls, model: Mapping[str, Any], count: int) -> dict[str, Any]:
        """The model's config for ``count`` classes."""
        grown = deepcopy(dict(model))
        for head in cls.class_heads(grown):
            head["num_classes"] = count
        return grown

    @classmethod
    def rate_factors(cls) -> dict[str, float]:
        """In a later step, the learning rate's factor for the parameters whose names contain a key."""
        return {}

    @cached_property
    def row_layouts(self) -> dict[str, RowLayout]:
        kinds = (kind for kind in type(self).__mro__ if not issubclass(kind, IncrementalDetector))
        stock = next(kind for kind in kinds if issubclass(kind, BaseDetector))
        return row_layouts(self._arguments | dict(type=stock))

    def row_names(self, labels: Sequence[str]) -> RowNames:
        return {key: layout.names(labels) for key, layout in self.row_layouts.items()}

    def unsearched(self, batch: Batch) -> Tensor:
        """(B, K): the new classes that nobody has looked for in each image."""
        labels, device = self.step.labels, batch.inputs.device
        new = torch.arange(len(labels.old), len(labels.names), device=device)
        unknown = torch.stack([~searched_for(sample, new, are_new=True) for sample in batch.samples])
        return nn.functional.pad(unknown, (len(labels.old), 0))

    def unknown_classes(self, batch: Batch, imitated: bool = True) -> Tensor:
        """(B, K): the classes that an image's boxes say nothing about, with or without those that are ``imitated``."""
        old = torch.arange(len(self.step.labels.names), device=batch.inputs.device) < len(self.step.labels.old)
        unknown = self.unsearched(batch) | (old & self.locked)
        if imitated and "imitated" in batch.samples[0]:
            return unknown | torch.stack([sample.imitated for sample in batch.samples])
        return unknown

    def wrap_assigners(self) -> None:
        """Make the assigners leave a sample's ``ignored_instances`` out of the background, if they are to do that."""


def _is_plain_single_stage(model: Mapping[str, Any]) -> bool:
    """Whether the detector's class adds nothing to ``SingleStageDetector`` but its name, as most do."""
    kind = STOCK_MODELS.get(str(model.get("type")))
    if not (isinstance(kind, type) and issubclass(kind, SingleStageDetector)):
        return False
    own = kind.__mro__[: kind.__mro__.index(SingleStageDetector)]
    parts = {"type", "backbone", "neck", "bbox_head", "train_cfg", "test_cfg", "data_preprocessor", "init_cfg"}
    return parts.issuperset(model) and not any(
        callable(member) for each in own for name, member in vars(each).items() if name != "__init__"
    )


def student_for(model: Mapping[str, Any]) -> type[IncrementalDetector]:
    """The student for a model's config, whether that names the stock detector or the student itself."""
    MODELS.import_from_location()
    students = {
        name.removeprefix(_PREFIX): student
        for name, student in MODELS.module_dict.items()
        if isinstance(student, type) and issubclass(student, IncrementalDetector)
    }
    name = type_name(model).removeprefix(_PREFIX)
    if name not in students:
        fault: str | None = f"is a {name}, and mmikl can teach: {', '.join(sorted(students))}"
    else:
        fault = students[name].fault(model)
    if fault and _is_plain_single_stage(model):
        name = SingleStageDetector.__name__
        fault = students[name].fault(model)
    if fault:
        raise InputError(f"The model {fault}. docs/models.md shows how to register an adapter for another.")
    return students[name]
