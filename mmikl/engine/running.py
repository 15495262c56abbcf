"""Trains a planned step in its work folder, and writes the result as a stock model."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import is_distributed
from mmengine.runner import Runner
from torch import Tensor

from mmikl.core import model_dir
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import config_text, read_config
from mmikl.core.console import note
from mmikl.core.model_dir import Manifest
from mmikl.core.pixels import CONVERSIONS
from mmikl.engine.allocator import reusing_memory
from mmikl.engine.hooks import ProgressHook, bare_model
from mmikl.engine.hosts import first_process, host_scope
from mmikl.engine.planning import STEP_CONFIG, Plan
from mmikl.engine.task import Model
from mmikl.errors import Divergence, InputError
from mmikl.version import __version__

_FINGERPRINT = "fingerprint.txt"
_POINTER = "last_checkpoint"


@dataclass(frozen=True)
class Trained:
    """The last weights, the methods' state, and each loss term's value at every iteration."""

    weights: dict[str, Tensor]
    method_state: dict[str, Any]
    losses: dict[str, list[float]]


def _launcher_settings(config: Mapping[str, Any], device: torch.device) -> dict[str, Any]:
    """What tells the runner of the process group that this process has joined, if it has."""
    if not is_distributed():
        return {}
    if device.type == "cuda":
        return dict(launcher="pytorch")
    unused = config.get("find_unused_parameters", False)
    wrapper = dict(device_ids=None, broadcast_buffers=False, find_unused_parameters=unused)
    return dict(launcher="pytorch", model_wrapper_cfg=wrapper)


@contextmanager
def running(config: Mapping[str, Any], device: torch.device) -> Iterator[Runner]:
    """A runner for a plain config, whose log goes to its work folder alone."""
    with host_scope(config.get("default_scope", "mmengine"), device):
        # MMEngine would pretty-print the config with yapf for every checkpoint, which takes seconds each time.
        runner = Runner.from_cfg(Config({**config, **_launcher_settings(config, device)}, format_python_code=False))
        try:
            yield runner
        finally:
            for hook in runner.hooks:
                if isinstance(hook, ProgressHook):
                    hook.close()


def train_step(plan: Plan, resume: bool) -> Trained:
    """Run the step's config. With ``resume``, go on from its last checkpoint if there is one."""
    with first_process() as first:
        if first:
            _set_up(plan, afresh=not (resume and check_resumable(plan)))
    with reusing_memory(), running(read_config(plan.work / STEP_CONFIG) | dict(resume=resume), plan.device) as runner:
        runner.train()
        model = bare_model(runner)
        state = model.state_dict()
        weights = OrderedDict((key, tensor.detach().cpu().contiguous()) for key, tensor in state.items())
        weights._metadata = state._metadata  # type: ignore[attr-defined]
        histories = runner.message_hub.log_scalars.items()
        losses = {key.removeprefix("train/"): h.data[0].tolist() for key, h in histories if "train/loss_" in key}
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise Divergence("The last update made the weights infinite, so no model was written. Try a lower --lr.")
    return Trained(weights, model.step.state_dict(), losses)


def check_resumable(plan: Plan) -> bool:
    """Whether the work folder has a checkpoint to go on from. One from another plan, or a damaged one, is refused."""
    marker, pointer = plan.work / _FINGERPRINT, plan.work / _POINTER
    if not pointer.exists():
        return False
    if not marker.exists() or marker.read_text() != plan.record.fingerprint:
        raise InputError(
            f"{plan.work} was started with other labels, options or old weights, so it cannot be resumed. "
            "Use the same ones, or leave out --resume to start afresh."
        )
    try:
        read_checkpoint(Path(pointer.read_text().strip()))
    except InputError as error:
        raise InputError(
            f"The last checkpoint in {plan.work} is damaged. Leave out --resume to start afresh."
        ) from error
    return True


def _set_up(plan: Plan, afresh: bool) -> None:
    if afresh:
        start_afresh(plan.work)
    plan.work.mkdir(parents=True, exist_ok=True)
    for name, text in {**plan.files, _FINGERPRINT: str(plan.record.fingerprint)}.items():
        (plan.work / name).write_text(text, encoding="utf-8")


def start_afresh(work: Path) -> None:
    if (work / _POINTER).exists():
        note(f"Starting afresh over the unfinished run in {work}.")
    remove_checkpoints(work)


def remove_checkpoints(work: Path) -> None:
    """Free the work folder of its large files. The config, the labels and the log stay."""
    for path in (work / _POINTER, *work.glob("epoch_*.pth")):
        path.unlink(missing_ok=True)


def conversion_notes(manifest: Manifest) -> list[str]:
    """What was done to the model's training images that its host will not do."""
    lines = [CONVERSIONS[kind] for kind in manifest.traits.get("conversions", ())]
    return [*lines, "mmikl.read_image(path) does the same, for use with the host."] if lines else []


def export(plan: Plan, trained: Trained, folder: Path) -> Model:
    """Write the stock config and weights, and the methods' state with whatever earlier steps have left."""
    config = plan.task.export_config(plan.base, plan.config, plan.manifest)
    stated = "".join(f"# {line}\n" for line in conversion_notes(plan.manifest))
    (folder / model_dir.CONFIG).write_text(stated + config_text(config), encoding="utf-8")
    meta = {"mmikl_version": __version__, **plan.task.export_meta(plan.manifest)}
    torch.save({"meta": meta, "state_dict": trained.weights}, folder / model_dir.WEIGHTS)
    inherited = read_checkpoint(plan.old.method_state) if plan.old and plan.old.method_state else {}
    if state := inherited | trained.method_state:
        torch.save(state, folder / model_dir.METHOD_STATE)
    return Model(plan.task, folder / model_dir.CONFIG, folder / model_dir.WEIGHTS, plan.manifest)
