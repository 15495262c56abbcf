"""The student for keypoints."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmpose.models.pose_estimators import TopdownPoseEstimator
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from mmikl.core.growth import RowNames
from mmikl.methods import Batch, Outputs
from mmikl.networks.measures import flattened
from mmikl.pose.adapters import adapter_for
from mmikl.pose.methods import Widen
from mmikl.pose.widening import abilities_of, can_widen, is_wider, take_over, train_new_channels_only
from mmikl.registry import MODELS
from mmikl.step.student import IncrementalModel


@MODELS.register_module()
class IncrementalPoseEstimator(IncrementalModel, TopdownPoseEstimator):
    """A ``TopdownPoseEstimator`` whose head has a channel for every label of its step, and which its methods guide.

    Args:
        step: The arguments of :meth:`IncrementalModel.begin_step`.
        head: The old model's stock head, which gets the new keypoints' rows here. It may be a wider one.
        estimator: The other arguments of ``TopdownPoseEstimator``.
    """

    task = "pose"
    #: Whether the backbone and the neck rest for now, although the optimiser has their parameters.
    resting = False

    def __init__(self, step: Mapping[str, Any], head: Mapping[str, Any], **estimator: Any) -> None:
        adapter = adapter_for(head)
        super().__init__(head=adapter.for_keypoints(sum(map(len, step["labels"]))), **estimator)
        self.adapter, self.abilities = adapter, abilities_of(head)
        self.loss_unit = adapter.loss_unit
        self.begin_step(**step)

    def row_names(self, labels: Sequence[str]) -> RowNames:
        return {f"head.{key}": rows for key, rows in self.adapter.row_names(self.head, labels).items()}

    @property
    def _widening(self) -> Widen | None:
        return next((method for method in self.step.methods if isinstance(method, Widen)), None)

    @property
    def _trunk(self) -> list[str]:
        return ["backbone", "neck"] if self.with_neck else ["backbone"]

    def lock(self) -> None:
        super().lock()
        if self._widening:  # the result may be a stock model, which has one neck
            self.freeze(self._trunk)

    def take_over(self, teacher: Any) -> None:
        """Where a BatchNorm sets the outputs' scale, a new keypoint starts at the mean of the old ones'."""
        if self._widening or (can_widen(self.adapter.config) and is_wider(self.head, teacher.head)):
            for name in self._trunk:
                self.get_submodule(name).load_state_dict(teacher.get_submodule(name).state_dict())
            masks = take_over(teacher.head, self.head)
            if self._widening:
                train_new_channels_only(self.head, masks)
                self._widening.hold(self.step, masks)
            return
        super().take_over(teacher)
        old = len(self.step.labels.old)
        for key in self.row_names(()):
            layer, _, name = key.rpartition(".")
            if isinstance(self.get_submodule(layer), _BatchNorm) and name in ("weight", "bias"):
                rows = self.get_parameter(key).data
                rows[old:] = rows[:old].mean()

    def train(self, mode: bool = True) -> "IncrementalPoseEstimator":
        super().train(mode)
        for name in self._trunk if self.resting else ():
            self.get_submodule(name).eval()
        return self

    def features(self, network: Any, batch: Batch) -> Any:
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.resting):
            return super().features(network, batch)

    def student_pass(self, batch: Batch) -> Outputs:
        return self.teacher_pass(self, batch)

    def teacher_pass(self, teacher: Any, batch: Batch) -> Outputs:
        features = self.features(teacher, batch)
        raw = teacher.head(features)
        return Outputs(features, self.adapter.result(raw), raw=raw)

    def output_vector(self, network: Any, batch: Batch) -> Tensor:
        return flattened(self.teacher_pass(network, batch).head)

    def task_losses(self, outputs: Outputs[Any], batch: Batch) -> dict[str, Tensor]:
        return {"loss_kpt": self.adapter.task_loss(self.head, outputs, batch)}
