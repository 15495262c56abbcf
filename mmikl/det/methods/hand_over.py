"""What a detector knew of the classes that a step drops goes to those that take their place."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from mmengine import dist
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torchvision.ops import box_iou, nms

from mmikl.core.config_text import read_config
from mmikl.core.console import note, track
from mmikl.core.growth import kept_rows
from mmikl.det.classes import RowLayout, row_layouts
from mmikl.det.methods.pseudo import in_batch, in_file
from mmikl.det.searched import searched_for
from mmikl.methods import Batch, Method, Outputs, Step
from mmikl.networks.building import load_network
from mmikl.registry import METHODS

_SEEN, _SAME_OBJECT = 0.2, 0.5


def with_background(logits: Tensor, kept: Sequence[int], count: int, dim: int) -> Tensor:
    """Softmax logits for the ``kept`` of ``count`` classes, which have the probabilities that they had.

    Along ``dim`` lie one or more lists of the classes, each followed by the background, which takes in the others.
    """
    lists = logits.movedim(dim, -1).unflatten(-1, (-1, count + 1))
    rest = lists[..., [index for index in range(count + 1) if index not in kept]].logsumexp(-1, keepdim=True)
    return torch.cat([lists[..., list(kept)], rest], -1).flatten(-2).movedim(-1, dim)


@METHODS.register_module()
class HandOver(Method[object, Any]):
    """Passes what the old model knew of dropped classes to those that replace them. It goes last in the list.

    The teacher scores the other classes as the whole old model did. An object of a dropped class gets no pseudo-label,
    and is no background in an image that was searched for no new class. A new class whose objects the old model mostly
    took for a dropped one starts with that one's rows.

    Args:
        teacher: The whole old model's ``config``, ``weights`` and ``trusted``.
        labels: Its classes.
    """

    task = "det"

    def __init__(self, teacher: Mapping[str, Any], labels: Sequence[str]) -> None:
        self.files, self.labels = dict(teacher), tuple(labels)
        #: By image, the objects of dropped classes, in pixels of the file.
        self._objects: dict[Any, InstanceData] = {}

    def configure(self, step: Step[Any]) -> None:
        self._kept = [self.labels.index(name) for name in step.labels.old]
        self._count = len(step.labels.names)
        step.load_teacher = partial(self._unchanged_teacher, step.load_teacher)

    @cached_property
    def _layouts(self) -> dict[str, RowLayout]:
        return row_layouts(read_config(self.files["config"])["model"])

    def _unchanged_teacher(self, load: Callable[[], nn.Module]) -> nn.Module:
        """Without its rows, a dropped class's share of a softmax would go to the classes that look like it."""
        teacher = load()
        if names := {key.rpartition(".")[0] for key, layout in self._layouts.items() if layout.after}:
            whole = load_network(**self.files)
            for name in names:
                teacher.get_submodule(name).register_forward_hook(partial(self._scores, whole.get_submodule(name)))
        return teacher

    def _scores(self, whole: nn.Module, layer: nn.Module, inputs: tuple[Tensor, ...], _: Tensor) -> Tensor:
        logits = whole.to(inputs[0].device)(*inputs)
        return with_background(logits, self._kept, len(self.labels), 1 if isinstance(layer, nn.Conv2d) else -1)

    @torch.no_grad()
    def prepare(self, step: Step[Any]) -> None:
        whole = load_network(**self.files).to(step.device)
        taken: Counter[tuple[int, int | None]] = Counter()
        for objects, counts in dist.all_gather_object(self._look(step, whole)):
            self._objects, taken = self._objects | objects, taken + counts
        totals = Counter(new for new, _ in taken.elements())
        heirs = {
            step.labels.names[new]: self.labels[old]
            for (new, old), count in sorted(taken.items(), key=lambda item: item[0][0])
            if old is not None and 2 * count > totals[new]
        }
        if heirs:
            note(f"Starting {', '.join(f'{new} from the weights of {old}' for new, old in heirs.items())}.")
            self._inherit(step, whole.state_dict(), heirs)

    def _look(self, step: Step[Any], whole: nn.Module) -> tuple[dict[Any, InstanceData], Counter[Any]]:
        """The objects whose best class is a dropped one, and which of those classes each new class's boxes lie on."""
        objects, taken = {}, Counter[Any]()
        for batch in track(step.batches(), "Finding the dropped classes", len(step.dataloader)):
            for sample, found in zip(batch.samples, step.model.teacher_pass(whole, batch).head.detections, strict=True):
                found = found[nms(found.bboxes.float(), found.scores.float(), _SAME_OBJECT)]
                found = found[(found.scores > _SEEN) & ~torch.isin(found.labels, found.labels.new_tensor(self._kept))]
                if len(found):
                    objects[sample.img_id] = in_file(found, sample)
                new = sample.gt_instances[sample.gt_instances.labels >= len(self._kept)]
                matches = box_iou(new.bboxes, found.bboxes.float()) > _SAME_OBJECT
                for label, row in zip(new.labels.tolist(), matches, strict=True):
                    taken[label, next(iter(found.labels[row].tolist()), None)] += 1
        return objects, taken

    def _inherit(self, step: Step[Any], state: Mapping[str, Tensor], heirs: Mapping[str, str]) -> None:
        own = step.model.state_dict()
        for key, layout in self._layouts.items():
            rows: list[Any] = layout.names(step.labels.names)
            taken = {at: (part, heirs[name]) for at, (part, name) in enumerate(rows) if name in heirs}
            own[key][list(taken)] = state[key][kept_rows(list(taken.values()), layout.names(self.labels))]

    def targets(self, batch: Batch, teacher: Callable[[], Outputs[Any]]) -> Batch:
        samples, old = [sample.new() for sample in batch.samples], len(self._kept)
        new = torch.arange(old, self._count, device=batch.inputs.device)
        for sample in (each for each in samples if each.img_id in self._objects):
            boxes, labelled = in_batch(self._objects[sample.img_id], sample).bboxes.to(new.device), sample.gt_instances
            guessed = (labelled.labels < old) & ~searched_for(sample, labelled.labels)
            sample.gt_instances = labelled[~(guessed & (box_iou(labelled.bboxes, boxes) > _SAME_OBJECT).any(1))]
            if len(new) and not searched_for(sample, new, are_new=True).any():
                spared = InstanceData(bboxes=boxes, labels=new[:1].expand(len(boxes)))
                sample.ignored_instances = InstanceData.cat([sample.get("ignored_instances", spared[:0]), spared])
        return Batch(batch.inputs, samples)

    def finish(self, step: Step[Any]) -> None:
        self._objects = {}  # they describe the user's images, and are of no use to the next step

    def state_dict(self) -> dict[str, Any]:
        return dict(objects={key: dict(found.items()) for key, found in self._objects.items()}) if self._objects else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._objects = {key: InstanceData(**found).cpu() for key, found in state["objects"].items()}
