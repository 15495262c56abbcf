"""Writes a trained step as a stock model, or as a further branch of the old one."""

from pathlib import Path
from typing import Any

from torch import Tensor

from mmikl.core import model_dir
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import ConfigData, config_text, read_config
from mmikl.core.model_dir import Manifest, Model
from mmikl.core.pixels import CONVERSIONS
from mmikl.core.trained_images import TrainedImages
from mmikl.core.writing import save_tensors, write_whole
from mmikl.networks.branches import branched_state, with_branch
from mmikl.networks.building import load_network, with_plain_batch_norm, without_pretraining
from mmikl.openmmlab.scope import host_scope
from mmikl.step.plan import Plan
from mmikl.step.train import Trained
from mmikl.tasks.task import Task
from mmikl.version import __version__


def conversion_notes(manifest: Manifest) -> list[str]:
    """What was done to the model's training images that its host will not do."""
    lines = [CONVERSIONS[kind] for kind in manifest.traits.get("conversions", ())]
    return [*lines, "mmikl.read_image(path) does the same, for use with the host."] if lines else []


def _with_branch(plan: Plan, model: ConfigData, weights: dict[str, Tensor]) -> tuple[ConfigData, dict[str, Tensor]]:
    """The old model's config and weights, as they are, and beside them the part that the step has trained."""
    assert plan.old is not None
    with host_scope(plan.task.architecture.scope):
        old = load_network(plan.old.config, plan.old.weights, plan.old.trusted)
        model, weights = plan.task.architecture.own_branch(model, plan.config["model"], weights)
    before = with_plain_batch_norm(without_pretraining(read_config(plan.old.config)["model"]))
    return with_branch(before, with_plain_batch_norm(model), plan.task.architecture.branched_type), branched_state(
        old, weights
    )


def _seen(plan: Plan) -> TrainedImages:
    """The images whose true labels the new model has learned from. A merge has none of its own."""
    data = plan.data
    if model_dir.MERGED in plan.record.settings:
        return data.seen_before
    labelled = data.labelling.labelled if data.labelling else data.train
    return data.seen_before | TrainedImages.of(labelled.images, data.held_out)


def export(plan: Plan, trained: Trained, folder: Path) -> Model:
    """Write the config and weights, and the methods' state with whatever earlier steps have left."""
    config = plan.task.architecture.export_config(plan.base, plan.config, plan.manifest)
    weights = trained.weights
    if plan.manifest.branched:
        config["model"], weights = _with_branch(plan, config["model"], weights)
    inherited = read_checkpoint(plan.old.method_state) if plan.old and plan.old.method_state else {}
    return write_model(folder, plan.task, plan.manifest, config, weights, inherited | trained.method_state, _seen(plan))


def write_model(
    folder: Path,
    task: Task,
    manifest: Manifest,
    config: ConfigData,
    weights: dict[str, Tensor],
    state: dict[str, Any],
    seen: TrainedImages,
) -> Model:
    """Write a model directory's config, its weights, its images' digests and the methods' ``state``, if any."""
    stated = "".join(f"# {line}\n" for line in (*manifest.branch_notes, *conversion_notes(manifest)))
    write_whole(folder / model_dir.CONFIG, stated + config_text(config))
    meta = {"mmikl_version": __version__, **task.architecture.export_meta(manifest.labels)}
    save_tensors(folder / model_dir.WEIGHTS, {"meta": meta, "state_dict": weights})
    kept = folder / model_dir.METHOD_STATE if state else None
    if kept:
        save_tensors(kept, state)
    seen.write(folder / model_dir.TRAINED_IMAGES)
    return Model(folder / model_dir.CONFIG, folder / model_dir.WEIGHTS, manifest, kept, trained_on=seen)
