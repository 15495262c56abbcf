"""A step that leaves old labels out. It starts from the old model without their rows."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from mmikl.core.label_edit import LabelEdit
from mmikl.core.model_dir import Model
from mmikl.errors import InputError
from mmikl.step.editing import edited_for_now

T = TypeVar("T")


@contextmanager
def without_dropped(start: T, drop: Sequence[str], work: Path | None = None) -> Iterator[T | Model]:
    """Yield what the step starts from. A step that is only planned has no ``work`` folder."""
    if not drop:
        yield start
        return
    if not isinstance(start, Model):
        raise InputError("--drop is for `add`. A first model has no old labels.")
    edit = LabelEdit.of({}, drop)
    edit.check(start.labels.names)
    with ExitStack() as stack:
        folder = work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        edited = stack.enter_context(edited_for_now(start, edit, folder))
        yield replace(edited, whole=start)
