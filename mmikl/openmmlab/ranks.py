"""The processes of a run on several GPUs."""

import atexit
import gc
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
from mmengine import dist

from mmikl.errors import InputError

T = TypeVar("T")
# The other processes wait while the first scores and publishes a step.
_PATIENCE_SECONDS = 4 * 3600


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


def on_first_process(work: Callable[[], T]) -> T:
    """Do the work in the first process. The others wait, and get its result or its :class:`InputError`."""
    outcome: list[Any] = [None]
    if dist.is_main_process():
        try:
            outcome = [work()]
        except InputError as error:
            outcome = [error]
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]
