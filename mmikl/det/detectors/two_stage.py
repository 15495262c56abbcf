"""Detectors that propose regions and then classify them."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.detectors import CascadeRCNN, FasterRCNN, MaskRCNN
from mmdet.models.roi_heads import BBoxHead, FCNMaskHead
from mmdet.structures.bbox import bbox2roi, get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from mmikl.core.growth import RowNames
from mmikl.det.assigner import UnknownAwareAssigner
from mmikl.det.detectors.base import NO_CHANCE, IncrementalDetector, without_classes, wrong_part
from mmikl.det.distances import by_place
from mmikl.det.mask_heads import MaskRegions, mask_logits, mask_loss, mask_regions
from mmikl.det.passes import SampledRois, StudentPass, TeacherPass, box_head_outputs, box_head_stages
from mmikl.det.searched import searched_for
from mmikl.methods import Batch, Outputs
from mmikl.methods.student import Ability
from mmikl.networks.measures import flattened
from mmikl.registry import MODELS

_BOX_HEADS = ("Shared2FCBBoxHead", "Shared4Conv1FCBBoxHead", "ConvFCBBoxHead", "BBoxHead")
_BACKGROUND = None
_OUTPUT_ROIS, _OUTPUT_MASKS = 64, 8
# The RPN's labels are 0 for an object and 1 for the background. This one marks an old object on its way through.
_OLD_OBJECT = 2


@dataclass(frozen=True)
class _StagedRois(SampledRois):
    """``results`` has, for each box head, the host's sampling result for each image."""

    results: list[list[Any]]


@dataclass(frozen=True)
class _PassWithMasks(StudentPass):
    masks: list[MaskRegions]


def _listed(heads: Any) -> list[dict[str, Any]]:
    return list(heads) if isinstance(heads, list | tuple) else [heads]


class TwoStageStudent(IncrementalDetector):
    """An RPN and softmax box heads, whose loss comes in parts for old, new and background regions.

    A sample's ``rpn_instances``, if it has any, are objects for the RPN alone. Mask heads learn from its ``masks``.
    """

    roi_head_type: str

    @classmethod
    def fault(cls, model: Mapping[str, Any]) -> str | None:
        rpn, roi = model.get("rpn_head") or {}, model.get("roi_head") or {}
        if fault := wrong_part((rpn, ["RPNHead"]), (roi, [cls.roi_head_type])):
            return fault
        if rpn.get("reg_decoded_bbox"):
            return "sets reg_decoded_bbox in its RPN, where mmikl needs a box loss on the deltas"
        if fault := wrong_part(*((head, ["FCNMaskHead"]) for head in _listed(roi.get("mask_head") or ()))):
            return fault
        for head in _listed(roi.get("bbox_head") or {}):
            loss = head.get("loss_cls", dict(type="CrossEntropyLoss"))
            if fault := wrong_part((head, _BOX_HEADS), (loss, ["CrossEntropyLoss"])):
                return fault
            if loss.get("use_sigmoid") or loss.get("class_weight"):
                return "needs a plain softmax CrossEntropyLoss in its box head"
        return None

    @classmethod
    def class_heads(cls, model: Mapping[str, Any]) -> list[dict[str, Any]]:
        roi = model["roi_head"]
        return [*_listed(roi["bbox_head"]), *_listed(roi.get("mask_head") or ())]

    @abstractmethod
    def sampled_rois(self, features: tuple[Tensor, ...], proposals: list[InstanceData], batch: Batch) -> _StagedRois:
        """Run the box heads on a sample of the proposals."""

    def row_names(self, labels: Sequence[str]) -> RowNames:
        layers: dict[str, list[Hashable]] = {}
        for path, head in self.roi_head.named_modules(prefix="roi_head"):
            if isinstance(head, BBoxHead):
                layers[f"{path}.fc_cls"] = [*labels, _BACKGROUND]
                if not head.reg_class_agnostic:
                    layers[f"{path}.fc_reg"] = [(name, side) for name in labels for side in range(4)]
            elif isinstance(head, FCNMaskHead) and not head.class_agnostic:
                layers[f"{path}.conv_logits"] = list(labels)
        return {f"{layer}.{key}": rows for layer, rows in layers.items() for key in ("weight", "bias")}

    def init_weights(self) -> None:
        """A new class starts as the mean of the old ones."""
        super().init_weights()
        old, total = len(self.step.labels.old), len(self.step.labels.names)
        for key in self.row_names(()) if old else ():
            rows = self.get_parameter(key).data
            by_class = rows.unflatten(0, (total, 4)) if "fc_reg" in key else rows
            by_class[old:total] = by_class[:old].mean(0)

    def _with_new_unknown(self, logits: Tensor, sampled: list[Any], batch: Batch) -> Tensor:
        """A new class that an image was not searched for is as good as background there, so the two count as one.

        A locked step's branch has no old classes.
        """
        if self.locked:
            old = torch.arange(logits.shape[1], device=logits.device) < len(self.step.labels.old)
            logits = logits.masked_fill(old, NO_CHANCE)
        unsearched = self.unsearched(batch)
        if not unsearched.any():
            return logits
        unknown = torch.cat([own.expand(len(each.priors), -1) for own, each in zip(unsearched, sampled, strict=True)])
        return without_classes(logits, unknown)

    def student_pass(self, batch: Batch) -> Outputs:
        features = self.features(self, batch)
        scores, deltas = self.rpn_head(features)
        metas = [sample.metainfo for sample in batch.samples]
        settings = self.train_cfg.get("rpn_proposal", self.test_cfg.rpn)
        proposals = self.rpn_head.predict_by_feat(scores, deltas, batch_img_metas=metas, cfg=settings)
        rpn_losses = self._rpn_losses(scores, deltas, batch)
        rois = self.sampled_rois(features, proposals, batch)
        stages = zip(box_head_stages(self), rois.results, strict=True) if self.with_mask else ()
        masks = [mask_regions(self, features, sampled, batch.samples, *stage) for stage, sampled in stages]
        return Outputs(features, _PassWithMasks(*rpn_losses, rois, masks))

    def teacher_pass(self, teacher: Any, batch: Batch) -> Outputs:
        features = self.features(teacher, batch)
        return Outputs(features, TeacherPass(teacher, features, batch.samples))

    def output_vector(self, network: Any, batch: Batch) -> Tensor:
        """The RPN's maps, and each box and mask head's outputs for the RPN's best proposals."""
        features, metas = self.features(network, batch), [sample.metainfo for sample in batch.samples]
        maps = network.rpn_head(features)
        boxes = [each.bboxes[:_OUTPUT_ROIS] for each in network.rpn_head.predict_by_feat(*maps, batch_img_metas=metas)]
        stages, best = box_head_stages(network), [each[:_OUTPUT_MASKS] for each in boxes]
        masks = [mask_logits(network, features, best, *stage) for stage in stages if network.with_mask]
        return flattened([maps, *(box_head_outputs(network, features, boxes, *stage) for stage in stages), *masks])

    def task_losses(self, outputs: Outputs[_PassWithMasks], batch: Batch) -> dict[str, Tensor]:
        head = outputs.head
        losses, labels = head.rois.class_losses + head.rois.box_losses, head.rois.labels
        old, background = labels < len(self.step.labels.old), labels == len(self.step.labels.names)
        masks = dict(loss_mask=torch.stack([mask_loss(self, each) for each in head.masks]).sum()) if head.masks else {}
        return dict(
            loss_rpn_cls=head.rpn_class_loss,
            loss_rpn_bbox=head.rpn_box_loss,
            loss_roi_old=(losses * old).sum(),
            loss_roi_new=(losses * ~(old | background)).sum(),
            loss_roi_background=(losses * background).sum(),
            **masks,
        )

    def _trust_in_background(self, scores: list[Tensor], background: Tensor, batch: Batch) -> Tensor:
        """(B, anchors). Where a new class was not searched for, an anchor on no box may still lie on an object.

        It then counts as far as the RPN itself doubts that, and in an image that was searched for nothing not at all.
        """
        every = torch.arange(len(self.step.labels.names), device=background.device)
        labelled = torch.stack([searched_for(sample, every, are_new=True).any() for sample in batch.samples])
        logits = by_place(scores, self.rpn_head.cls_out_channels).detach()
        doubt = 1 - (logits[..., 0].sigmoid() if self.rpn_head.use_sigmoid_cls else logits.softmax(2)[..., 0])
        unsure = self.unsearched(batch).any(1) | ~labelled
        return torch.where(background & unsure[:, None], doubt * labelled[:, None], 1.0)

    def _rpn_losses(self, scores: list[Tensor], deltas: list[Tensor], batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The stock class and box losses, and the part of their sum that old objects cause."""
        rpn, metas, objects = self.rpn_head, [sample.metainfo for sample in batch.samples], []
        for sample in batch.samples:
            boxes = InstanceData.cat([sample.gt_instances, sample.get("rpn_instances", sample.gt_instances[:0])])
            objects.append(
                InstanceData(bboxes=boxes.bboxes, labels=_OLD_OBJECT * (boxes.labels < len(self.step.labels.old)))
            )
        anchors, valid = rpn.get_anchors([score.shape[-2:] for score in scores], metas, device=scores[0].device)
        ignored = [sample.get("ignored_instances") for sample in batch.samples]
        *levels, count = rpn.get_targets(anchors, valid, objects, metas, batch_gt_instances_ignore=ignored)
        labels, weights, targets, box_weights = (torch.cat(tensors, 1) for tensors in levels)
        weights = weights * self._trust_in_background(scores, labels == 1, batch)
        labels, weights, targets, box_weights = (each.flatten(0, 1) for each in (labels, weights, targets, box_weights))
        sampled, old = weights > 0, labels == _OLD_OBJECT
        logits, shifts = (
            by_place(*each).flatten(0, 1)[sampled] for each in ((scores, rpn.cls_out_channels), (deltas, 4))
        )
        unreduced = dict(reduction_override="none")
        class_losses = rpn.loss_cls(logits, labels.masked_fill(old, 0)[sampled], weights[sampled], **unreduced)
        box_losses = rpn.loss_bbox(shifts, targets[sampled], **unreduced) * box_weights[sampled]
        class_losses, box_losses = class_losses.reshape(-1) / count, box_losses.sum(1) / count
        return class_losses.sum(), box_losses.sum(), ((class_losses + box_losses) * old[sampled]).sum()


def _sample(
    assigner: Any, sampler: Any, features: tuple[Tensor, ...], proposals: list[InstanceData], batch: Batch
) -> list[Any]:
    """The host's sampling result for each image."""
    sampled = []
    for index, (found, sample) in enumerate(zip(proposals, batch.samples, strict=True)):
        candidates = InstanceData(priors=found.bboxes)
        assigned = assigner.assign(candidates, sample.gt_instances, sample.get("ignored_instances"))
        own_features = [level[index : index + 1] for level in features]
        sampled.append(sampler.sample(assigned, candidates, sample.gt_instances, feats=own_features))
    return sampled


def _scored(head: Any, settings: Any, sampled: list[Any], logits: Tensor, deltas: Tensor) -> _StagedRois:
    """The stock losses of one box head, region by region."""
    labels, weights, targets, box_weights = head.get_targets(sampled, settings)
    own_deltas = deltas[torch.arange(len(labels)), labels.clamp(max=deltas.shape[1] - 1)]
    count = max(len(labels), 1)
    class_losses = head.loss_cls(logits, labels, weights, reduction_override="none") / count
    if head.reg_decoded_bbox:
        box_losses = _decoded_losses(head, sampled, own_deltas, targets, labels < head.num_classes) / count
    else:
        box_losses = (head.loss_bbox(own_deltas, targets, reduction_override="none") * box_weights / count).sum(1)
    return _StagedRois(logits, labels, class_losses, box_losses, [sampled])


def _decoded_losses(head: Any, sampled: list[Any], deltas: Tensor, targets: Tensor, positive: Tensor) -> Tensor:
    """(N,): a loss such as GIoU, which compares boxes and not their deltas."""
    losses = 0 * deltas.sum(1)
    if positive.any():
        boxes = head.bbox_coder.decode(torch.cat([each.pos_priors for each in sampled]), deltas[positive])
        own = head.loss_bbox(get_box_tensor(boxes), targets[positive], reduction_override="none")
        losses[positive] = own.reshape(len(own), -1).sum(1)
    return losses


class _OneBoxHeadStudent(TwoStageStudent):
    abilities = (Ability.REGIONS, Ability.ONE_BOX_HEAD)
    roi_head_type = "StandardRoIHead"

    def wrap_assigners(self) -> None:
        self.rpn_head.assigner = UnknownAwareAssigner(self.rpn_head.assigner)
        self.roi_head.bbox_assigner = UnknownAwareAssigner(self.roi_head.bbox_assigner)

    def sampled_rois(self, features: tuple[Tensor, ...], proposals: list[InstanceData], batch: Batch) -> _StagedRois:
        roi = self.roi_head
        sampled = _sample(roi.bbox_assigner, roi.bbox_sampler, features, proposals, batch)
        logits, deltas = box_head_outputs(self, features, [each.priors for each in sampled])
        return _scored(roi.bbox_head, roi.train_cfg, sampled, self._with_new_unknown(logits, sampled, batch), deltas)


@MODELS.register_module()
class IncrementalFasterRCNN(_OneBoxHeadStudent, FasterRCNN):
    pass


@MODELS.register_module()
class IncrementalMaskRCNN(_OneBoxHeadStudent, MaskRCNN):
    pass


@MODELS.register_module()
class IncrementalCascadeRCNN(TwoStageStudent, CascadeRCNN):
    """Its sampled regions are those of all stages, each with its stage's weight. It may have mask heads."""

    abilities = (Ability.REGIONS,)
    roi_head_type = "CascadeRoIHead"

    def wrap_assigners(self) -> None:
        self.rpn_head.assigner = UnknownAwareAssigner(self.rpn_head.assigner)
        first, *later = self.roi_head.bbox_assigner
        # A later stage calls a loose box background. On a latent object that is as unknown as in the first stage.
        self.roi_head.bbox_assigner = [UnknownAwareAssigner(each, judge=first) for each in (first, *later)]

    def sampled_rois(self, features: tuple[Tensor, ...], proposals: list[InstanceData], batch: Batch) -> _StagedRois:
        roi, metas, stages, every = self.roi_head, [sample.metainfo for sample in batch.samples], [], []
        for stage, (head, weight) in enumerate(zip(roi.bbox_head, roi.stage_loss_weights, strict=True)):
            roi.current_stage = stage
            sampled = _sample(roi.bbox_assigner[stage], roi.bbox_sampler[stage], features, proposals, batch)
            boxes = [each.priors for each in sampled]
            logits, deltas = box_head_outputs(self, features, boxes, stage)
            rois = _scored(head, roi.train_cfg[stage], sampled, self._with_new_unknown(logits, sampled, batch), deltas)
            stages.append((rois.logits, rois.labels, weight * rois.class_losses, weight * rois.box_losses))
            every.append(sampled)
            with torch.no_grad():
                results = dict(cls_score=logits, bbox_pred=deltas.flatten(1), rois=bbox2roi(boxes))
                proposals = head.refine_bboxes(sampled, results | dict(bbox_targets=[rois.labels]), metas) or proposals
        logits, labels, class_losses, box_losses = map(torch.cat, zip(*stages, strict=True))
        return _StagedRois(logits, labels, class_losses, box_losses, every)
