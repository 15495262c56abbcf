"""Renames and drops a model's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.core import model_dir
from mmikl.core.console import note
from mmikl.core.label_edit import LabelEdit
from mmikl.core.model_dir import Manifest
from mmikl.errors import InputError
from mmikl.report.page import write_page
from mmikl.report.tables import history_table
from mmikl.step.editing import remove_if_empty, write_edited
from mmikl.step.publish import ModelDirectory, check_outside, destination
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of


@dataclass(frozen=True)
class Edited(ModelDirectory):
    """An edited model. ``caveats`` says how the remaining labels' predictions have changed, if they have."""

    caveats: tuple[str, ...] = ()


def edit(
    model: AnyPath,
    out: AnyPath,
    *,
    rename: Mapping[str, str] | None = None,
    drop: Sequence[str] = (),
    weights: AnyPath | None = None,
    trust_weights: bool = False,
    overwrite: bool = False,
) -> Edited:
    """Rename or drop labels of ``model``, and write the result as the model directory ``out``. Nothing is trained.

    Args:
        rename: The new names, by the old ones.
        drop: The labels to leave out, by their old names.
    """
    change = LabelEdit.of(rename or {}, drop)
    if not change.renamed and not change.dropped:
        raise InputError("There is nothing to change. Name labels to rename or to drop.")
    old = open_model(model, weights, trust_weights)
    change.check(old.labels.names)
    check_outside(Path(out), old)
    path = destination(Path(out), overwrite, old)
    model_dir.restore_replaced(path)
    try:
        with model_dir.publishing(path, overwrite) as staged:
            edited = write_edited(old, change, staged)
            manifest, nouns = edited.manifest, task_of(old).nouns
            exact = [f"The new model's {nouns} are predicted exactly as before."]
            check = "To measure the change, run `mmikl eval` on both models."
            summary = [change.describe(), *([*edited.caveats, check] if edited.caveats else exact)]
            summary += manifest.branch_notes
            write_page(staged / model_dir.REPORT, path.name, summary, [history_table(manifest)], {})
    finally:
        remove_if_empty(model_dir.work_dir(path))
    note("\n".join(summary))
    return Edited(path, Manifest.read(path), caveats=edited.caveats)
