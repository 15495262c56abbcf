"""The method under which the old outputs cannot move."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmikl.core.label_space import LabelSpace
from mmikl.errors import InputError, listing
from mmikl.methods.contract import Method, Step
from mmikl.registry import METHODS


@METHODS.register_module()
class Lock(Method):
    """Freezes all that the old outputs depend on. New layers learn the new labels.

    Those layers are the new channels of a widened heatmap head. In any other model they are a copy of the neck and
    the head, which the published model runs beside the old ones.
    """

    freezes_batch_norm = True

    def check(self, labels: LabelSpace, refined: Sequence[str], state: Mapping[str, Any]) -> None:
        if refined:
            raise InputError(
                f"lock never changes an old label, so it cannot refine {listing(refined)}. "
                "Leave those labels out with --ignore, or choose another --method."
            )

    def configure(self, step: Step) -> None:
        step.model.lock()
