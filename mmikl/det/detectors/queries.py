"""DETR and its descendants, whose decoder gives one box for each of its queries."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.models import detectors
from torch import Tensor, nn

from mmikl.det.assigner import inside_boxes, spared_classes
from mmikl.det.detectors.base import NO_CHANCE, IncrementalDetector, summed, without_classes, wrong_part
from mmikl.det.passes import QueryPass, QueryTeacherPass, least_side, query_pass
from mmikl.errors import InputError
from mmikl.methods import Batch, Outputs
from mmikl.methods.student import Ability
from mmikl.networks.measures import flattened
from mmikl.registry import MODELS

_A_TENTH = -2.3  # as a logit


class QueryStudent(IncrementalDetector):
    """The stock matching and loss, in which a class that is unknown in an image is hidden from every query.

    The matching reads only the scores of the labelled classes. So a query that finds an unlabelled object is left
    over, and pays nothing for being so.
    """

    abilities = (Ability.QUERIES, Ability.ONE_STAGE)
    highest_rate = 1e-4  # that of their own training; the transformer is deep, and normalises after each layer
    #: The type of head that fits, and its modules that have a row for each class.
    head: str
    class_layer = "fc_cls"

    @classmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        return wrong_part((model.get("bbox_head"), [cls.head]))

    @classmethod
    def check_network(cls, network: Any, size: Sequence[int]) -> None:
        super().check_network(network, size)
        if min(size) < (least := least_side(network)):
            raise InputError(
                f"The model picks {network.num_queries} queries from the places of an image, and one that is scaled to "
                f"fit {size[0]}x{size[1]} may have fewer. Pass an --input-size whose sides are at least {least}."
            )

    @classmethod
    def rate_factors(cls) -> dict[str, float]:
        return {f".{cls.class_layer}.": 10.0}

    def take_over(self, teacher: Any) -> None:
        """A new class starts a tenth as likely as the mean of the old ones, so it displaces none of their queries.

        A locked step's branch will have no old classes, and must choose its queries without them already.
        """
        super().take_over(teacher)
        old, total = len(self.step.labels.old), len(self.step.labels.names)
        for key, layout in self.row_layouts.items():
            if key.startswith("bbox_head.") and not layout.by_position:
                rows, is_bias = self.get_parameter(key).data, key.endswith(".bias")
                rows[old:total] = teacher.get_parameter(key)[:old].mean(0) + _A_TENTH * is_bias
                if self.locked and is_bias:
                    rows[:old] = NO_CHANCE

    def train(self, mode: bool = True) -> "QueryStudent":
        """A later step has no dropout in the transformer, whose outputs could not match the old model's under it."""
        super().train(mode)
        if self.step.labels.old:
            self.encoder.eval()
            self.decoder.eval()
        return self

    def student_pass(self, batch: Batch) -> Outputs:
        features = self.features(self, batch)
        return Outputs(features, query_pass(self, features, batch.samples, for_loss=True))

    def teacher_pass(self, teacher: Any, batch: Batch) -> Outputs:
        features = self.features(teacher, batch)
        return Outputs(features, QueryTeacherPass(teacher, features, batch.samples))

    def output_vector(self, network: Any, batch: Batch) -> Tensor:
        found = query_pass(network, self.features(network, batch), batch.samples)
        return flattened([found.logits[-1], found.boxes[-1]])

    def log_scores(self, logits: Tensor) -> Tensor:
        """(..., K): the logarithm of each class's score, given the logits of this head or of the old one."""
        if self.bbox_head.loss_cls.use_sigmoid:
            return nn.functional.logsigmoid(logits)
        return logits.log_softmax(-1)[..., :-1]

    def task_losses(self, outputs: Outputs[QueryPass], batch: Batch) -> dict[str, Tensor]:
        found = outputs.head
        if not (check := found.logits.sum() + found.boxes.sum()).isfinite():  # the matching would stop with an error
            return dict(loss_cls=check)
        given, unknown = dict(found.head_inputs), self.unknown_classes(batch)
        if given.get("enc_outputs_class") is not None:
            given["enc_outputs_class"] = self.known_proposals(
                given["enc_outputs_class"], given["enc_outputs_coord"], batch
            )

        def hide(head: nn.Module, inputs: Any, output: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            return torch.stack([_known(*layer, unknown, batch) for layer in zip(*output, strict=True)]), output[1]

        with self.bbox_head.register_forward_hook(hide):
            return summed(self.bbox_head.loss(**given, batch_data_samples=batch.samples))

    def known_proposals(self, logits: Tensor, boxes: Tensor, batch: Batch) -> Tensor:
        """The encoder's logits (B, N, K) for its boxes (B, N, 4), without what the labels say nothing about."""
        return _known(logits, boxes, self.unknown_classes(batch), batch)


def _centres(boxes: Tensor, sample: Any) -> Tensor:
    return boxes[:, :2].detach() * boxes.new_tensor(sample.img_shape[::-1])


def _known(logits: Tensor, boxes: Tensor, unknown: Tensor, batch: Batch) -> Tensor:
    images = zip(boxes, batch.samples, strict=True)
    spared = torch.stack([spared_classes(_centres(own, sample), sample, unknown.shape[1]) for own, sample in images])
    return without_classes(logits, spared | unknown[:, None])


@MODELS.register_module()
class IncrementalDETR(QueryStudent, detectors.DETR):
    head = "DETRHead"


@MODELS.register_module()
class IncrementalConditionalDETR(QueryStudent, detectors.ConditionalDETR):
    head = "ConditionalDETRHead"


@MODELS.register_module()
class IncrementalDABDETR(QueryStudent, detectors.DABDETR):
    head = "DABDETRHead"


@MODELS.register_module()
class IncrementalDINO(QueryStudent, detectors.DINO):
    head = "DINOHead"
    class_layer = "cls_branches"


@MODELS.register_module()
class IncrementalDeformableDETR(QueryStudent, detectors.DeformableDETR):
    """With ``as_two_stage``, the first row of the encoder's class layer says whether there is any object."""

    head = "DeformableDETRHead"
    class_layer = "cls_branches"

    @classmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        if model.get("as_two_stage") and not model.get("with_box_refine"):
            return "has as_two_stage without with_box_refine, so its first class's row also scores the proposals"
        return super().fault(model)

    def known_proposals(self, logits: Tensor, boxes: Tensor, batch: Batch) -> Tensor:
        """Where some class is unknown, so is whether there is an object, outside of the labelled boxes."""
        first, hidden = len(self.step.labels.old) if self.locked else 0, []
        for own, sample, unknown in zip(boxes, batch.samples, self.unknown_classes(batch), strict=True):
            centres = _centres(own, sample)
            doubtful = spared_classes(centres, sample, len(unknown)).any(1) | unknown[first:].any()
            hidden.append(doubtful & ~inside_boxes(centres, sample.gt_instances.bboxes).any(1))
        return logits.masked_fill(torch.stack(hidden)[..., None], NO_CHANCE)
