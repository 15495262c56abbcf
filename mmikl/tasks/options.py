"""The options of a step, which the command, the Python functions and configs share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mmikl.annotations.options import AnyPath, LabelOptions, Paths
from mmikl.errors import InputError
from mmikl.networks.precision import PRECISIONS


@dataclass(frozen=True)
class FramingOptions(LabelOptions):
    """How to read labels, and where the boxes of their instances come from."""

    detector: AnyPath | None = None
    detector_weights: AnyPath | None = None
    detector_class: str | None = None
    trust_boxes: bool = False
    trust_weights: bool = False


@dataclass(frozen=True)
class StepOptions(FramingOptions):
    """How to train one step. Where an option is None, the task chooses to fit the data and the device."""

    method: str | Sequence[Mapping[str, Any]] | None = None
    method_options: Mapping[str, Any] = field(default_factory=dict)
    refine: Sequence[str] = ()
    unlabelled: AnyPath | None = None
    boxes: AnyPath | None = None
    labeller: str | None = None
    labeller_options: Mapping[str, Any] = field(default_factory=dict)
    predictions: AnyPath | None = None
    rounds: int = 1
    flip: bool = True
    val: Paths | None = None
    val_images: Paths | None = None
    hold_out: float = 0.1
    measure: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    input_size: int | tuple[int, int] | None = None
    lr: float | None = None
    optimizer: Mapping[str, Any] | None = None
    lr_drops: Sequence[float] | None = None
    warm_up: int | None = None
    lr_multipliers: Mapping[str, float] | None = None
    batch_norm: str | None = None
    precision: str = "auto"
    amp: bool = False
    seed: int = 0
    device: str | None = None
    cfg_options: Mapping[str, Any] = field(default_factory=dict)
    refine_all: bool = False
    drop: Sequence[str] = ()
    #: By default, the one that the labels are for. With ``'det'``, keypoint labels teach a detector their subjects.
    task: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.refine, str):
            raise InputError(f"refine takes a list of names, such as [{self.refine!r}].")
        amounts = {"--epochs": self.epochs, "--batch-size": self.batch_size, "--lr": self.lr, "--rounds": self.rounds}
        for flag, value in amounts.items():
            if value is not None and not value > 0:
                raise InputError(f"{flag} is {value}, and must be above 0.")
        if not 0 <= self.hold_out < 1:
            raise InputError(f"--hold-out is {self.hold_out}. It is a share of the images, from 0 to below 1.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed is {self.seed}, and must lie between 0 and 2**32 - 1.")
        if self.precision not in PRECISIONS:
            raise InputError(f"--precision is {self.precision!r}. Use {', '.join(PRECISIONS)}.")
        if self.batch_norm not in (None, "update", "freeze"):
            raise InputError(f"--batch-norm is {self.batch_norm!r}. Use update or freeze.")

    @property
    def for_training_file(self) -> LabelOptions:
        """Head boxes belong to one file, and only scoring needs them."""
        return replace(self, head_boxes=None) if self.val else self

    @property
    def size(self) -> tuple[int, int] | None:
        """``input_size`` as (width, height)."""
        if self.input_size is None:
            return None
        width, height = (self.input_size,) * 2 if isinstance(self.input_size, int) else self.input_size
        return width, height
