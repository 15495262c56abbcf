"""A teacher that still has the keypoints which a step drops, for a head in which the others depend on them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from mmikl.methods import Method, Step
from mmikl.networks.building import load_network
from mmikl.registry import METHODS


@METHODS.register_module()
class WholeTeacher(Method[object, Any]):
    """For a step that drops keypoints: distils the others from the old head, which still has the dropped ones.

    Args:
        teacher: The whole old model's ``config``, ``weights`` and ``trusted``.
        labels: Its keypoints.
    """

    task = "pose"

    def __init__(self, teacher: Mapping[str, Any], labels: Sequence[str]) -> None:
        self.files, self.labels = dict(teacher), tuple(labels)

    def configure(self, step: Step[Any]) -> None:
        self._kept = [self.labels.index(name) for name in step.labels.old]
        step.load_teacher = partial(self._teacher, step.load_teacher)

    def _teacher(self, load: Callable[[], nn.Module]) -> nn.Module:
        teacher, whole = load(), load_network(**self.files).get_submodule("head")
        teacher.get_submodule("head").register_forward_hook(partial(self._outputs, whole))
        return teacher

    def _outputs(self, whole: nn.Module, head: nn.Module, inputs: tuple[Any, ...], _: Any) -> Any:
        raw = whole.to(next(head.parameters()).device)(*inputs)
        return raw[:, self._kept] if isinstance(raw, Tensor) else type(raw)(each[:, self._kept] for each in raw)
