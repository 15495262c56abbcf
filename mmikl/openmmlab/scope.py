"""Uses MMEngine without leaving traces in the process: its scope, logger and device."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from uuid import uuid4

import torch
from mmengine.device import utils as device_utils
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer

from mmikl.openmmlab.loaders import loading_safely
from mmikl.openmmlab.output import WithoutHosts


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
