"""Writes a trained step as a stock model."""

from pathlib import Path

from mmikl.core import model_dir
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import config_text
from mmikl.core.model_dir import Manifest
from mmikl.core.pixels import CONVERSIONS
from mmikl.core.writing import save_tensors, write_whole
from mmikl.engine.planning import Plan
from mmikl.engine.running import Trained
from mmikl.engine.task import Model
from mmikl.version import __version__


def conversion_notes(manifest: Manifest) -> list[str]:
    """What was done to the model's training images that its host will not do."""
    lines = [CONVERSIONS[kind] for kind in manifest.traits.get("conversions", ())]
    return [*lines, "mmikl.read_image(path) does the same, for use with the host."] if lines else []


def export(plan: Plan, trained: Trained, folder: Path) -> Model:
    """Write the stock config and weights, and the methods' state with whatever earlier steps have left."""
    config = plan.task.export_config(plan.base, plan.config, plan.manifest)
    stated = "".join(f"# {line}\n" for line in conversion_notes(plan.manifest))
    write_whole(folder / model_dir.CONFIG, stated + config_text(config))
    meta = {"mmikl_version": __version__, **plan.task.export_meta(plan.manifest)}
    save_tensors(folder / model_dir.WEIGHTS, {"meta": meta, "state_dict": trained.weights})
    inherited = read_checkpoint(plan.old.method_state) if plan.old and plan.old.method_state else {}
    if state := inherited | trained.method_state:
        save_tensors(folder / model_dir.METHOD_STATE, state)
    return Model(plan.task, folder / model_dir.CONFIG, folder / model_dir.WEIGHTS, plan.manifest)
