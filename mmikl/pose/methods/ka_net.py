"""KAMP's knowledge association: Stage I, and the loss that it adds to Stage II."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress, islice
from typing import Any

import numpy as np
import torch
from mmengine import dist
from torch import Tensor, nn

from mmikl.annotations.records import Labels
from mmikl.core.console import note, progress_bar
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Model
from mmikl.errors import InputError
from mmikl.methods import Batch, Context, Method, Outputs, Step
from mmikl.methods.contract import Findings
from mmikl.methods.student import Ability
from mmikl.openmmlab.ranks import on_first_process
from mmikl.pose.adapters.base import instance_labels
from mmikl.pose.losses import MAP_SIDE, HeatmapErrorLoss, SpatialDistillationLoss
from mmikl.pose.methods import association, language_model
from mmikl.pose.methods.association import Template, Triple
from mmikl.pose.methods.association_net import AssociationNet, peaks, within_reach
from mmikl.pose.methods.association_scores import association_scores
from mmikl.pose.methods.relabelling import relabelled
from mmikl.registry import METHODS

_BATCHES_TO_MEASURE = 16


@METHODS.register_module()
class KANet(Method[Tensor, Tensor]):
    """Liang et al., "Incremental Object Keypoint Learning", CVPR 2025. ``docs/kamp.md`` lists what is ours.

    Stage I fits a small network that predicts an old keypoint from two related ones. In Stage II it is frozen, and
    a second teacher for that keypoint. It is no part of the final model.

    Args:
        alpha, map_side: The weight of its loss, as for KSD.
        association: ``'predictions'`` (the old model's, against the new labels), ``'random'``, or a list of
            (source, source, target) names. With an ``llm`` or a ``template``, the default is that.
        template: A shipped anatomy template's name, or each keypoint's (x, y).
        llm: The ``url``, ``model`` and ``timeout`` of a language model to ask.
        triples: How many old keypoints get a network.
        share: Stage I's share of the step's epochs.
        loss: ``'ksd'``, or ``'mse'`` with a much smaller ``alpha``.
        net: Arguments of :class:`AssociationNet`.
        min_confidence: Stage I skips a sample whose target or old source has a lower peak in the old model.
        stage_one_target: The ``'teacher'``, or for the paper's ablation the old keypoint's ``'labels'``. Stage II
            then sees no old labels.
    """

    task = "pose"
    needs = Ability.HEATMAPS
    weight_option = "alpha"

    def __init__(
        self,
        alpha: float = 100.0,
        association: str | Sequence[Sequence[str]] | None = None,
        template: Template | None = None,
        triples: int = 1,
        share: float = 0.2,
        lr: float = 1e-2,
        loss: str = "ksd",
        net: Mapping[str, int] | None = None,
        llm: Mapping[str, Any] | None = None,
        min_confidence: float = 0.0,
        stage_one_target: str = "teacher",
        map_side: int | None = MAP_SIDE,
    ) -> None:
        self.association = association or ("llm" if llm else "template" if template else "predictions")
        if isinstance(self.association, str):
            if self.association not in ("predictions", "random", template and "template", llm and "llm"):
                raise ValueError("association is 'predictions', 'random', a list, or 'template' or 'llm' with one.")
        elif any(isinstance(triple, str) or len(set(triple)) != 3 or len(triple) != 3 for triple in self.association):
            raise ValueError("association lists triples of three different names: source, source, target.")
        if loss not in ("ksd", "mse") or not 0 < share < 1 or triples < 1:
            raise ValueError("loss is 'ksd' or 'mse', share lies between 0 and 1, and triples is at least 1.")
        if stage_one_target not in ("teacher", "labels"):
            raise ValueError("stage_one_target is 'teacher' or 'labels'.")
        self.endpoint, self.min_confidence = language_model.Endpoint(**llm) if llm else None, float(min_confidence)
        self.from_labels = stage_one_target == "labels"
        self.template, self.count, self.preparation_share, self.lr = template, triples, share, lr
        spatial = SpatialDistillationLoss(loss_weight=alpha, map_side=map_side)
        self.loss = spatial if loss == "ksd" else HeatmapErrorLoss(alpha)
        self.net_options = dict(net or {})
        self.triples: list[Triple] = []
        self.nets = nn.ModuleList()

    def taps(self, step: Step[Tensor]) -> tuple[str, ...]:
        return (f"head.{step.model.adapter.last_layer}",)

    def check(self, labels: LabelSpace, refined: Sequence[str], state: Mapping[str, Any]) -> None:
        if self.from_labels and not refined:
            raise InputError("KANet.stage_one_target=labels needs old labels: --refine, or protocol.old_labels=given.")
        if not isinstance(self.association, str):
            association.named_triples(self.association, labels)
        elif self.association == "template" and self.template:
            association.template_distances(self.template, labels)

    def configure(self, step: Step[Tensor]) -> None:
        self.check(step.labels, step.refined, {})
        self.old_count = len(step.labels.old)

    def prepare(self, step: Step[Tensor]) -> None:
        self.triples, self.nets = self._associate(step), nn.ModuleList()
        if not self.triples:
            note("KA-Net needs three keypoints that are seen together, and this step has none. It is left out.")
            return
        note(f"KA-Net: {'; '.join(triple.describe(step.labels) for triple in self.triples)}.")
        channels = step.model.get_submodule(self.taps(step)[0]).in_channels
        self.nets = nn.ModuleList(AssociationNet(channels, **self.net_options) for _ in self.triples).to(step.device)
        self._share_from_first_process()
        taught = self._fit(step)
        self._share_from_first_process()
        for triple in (triple for triple, count in zip(self.triples, taught, strict=True) if not count):
            unsure = ", or too unsure" if self.min_confidence else ""
            note(f"KA-Net teaches nothing: {step.labels.names[triple.target]} is never within reach{unsure}.")
        self.triples = list(compress(self.triples, taught))
        self.nets = nn.ModuleList(compress(self.nets, taught)).eval().requires_grad_(False)

    def targets(self, batch: Batch, teacher: Callable[[], Outputs[Tensor]]) -> Batch:
        if not self.from_labels:
            return batch
        weights = instance_labels(batch)
        weights[:, : self.old_count] = 0
        return relabelled(batch, weights)

    def losses(self, context: Context[Tensor, Tensor]) -> dict[str, Tensor]:
        student, teacher = context.student.head, context.teacher()
        total = student.new_zeros((), dtype=torch.float32)
        for triple, net in zip(self.triples, self.nets.to(student.device), strict=True):
            features, sources, _, usable = self._inputs(context.step, context.batch, teacher, triple)
            usable = usable & (instance_labels(context.batch)[:, triple.target] == 0)  # a refined label outranks it
            with torch.no_grad():
                taught = net(features, sources)
            total = total + self.loss(student[:, [triple.target]], taught, usable[:, None])
        return {"loss_ka": total}

    def findings(self, old: Model, labels: LabelSpace, truth: Labels, measure: str, device: torch.device) -> Findings:
        nets = dict(zip(self.triples, self.nets.to(device), strict=True))
        scores = association_scores(nets, old, labels.names, truth, measure, device)
        return {"KA-Net beside the old model": scores} if scores else {}

    def state_dict(self) -> dict[str, Any]:
        nets = [{key: tensor.cpu() for key, tensor in net.state_dict().items()} for net in self.nets]
        return {"triples": [list(triple) for triple in self.triples], "nets": nets}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.triples = [Triple(*triple) for triple in state["triples"]]
        self.nets = nn.ModuleList()
        for weights in state["nets"]:
            reduced, channels = weights["reduce.weight"].shape[:2]
            self.nets.append(AssociationNet(channels, reduced, len(weights["layers.0.weight"])))
            self.nets[-1].load_state_dict(weights)
        self.nets.eval().requires_grad_(False)

    @classmethod
    def edited_state(
        cls, state: dict[str, Any], labels: LabelSpace, edit: LabelEdit, row_names: Callable[[Sequence[str]], RowNames]
    ) -> dict[str, Any]:
        """A network goes with any of its three keypoints."""
        moved = {labels.names.index(name): index for index, name in enumerate(edit.kept(labels.names))}
        whole = [moved.keys() >= set(triple) for triple in state["triples"]]
        triples = [[moved[index] for index in triple] for triple in compress(state["triples"], whole)]
        return {"triples": triples, "nets": list(compress(state["nets"], whole))}

    def _associate(self, step: Step[Tensor]) -> list[Triple]:
        if not isinstance(self.association, str):
            return association.named_triples(self.association, step.labels)
        if self.association == "llm":
            return self._ask(step)
        if self.association == "random":
            distances = association.random_distances(len(step.labels.names), dist.sync_random_seed())
        elif self.association == "predictions":
            distances = self._observed_distances(step)
        else:
            assert self.template is not None
            distances = association.template_distances(self.template, step.labels)
        return association.tightest_triples(distances, len(step.labels.old), self.count)

    def _ask(self, step: Step[Tensor]) -> list[Triple]:
        """One process asks, and all get its answer or its fault."""
        assert self.endpoint is not None
        if not step.labels.new or len(step.labels.names) < 3:
            return []
        return on_first_process(partial(language_model.ask, self.endpoint, step.labels, self.count))

    @staticmethod
    def _observed_distances(step: Step[Tensor]) -> np.ndarray:
        """(K, K) mean distances between the old model's points and the new labels."""
        sums = torch.zeros(2, len(step.labels.names), len(step.labels.names), device=step.device)
        for batch in islice(step.batches(), _BATCHES_TO_MEASURE):
            maps, known = _known_heatmaps(step, batch, step.teacher_outputs(batch))
            points, both = peaks(maps)[0], known[:, :, None] & known[:, None]
            sums += torch.stack([torch.cdist(points, points) * both, both.float()]).sum(1)
        dist.all_reduce(sums)
        return (sums[0] / sums[1]).nan_to_num(torch.inf, torch.inf).cpu().numpy()

    def _inputs(self, step: Step[Tensor], batch: Batch, teacher: Outputs[Tensor], triple: Triple) -> tuple[Tensor, ...]:
        """The features, the sources' maps, the target's map, and (B,) whether each sample can be used."""
        maps, known = _known_heatmaps(step, batch, teacher)
        sources, target = maps[:, [triple.first, triple.second]], maps[:, [triple.target]]
        usable = known[:, triple.first] & known[:, triple.second] & within_reach(sources, target)
        return teacher.taps[self.taps(step)[0]].input.float(), sources, target, usable

    def _lesson(self, step: Step[Tensor], batch: Batch, teacher: Outputs[Tensor], triple: Triple) -> tuple[Tensor, ...]:
        """The same for Stage I, which may pass over unsure samples or learn from labels."""
        features, sources, target, usable = self._inputs(step, batch, teacher, triple)
        if self.min_confidence:
            old = [index for index in triple if index < self.old_count]
            usable = usable & (peaks(teacher.head[:, old])[1] >= self.min_confidence).all(1)
        if self.from_labels:
            heatmaps, weights = step.model.adapter.targets(batch)
            target, usable = heatmaps[:, [triple.target]], usable & (weights[:, triple.target] > 0)
        return features, sources, target, usable

    def _fit(self, step: Step[Tensor]) -> list[float]:
        """Stage I. Returns how many samples each network has learned from."""
        assert step.epochs is not None
        epochs = self.preparation_epochs(step.epochs)
        iterations = epochs * len(step.dataloader)
        optimizer = torch.optim.Adam(self.nets.parameters(), self.lr)
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations)
        error, taught = HeatmapErrorLoss(), torch.zeros(len(self.nets), device=step.device)
        with progress_bar("Stage I", iterations) as advance:
            for batch in (batch for _ in range(epochs) for batch in step.batches()):
                teacher, loss = step.teacher_outputs(batch), torch.zeros((), device=step.device)
                for index, (triple, net) in enumerate(zip(self.triples, self.nets, strict=True)):
                    features, sources, target, usable = self._lesson(step, batch, teacher, triple)
                    loss = loss + error(net(features, sources), target, usable[:, None])
                    taught[index] += usable.sum()
                optimizer.zero_grad()
                loss.backward()
                dist.all_reduce_params([p.grad for p in self.nets.parameters()], op="mean")
                optimizer.step()
                decay.step()
                advance(f"loss {loss.item():.3g}")
        dist.all_reduce(taught)
        return taught.tolist()

    def _share_from_first_process(self) -> None:
        for tensor in self.nets.state_dict().values():
            dist.broadcast(tensor)


def _known_heatmaps(step: Step[Tensor], batch: Batch, teacher: Outputs[Tensor]) -> tuple[Tensor, Tensor]:
    """The old model's maps followed by the new labels' (B, K, H, W), and (B, K) which of them are known."""
    labelled, weights = step.model.adapter.targets(batch)
    old_count = teacher.head.shape[1]
    known = weights > 0
    known[:, :old_count] = True
    return torch.cat([teacher.head.float(), labelled[:, old_count:]], 1), known
