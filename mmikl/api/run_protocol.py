"""Runs a protocol config."""

from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.core.config_text import ConfigData, read_config
from mmikl.openmmlab.devices import choose_device
from mmikl.openmmlab.ranks import join_processes
from mmikl.protocols.data import open_data
from mmikl.protocols.protocol import Protocol
from mmikl.protocols.runs import ProtocolResult, run_steps


def run_protocol(
    config: AnyPath | ConfigData, out: AnyPath, *, overwrite: bool = False, resume: bool = False
) -> ProtocolResult:
    """Run every step of a protocol config, scoring on its test labels.

    The first model goes to ``out/step0``, where all methods share it, and the others to ``out/METHOD/stepN``.
    A finished step that was made from the same inputs is reused.

    Args:
        overwrite: Replace a finished step that was made from other inputs.
        resume: Go on from the last saved epoch of an unfinished step.
    """
    protocol = Protocol.of(config if isinstance(config, dict) else read_config(Path(config))).resolved()
    join_processes(choose_device(protocol.step.device))
    return run_steps(protocol, open_data(protocol.settings), Path(out), overwrite, resume)
