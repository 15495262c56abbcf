"""Where a detector's classes are: in its config, and in its tensors. It holds for any detector of MMDetection."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, cast

import torch
from mmdet.models.dense_heads import YOLOV3Head
from mmdet.models.detectors import DINO, DeformableDETR
from mmengine.registry import DefaultScope
from torch import nn

from mmikl.core.growth import RowNames
from mmikl.errors import InputError
from mmikl.networks.building import build_network

# Their ``num_classes`` counts something else: objects against the background, kinds of stuff, ImageNet's classes.
_OTHER_COUNTS = ("rpn_head", "semantic_head", "backbone")


def _counting_parts(part: Any) -> Iterator[dict[str, Any]]:
    if isinstance(part, Mapping):
        if "num_classes" in part:
            yield cast(dict[str, Any], part)
        part = [value for key, value in part.items() if key not in _OTHER_COUNTS]
    for inner in part if isinstance(part, list | tuple) else ():
        yield from _counting_parts(inner)


def class_count(model: Any) -> int | None:
    """How many classes the config of any detector has, if it says."""
    return next((part["num_classes"] for part in _counting_parts(model)), None)


def class_parts(model: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The parts of a model's config that hold the number of classes. They are its own objects."""
    return list(_counting_parts(model))


def for_classes(model: Mapping[str, Any], count: int) -> dict[str, Any]:
    """A model's config for ``count`` classes."""
    changed = deepcopy(dict(model))
    for part in class_parts(changed):
        part["num_classes"] = count
    return changed


@dataclass(frozen=True)
class RowLayout:
    """The order of the rows of a tensor that has some for each class.

    Attributes:
        groups: How often the whole list comes, as it does once for each anchor.
        width: How many adjacent rows a class has, such as the four sides of its box.
        before, after: How many rows of each group belong to no class, such as the background's.
        by_position: The rows are as many as the classes, but stand for none of them.
    """

    groups: int = 1
    width: int = 1
    before: int = 0
    after: int = 0
    by_position: bool = False

    def names(self, labels: Sequence[str]) -> list[Hashable]:
        """For each row, a number and then the name of its class. A row of no class has a number for a name."""
        own = range(len(labels)) if self.by_position else labels
        one = [*range(-self.before, 0), *own, *range(-self.before - self.after, -self.before)]
        widths = [self.width if isinstance(name, str) else 1 for name in one]
        return [
            (group * self.width + row, name)
            for group in range(self.groups)
            for name, width in zip(one, widths, strict=True)
            for row in range(width)
        ]


def _heads(model: Mapping[str, Any], count: int) -> nn.Module:
    """The detector for ``count`` classes, without the parts that are costly to build and know nothing of classes."""
    left_out = {key: dict(type=nn.Identity) for key in ("backbone", "neck") if model.get(key)}
    with torch.random.fork_rng(devices=[]), DefaultScope.overwrite_default_scope("mmdet"):
        return build_network(for_classes({**model, **left_out}, count), "The config")


def _layout(network: Any, key: str, per_class: int, spare: int) -> RowLayout | None:
    """Shapes say how many rows there are. Their order follows from the kind of layer, as MMDetection uses it."""
    layer = network.get_submodule(key.rpartition(".")[0])
    if isinstance(network, DeformableDETR) and not isinstance(network, DINO) and network.as_two_stage:
        *others, encoder_layer = network.bbox_head.cls_branches
        if layer is encoder_layer and layer not in others:  # its first row scores every object, and no other is read
            return RowLayout(by_position=True)
    if not isinstance(layer, nn.Conv2d):
        return RowLayout(width=per_class, after=spare)
    if spare % per_class:
        return None
    if isinstance(getattr(network, "bbox_head", None), YOLOV3Head):  # each anchor has its box and objectness first
        return RowLayout(groups=per_class, before=spare // per_class)
    return RowLayout(groups=per_class, after=spare // per_class)


def row_layouts(model: Mapping[str, Any]) -> dict[str, RowLayout]:
    """The tensors that have rows per class: those that differ between a build for two classes and one for three."""
    network = _heads(model, 2)
    fewer, more, layouts = network.state_dict(), _heads(model, 3).state_dict(), {}
    for key in (key for key in fewer if fewer[key].shape != more[key].shape):
        per_class = len(more[key]) - len(fewer[key])
        spare = len(fewer[key]) - 2 * per_class
        in_rows = fewer[key].shape[1:] == more[key].shape[1:] and spare >= 0
        if not (layout := in_rows and _layout(network, key, per_class, spare)):
            raise InputError(f"The model's {key} depends on its classes, but has no rows of its own for each.")
        layouts[key] = layout
    if not layouts:
        raise InputError("No layer of the model has a row for each class, so its classes cannot be changed.")
    return layouts


def class_rows(model: Mapping[str, Any], labels: Sequence[str]) -> RowNames:
    """What the rows of those tensors stand for in a model with these ``labels``."""
    return {key: layout.names(labels) for key, layout in row_layouts(model).items()}
