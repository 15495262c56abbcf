"""Heads that give one heatmap per keypoint."""

import math
from typing import Any, cast

import torch
from torch import Tensor, nn

from mmikl.methods import Batch, Outputs
from mmikl.methods.student import Ability
from mmikl.pose.adapters.base import HeadAdapter, Size, instance_labels
from mmikl.registry import HEAD_ADAPTERS

_EARLIER_STAGES = 0.25


@HEAD_ADAPTERS.register_module(name=["HeatmapHead", "ViPNASHead"])
class HeatmapHeadAdapter(HeadAdapter):
    """HRNet's, ResNet's and ViTPose's head. Methods see (B, K, H, W) heatmaps whose peak is 1."""

    abilities = (Ability.HEATMAPS, Ability.INDEPENDENT_OUTPUTS)
    resizable = True
    rate_factors = (3.0, 10.0)
    confidence_floor = 0.0
    output_names = ("heatmaps",)
    #: The value of a target's peak in the stock head's own units.
    peak = 1.0

    @property
    def last_layer(self) -> str:
        """The convolution that makes the heatmaps. Its input is KA-Net's feature map."""
        return "final_layer"

    @property
    def level_layer(self) -> str:
        """The layer whose bias sets the heatmaps' level."""
        return self.last_layer

    def fault(self) -> str | None:
        if (self.config.get("decoder") or {}).get("heatmap_type", "gaussian") != "gaussian":
            return "gives offsets beside its heatmaps"
        return super().fault()

    @property
    def loss_unit(self) -> float:
        return 1 / math.prod(self.config["decoder"]["heatmap_size"])

    def training_loss(self) -> dict[str, Any]:
        return dict(loss=dict(type="mmikl.HeatmapErrorLoss"))

    def row_layers(self, head: nn.Module) -> list[str]:
        return [self.last_layer]

    def targets(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's heatmaps (B, K, H, W) and their weights (B, K)."""
        return torch.stack([sample.gt_fields.heatmaps for sample in batch.samples]) / self.peak, instance_labels(batch)

    def task_loss(self, head: Any, outputs: Outputs, batch: Batch) -> Tensor:
        return head.loss_module(outputs.head, *self.targets(batch))


@HEAD_ADAPTERS.register_module(name="CPMHead")
class StagedHeadAdapter(HeatmapHeadAdapter):
    """The hourglass's head. The last stage is the result; the others learn the same targets at a quarter's weight."""

    @property
    def last_layer(self) -> str:
        return f"multi_final_layers.{self.config['num_stages'] - 1}"

    def row_layers(self, head: nn.Module) -> list[str]:
        return ["multi_final_layers"]

    def result(self, raw: Any) -> Tensor:
        return raw[-1] / self.peak

    def exported(self, raw: Any) -> tuple[Tensor, ...]:
        return (raw[-1],)

    def task_loss(self, head: Any, outputs: Outputs, batch: Batch) -> Tensor:
        targets = self.targets(batch)
        *earlier, last = (head.loss_module(maps / self.peak, *targets) for maps in cast(list[Tensor], outputs.raw))
        return last + _EARLIER_STAGES * sum(earlier) / max(len(earlier), 1)


@HEAD_ADAPTERS.register_module(name="MSPNHead")
class MSPNHeadAdapter(StagedHeadAdapter):
    """RSN's and MSPN's head, in which each unit ends in a convolution and a BatchNorm."""

    resizable = False
    peak = 255.0
    confidence_floor = 0.5  # its decoder adds 0.5 to every score

    @property
    def _units(self) -> list[str]:
        count = self.config.get("num_stages", 4) * self.config.get("num_units", 4)
        return [f"predict_layers.{index}.conv_layers.1" for index in range(count)]

    @property
    def last_layer(self) -> str:
        return f"{self._units[-1]}.conv"

    @property
    def level_layer(self) -> str:
        return f"{self._units[-1]}.bn"

    def fault(self) -> str | None:
        return "sets use_prm, which mixes the keypoints' channels" if self.config.get("use_prm") else super().fault()

    def for_input(self, size: Size) -> dict[str, Any]:
        head = super().for_input(size)
        return head | dict(out_shape=head["decoder"]["heatmap_size"][::-1])

    def row_layers(self, head: nn.Module) -> list[str]:
        return self._units
