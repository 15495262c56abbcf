"""Uses MMEngine without leaving traces in the process: its scope, logger, device and process group."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from uuid import uuid4

import torch
from mmengine import dist
from mmengine.device import utils as device_utils
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer

from mmikl.errors import InputError
from mmikl.openmmlab.loaders import loading_safely
from mmikl.openmmlab.output import WithoutHosts

# The other processes wait while the first scores and publishes a step.
_PATIENCE_SECONDS = 4 * 3600


@contextmanager
def host_scope(scope: str, device: torch.device | None = None) -> Iterator[None]:
    """Run a block under a host's default scope, with MMEngine's log kept off standard output and its loaders safe.

    MMEngine keeps its scope, logger, message hub and visualiser in process-wide tables. The block gets empty ones,
    so that steps never share them, and the caller's are put back afterwards.
    """
    tables = [manager._instance_dict for manager in (DefaultScope, MMLogger, MessageHub, Visualizer)]
    saved, saved_device = [dict(table) for table in tables], device_utils.DEVICE
    for table in tables:
        table.clear()
    try:
        with redirect_stdout(WithoutHosts(sys.stdout)), loading_safely():
            DefaultScope.get_instance(uuid4().hex, scope_name=scope)
            if device is not None:
                device_utils.DEVICE = device.type  # the runner has no other way to be told
            yield
    finally:
        for logger in MMLogger._instance_dict.values():
            for handler in logger.handlers:
                handler.close()
            logger.handlers = [logging.NullHandler()]
        device_utils.DEVICE = saved_device
        for manager, entries in zip((DefaultScope, MMLogger, MessageHub, Visualizer), saved, strict=True):
            manager._instance_dict.clear()
            manager._instance_dict.update(entries)


def choose_device(name: str | None) -> torch.device:
    """The named device, or else a GPU if there is one."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, colon, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise InputError(f"--device {name} is not known. Use cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    if index:
        torch.cuda.set_device(int(index))
    return torch.device("cuda")


def check_amp(amp: bool, device: torch.device) -> None:
    if amp and device.type != "cuda":
        raise InputError("--amp needs a CUDA GPU. Leave it out on a CPU.")


def join_processes(device: torch.device, launcher: str | None = None) -> None:
    """Join the other processes, if a launcher such as torchrun started several."""
    if launcher in (None, "none"):
        launcher = "pytorch" if int(os.environ.get("WORLD_SIZE", "1")) > 1 else None
    if launcher is None or dist.is_distributed():
        return
    if device.type == "cuda":
        dist.init_dist(launcher, backend="nccl", timeout=_PATIENCE_SECONDS)
    elif launcher == "pytorch":  # MMEngine's launchers assume CUDA
        torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=_PATIENCE_SECONDS))
    else:
        raise InputError(f"--launcher {launcher} needs GPUs. On CPUs, start the processes with torchrun.")
    atexit.register(_leave_processes)


def _leave_processes() -> None:
    """A thread of the group that is still at work when Python ends would abort the process."""
    gc.collect()  # a runner lies in cycles, and its DDP wrapper keeps the group alive
    if dist.is_distributed():
        torch.distributed.destroy_process_group()


@contextmanager
def first_process() -> Iterator[bool]:
    """Yield whether this is the first process. The others wait for it, and share its :class:`InputError`."""
    failure: list[InputError | None] = [None]
    try:
        yield dist.is_main_process()
    except InputError as error:
        failure = [error]
    dist.broadcast_object_list(failure)
    if failure[0] is not None:
        raise failure[0]
