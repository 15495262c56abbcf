"""Any other single-stage detector, taught through nothing but its head's ``loss`` and ``predict``."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from mmdet.models.detectors import SingleStageDetector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmikl.det.assigner import spared_classes
from mmikl.det.classes import RowLayout, class_count, row_layouts
from mmikl.det.detectors.base import NO_CHANCE, IncrementalDetector, summed, without_classes
from mmikl.det.passes import PlainTeacherPass
from mmikl.errors import InputError, first_line
from mmikl.methods import Batch, Outputs
from mmikl.networks.measures import flattened, input_channels
from mmikl.registry import MODELS, type_name

_LARGEST_TRIAL = 512


@MODELS.register_module()
class IncrementalSingleStageDetector(IncrementalDetector, SingleStageDetector):
    """The layers that have a row per class must be convolutions that give logits, for sigmoids or for a softmax.

    Whatever an image's boxes say nothing about is hidden in those layers' outputs.
    """

    abilities: tuple[str, ...] = ()

    @classmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        head = model.get("bbox_head")
        if not class_count(head):
            return "has no bbox_head with num_classes"
        stock = {key: value for key, value in model.items() if key != "step"} | dict(type=SingleStageDetector)
        if any(each.before or each.after > 1 for each in row_layouts(stock).values()):
            return f"has a {type_name(head)}, whose class layer gives more than the classes' scores"
        return None

    @classmethod
    def check_network(cls, network: Any, size: Sequence[int]) -> None:
        """Nothing says what an unknown head's loss needs, so it is tried on one box."""
        super().check_network(network, size)
        side = min(*size, _LARGEST_TRIAL)
        sample = DetDataSample(metainfo=dict(img_shape=(side, side), ori_shape=(side, side), scale_factor=(1, 1)))
        sample.gt_instances = InstanceData(bboxes=side * torch.tensor([[0.2, 0.2, 0.7, 0.7]]), labels=torch.tensor([0]))
        image, head = torch.zeros(input_channels(network), side, side), deepcopy(network.bbox_head).eval()
        head.training = True  # but not its BatchNorm, which one image is too little for
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                data = network.data_preprocessor(dict(inputs=[image], data_samples=[sample]))
                head.loss(network.extract_feat(data["inputs"]), data["data_samples"])
        except (AssertionError, AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"The model's {type(head).__name__} does not train on boxes alone ({first_line(error)}). "
                "docs/models.md shows how to register an adapter for it."
            ) from error

    def student_pass(self, batch: Batch) -> Outputs:
        return Outputs(self.features(self, batch), None)

    def teacher_pass(self, teacher: Any, batch: Batch) -> Outputs:
        features = self.features(teacher, batch)
        return Outputs(features, PlainTeacherPass(teacher, features, batch.samples))

    def output_vector(self, network: Any, batch: Batch) -> Tensor:
        return flattened(network.bbox_head(self.features(network, batch)))

    def task_losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        layers = {self.get_submodule(key.rpartition(".")[0]): layout for key, layout in self.row_layouts.items()}
        with ExitStack() as hooks:
            for layer, layout in layers.items():
                if isinstance(layer, nn.Conv2d):
                    hooks.enter_context(layer.register_forward_hook(partial(self._hiding, layout, batch)))
            return summed(self.bbox_head.loss(outputs.features, batch.samples))

    def _hiding(self, layout: RowLayout, batch: Batch, layer: nn.Module, inputs: Any, maps: Tensor) -> Tensor:
        logits = maps.flatten(2).transpose(1, 2).unflatten(2, (layout.groups, -1))  # (B, cells, anchors, classes)
        if self.locked:  # a branch has no old classes, so they are no part of its background
            old = torch.arange(logits.shape[3], device=maps.device) < len(self.step.labels.old)
            logits = logits.masked_fill(old, NO_CHANCE)
        sides = zip(maps.shape[2:], batch.inputs.shape[2:], strict=True)
        rows, columns = ((torch.arange(cells, device=maps.device) + 0.5) * whole / cells for cells, whole in sides)
        centres, unknown = torch.cartesian_prod(rows, columns).flip(1), self.unknown_classes(batch)
        spared = torch.stack([spared_classes(centres, sample, unknown.shape[1]) for sample in batch.samples])
        logits = without_classes(logits, (spared | unknown[:, None])[:, :, None])
        return logits.flatten(2).transpose(1, 2).unflatten(2, maps.shape[2:])
