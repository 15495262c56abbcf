"""Keeps a detector's old classes on other images than the step's: the user's photos, or images made from the model."""

import json
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from torch import Tensor

from mmikl.core.console import note
from mmikl.core.growth import RowNames
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace, mirrored_name
from mmikl.det.distances import feature_distance
from mmikl.det.passes import TeacherPass, least_side
from mmikl.det.rehearsal import dreams, photos
from mmikl.det.rehearsal.absence import SURVEYED, absent_classes
from mmikl.det.rehearsal.collage import collage
from mmikl.det.rehearsal.imitation import absent_class_imitation, false_alarms, head_imitation
from mmikl.det.rehearsal.statistics import recording_moments, stored_moments
from mmikl.det.rehearsal.supply import made_or_recalled, planned_dreams
from mmikl.errors import InputError, listing
from mmikl.formats.coco import from_coco
from mmikl.methods import Batch, Context, Method, Step
from mmikl.methods.sharing import SharedOutputs
from mmikl.methods.student import Ability
from mmikl.networks.measures import largest_stride
from mmikl.registry import METHODS

# Up to this share of absent classes, a two-stage detector's dreams cost the new classes more than they keep of the old.
_LEFT_TO_RECALL = 0.75
_MEASURED_BATCHES = 16
_FEATURES, _ABSENT = 10.0, 2.0
_DREAM_SHARE, _DREAM_SIDES = 0.4, (128, 320)


@METHODS.register_module()
class Rehearse(Method):
    """In each iteration, the student matches the old model's features and outputs on a collage of other images.

    Those are the step's unlabelled photos. If it has none, and its own images lack an old class, they are dreams:
    images that are made from the old model. A dream shows no new object, and nor does a photo that is unlike all of
    the step's images, so the new classes learn not to fire on them. Under ``Lock`` that is all there is to learn.

    Args:
        weight: Of all its terms.
        share: The collages' pixels, as a share of the batch's.
        dreams: The most images to make. There are fewer if making them would take longer than training.
        negatives: With False, any photo may show a new object.
    """

    task = "det"

    def __init__(self, weight: float = 2.0, share: float = 0.5, dreams: int = 240, negatives: bool = True) -> None:
        if not share > 0 or dreams < 0:
            raise ValueError(
                f"share is {share} and dreams is {dreams}. The first must be above 0, the second not below."
            )
        self.weight, self.share, self.dreams, self.negatives = float(weight), float(share), int(dreams), negatives
        #: The images that show no new object, and those that may.
        self._pools: tuple[list[Tensor], list[Tensor]] = [], []
        #: What the images of earlier steps looked like, by the first class that each brought.
        self._looks: dict[str, list[Tensor]] = {}
        self._made: Tensor | None = None
        self._clear: list[bool] | None = None
        self._absent: list[int] = []

    def configure(self, step: Step) -> None:
        if not {Ability.ONE_STAGE, Ability.REGIONS} & set(step.model.abilities):
            raise InputError("Rehearse needs a dense head, object queries or regions. Leave it out of --method.")
        self._step, self._shared = step, SharedOutputs(step.model, step.model.frozen)

    def prepare(self, step: Step[Any]) -> None:
        if step.photos:
            own, read = self._own_images(step), self._photos()
            clear = photos.unlike(*(photos.impressions(step.model, step.teacher, each) for each in (own, read)))
            self._clear = (clear & self.negatives).tolist()
            self._sort(read)
            note(
                f"{sum(self._clear)} of the {len(read)} unlabelled photos are unlike the labelled ones, "
                "and count as having no new object."
            )
        if self.dreams and not any(self._pools):  # under Lock, photos that may show a new object are of no use
            self._dream_if_needed(step)
        elif step.refined and any(self._pools):
            self._absent = [index for index in absent_classes(step)[0] if step.labels.old[index] in step.refined]

    def _photos(self) -> list[Tensor]:
        assert self._step.photos is not None
        listed = from_coco(json.loads(self._step.photos.read_bytes()), str(self._step.photos))
        return photos.read_photos([image.path for image in listed.images], self._step.model)

    @staticmethod
    def _own_images(step: Step) -> list[Tensor]:
        dataset: Any = step.dataloader.dataset
        every = list(map(dataset.get_data_info, range(len(dataset))))
        paths = [Path(each["img_path"]) for each in [each for each in every if each["instances"]] or every]
        return photos.read_photos(paths[:: math.ceil(len(paths) / SURVEYED)], step.model)

    def _sort(self, read: Sequence[Tensor]) -> None:
        assert self._clear is not None
        clear, doubtful = (
            [p for p, own in zip(read, self._clear, strict=True) if own == kind] for kind in (True, False)
        )
        self._pools = clear, [] if self._step.model.locked else doubtful

    def _dream_if_needed(self, step: Step[Any]) -> None:
        assert step.epochs is not None
        self._absent, shapes = absent_classes(step)
        missing = [step.labels.old[index] for index in self._absent]
        tolerated = 0 if step.model.locked or Ability.ONE_STAGE in step.model.abilities else _LEFT_TO_RECALL
        if len(missing) <= tolerated * len(step.labels.old) and set(missing).isdisjoint(step.refined):
            self._absent = []
            return
        pixels = sum(shape.numel() / shape[1] for shape in shapes) / len(shapes) * (1 + self.share)
        pixels *= step.epochs * len(step.dataloader) * dist.get_world_size()
        longest = max(max(shape[2:]) for shape in shapes)
        side = min(max(32 * round(_DREAM_SHARE * longest / 32), _DREAM_SIDES[0]), _DREAM_SIDES[1])
        side = max(self._stride * math.ceil(side / self._stride), self._least_side)
        first, groups = stored_moments(step.teacher), []
        for names in filter(None, step.labels.steps[:-1]):
            groups.append(([step.labels.names.index(name) for name in names], self._looks.get(names[0], first)))
        planned = planned_dreams(groups, side, pixels, self.dreams)
        note(
            f"The images hardly show {listing(missing)}, so the step rehearses on {len(planned) * dreams.BATCH} images "
            "that are made from the old model. Photos of anything, given with --unlabelled, do better."
        )
        self._made = made_or_recalled(step.model, step.teacher, planned)
        self._pools = list(self._made), []

    @cached_property
    def _stride(self) -> int:
        return max(32, largest_stride(self._step.teacher))

    @cached_property
    def _least_side(self) -> int:
        return self._stride * max(1, math.ceil(least_side(self._step.teacher) / self._stride))

    def losses(self, context: Context) -> dict[str, Tensor]:
        if not any(self._pools):
            return {}
        step = context.step
        # Pseudo-labels look after the classes that are there.
        lacking = [index for index in self._absent if step.labels.old[index] not in step.refined]
        need = (
            len(lacking) / len(step.labels.old) if lacking and lacking == self._absent and not step.model.locked else 1
        )
        losses = {"loss_rehearse": self.weight * need * self._on_collages(context)}
        if lacking and Ability.REGIONS in step.model.abilities and not step.model.locked:
            teacher = context.teacher()
            assert isinstance(teacher.head, TeacherPass)
            imitation = absent_class_imitation(step, context.student.features, teacher.head, lacking)
            losses["loss_absent"] = _ABSENT * imitation
        return losses

    def _on_collages(self, context: Context) -> Tensor:
        step, model = context.step, context.step.model
        teacher: Any = step.teacher
        batch, clear = self._collages(context.batch)
        self._shared.record(*[0 if model.locked else len(clear)] * 2)
        ours = model.features(model, batch)
        if model.locked:
            return false_alarms(step, ours, batch.samples)
        with torch.no_grad(), self._shared.lent_to(teacher):
            theirs = model.features(teacher, batch)
        # A class that is refined on negatives alone has nothing else to remind it of its objects.
        held = [name not in step.refined or index in self._absent for index, name in enumerate(step.labels.old)]
        counted = torch.tensor([held + [own] * len(step.labels.new) for own in clear], device=batch.inputs.device)
        return head_imitation(step, ours, theirs, batch.samples, counted) + _FEATURES * feature_distance(ours, theirs)

    def _collages(self, like: Batch) -> tuple[Batch, list[bool]]:
        """Their batch, and whether each is sure to show no new object."""
        step, (clear, doubtful), stride = self._step, self._pools, self._stride
        count = math.ceil(self.share * len(like.inputs))
        shrink = math.sqrt(self.share * len(like.inputs) / count)
        height, width = (
            max(self._least_side, stride * round(shrink * side / stride)) for side in like.inputs.shape[2:]
        )
        kinds = (torch.rand(count) * (len(clear) + len(doubtful)) < len(clear)).tolist()
        flip, scale = not any(map(mirrored_name, step.labels.names)), max(like.inputs.shape[2:])
        made = [collage(clear if kind else doubtful, height, width, scale, flip) for kind in kinds]
        return dreams.prepared(step.model, torch.stack(made)), kinds

    @torch.no_grad()
    def finish(self, step: Step) -> None:
        """Notes what this step's images look like, for a later step's dreams. The frozen BatchNorm has not."""
        if any(self._pools) and step.labels.new and not step.model.locked:
            passes = []
            with recording_moments(step.model) as found:
                for batch in islice(step.batches(), _MEASURED_BATCHES):
                    step.model.features(step.model, batch)
                    passes.append([each.cpu() for each in found])
            passes = [each for shard in dist.all_gather_object(passes) for each in shard]
            self._looks[step.labels.new[0]] = [torch.stack(layer).mean(0) for layer in zip(*passes, strict=True)]
        # None of these must reach the model directory.
        self._pools, self._made, self._clear, self._absent = ([], []), None, None, []

    def state_dict(self) -> dict[str, Any]:
        state = dict(looks=self._looks or None, made=self._made, clear=self._clear, absent=self._absent or None)
        return {key: value for key, value in state.items() if value is not None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._looks, self._made, self._clear = dict(state.get("looks", {})), state.get("made"), state.get("clear")
        self._absent = state.get("absent", [])
        if self._made is not None:
            self._pools = list(self._made.cpu()), []
        elif self._clear is not None:
            self._sort(self._photos())

    @classmethod
    def edited_state(
        cls, state: dict[str, Any], labels: LabelSpace, edit: LabelEdit, row_names: Callable[[Sequence[str]], RowNames]
    ) -> dict[str, Any]:
        """The looks of a step's images go by the first of its classes that is left."""
        looks, steps = state.get("looks", {}), (step for step in labels.steps if edit.kept(step))
        kept = {edit.names(step)[0]: looks[step[0]] for step in steps if step[0] in looks}
        return dict(looks=kept) if kept else {}
