"""The interface of a head's adapter."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmikl.errors import InputError
from mmikl.methods import Batch, Outputs
from mmikl.methods.student import Ability
from mmikl.registry import HEAD_ADAPTERS, type_name

Size = tuple[int, int]


def instance_labels(batch: Batch, key: str = "keypoint_weights") -> Tensor:
    """One of the codec's targets, for the whole batch. The weights are (B, K), and 0 for an unknown keypoint."""
    return torch.cat([sample.gt_instance_labels.get(key) for sample in batch.samples])


def unlabelled_keypoints(batch: Batch, count: int) -> Tensor:
    """(B, count): which of the first keypoints have no label, and so follow the old model."""
    return instance_labels(batch)[:, :count] == 0


def scaled(size: Sequence[int], old: Size, new: Size) -> tuple[int, ...]:
    """A map's (width, height) once the input has gone from ``old`` to ``new``."""
    return tuple(cells * after // before for cells, before, after in zip(size, old, new, strict=True))


class HeadAdapter(ABC):
    """Says which of a head's tensors have rows per keypoint, and what to train and to distil.

    Args:
        config: The head's stock config.
    """

    #: What methods may rely on; see :attr:`mmikl.methods.Method.needs`.
    abilities: tuple[str, ...] = (Ability.INDEPENDENT_OUTPUTS,)
    #: The config key that holds the number of keypoints, and how many rows each of them has in a layer.
    count_key = "out_channels"
    rows_per_keypoint = 1
    #: Whether trained weights also fit another input size.
    resizable = False
    #: The head's learning rate over the backbone's, in a first step and in later ones.
    rate_factors = (1.0, 1.0)
    #: The confidence of a point that is not there, if a found one's is about 1 more. None if the head cannot tell.
    confidence_floor: float | None = None
    #: The names of the stock head's outputs in an ONNX file.
    output_names: tuple[str, ...]

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config

    def fault(self) -> str | None:
        """Why this configuration of the head cannot grow, if it cannot."""
        if self.config.get("final_layer", {}) is None:
            return "has no final layer, so there is nowhere to add a keypoint"
        return None if self.config.get("decoder") else "has no decoder"

    @property
    def keypoint_count(self) -> int:
        return self.config[self.count_key]

    @property
    def loss_unit(self) -> float:
        """See :attr:`mmikl.step.student.IncrementalModel.loss_unit`."""
        return 1.0

    def for_keypoints(self, count: int) -> dict[str, Any]:
        """The head's config for ``count`` keypoints."""
        return {**self.config, self.count_key: count}

    def for_input(self, size: Size) -> dict[str, Any]:
        """The head's config for inputs of (width, height). Every map keeps its stride."""
        codec, head = dict(self.config["decoder"]), dict(self.config)
        old = codec["input_size"]
        for part in (codec, head):
            keys = [key for key in ("input_size", "heatmap_size", "in_featuremap_size") if key in part]
            part |= {key: scaled(part[key], old, size) for key in keys}
        return head | dict(decoder=codec)

    def training_loss(self) -> dict[str, Any]:
        """What replaces ``loss`` in the head's config during a step."""
        return {}

    @abstractmethod
    def row_layers(self, head: nn.Module) -> list[str]:
        """The modules of the head in which every tensor has rows per keypoint."""

    def row_names(self, head: nn.Module, keypoints: Sequence[str]) -> dict[str, Sequence[Hashable]]:
        """The head's tensors that have rows per keypoint, and what each row stands for."""
        rows = [(name, part) for name in keypoints for part in range(self.rows_per_keypoint)]
        layers = tuple(f"{layer}." for layer in self.row_layers(head))
        return {key: rows for key, tensor in head.state_dict().items() if key.startswith(layers) and tensor.dim()}

    def result(self, raw: Any) -> Any:
        """What methods see as :attr:`Outputs.head`, given the stock head's output."""
        return raw

    def exported(self, raw: Any) -> tuple[Tensor, ...]:
        """The part of the stock head's output that its decoder reads, as :attr:`output_names` lists it."""
        return (self.result(raw),)

    @abstractmethod
    def task_loss(self, head: Any, outputs: Outputs[Any], batch: Batch) -> Tensor:
        """The loss on the batch's labels: summed over keypoints, so that it does not shrink as the head grows."""

    def distance(self, head: Any, student: Any, teacher: Any) -> Tensor:
        """(B, old K): how far each old keypoint is from the teacher's, in the units of the task's loss.

        KSD calls it for a head that gives no heatmaps.
        """
        raise NotImplementedError


def adapter_for(head: Mapping[str, Any], source: str = "The config") -> HeadAdapter:
    """The adapter that is registered under the head's type."""
    kind = type_name(head)
    HEAD_ADAPTERS.import_from_location()
    if kind not in HEAD_ADAPTERS.module_dict:
        raise InputError(
            f"{source} has a {kind}, and mmikl can grow these heads: {', '.join(sorted(HEAD_ADAPTERS.module_dict))}. "
            "docs/models.md shows how to register an adapter for another."
        )
    adapter: HeadAdapter = HEAD_ADAPTERS.module_dict[kind](head)
    if fault := adapter.fault():
        raise InputError(f"{source}: its {kind} {fault}. docs/models.md shows how to register another adapter.")
    return adapter
