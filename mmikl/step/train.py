"""Trains a planned step in its work folder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import is_distributed
from mmengine.optim import build_optim_wrapper
from mmengine.registry import PARAM_SCHEDULERS
from mmengine.runner import Runner
from torch import Tensor

from mmikl.core.config_text import read_config
from mmikl.core.growth import with_versions
from mmikl.core.scores import Scores
from mmikl.errors import Divergence, InputError, first_line
from mmikl.methods.contract import Method
from mmikl.networks.building import build_network
from mmikl.openmmlab.ranks import on_first_process
from mmikl.openmmlab.scope import host_scope
from mmikl.step.allocator import reusing_memory
from mmikl.step.config import STEP_CONFIG
from mmikl.step.hooks import ProgressHook, bare_model
from mmikl.step.plan import Plan
from mmikl.step.work_folder import set_up

_FAR_AHEAD = 10**9  # the runner gives a scheduler its end


@dataclass(frozen=True)
class Trained:
    """The last weights, the methods' state, and each loss term's value at every iteration."""

    weights: dict[str, Tensor]
    method_state: dict[str, Any]
    losses: dict[str, list[float]]
    methods: Sequence[Method]
    #: Scores of whatever else took part, by title.
    findings: Mapping[str, Scores] = field(default_factory=dict)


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
        except InputError as error:  # PyTorch puts a data worker's whole traceback into the message
            _, passed_on, text = str(error).rpartition(f"{InputError.__module__}.{InputError.__name__}: ")
            if passed_on:
                raise InputError(text.strip()) from error
            raise
        finally:
            for hook in runner.hooks:
                if isinstance(hook, ProgressHook):
                    hook.close()


def try_out(plan: Plan) -> None:
    """Build the step's network, optimiser and schedulers, any of which may refuse it. Nothing is trained or written."""
    with host_scope(plan.task.architecture.scope, plan.device):
        network: Any = build_network(plan.config["model"], "The step")
        try:
            network.step.optim_wrapper = wrapper = build_optim_wrapper(network, plan.config["optim_wrapper"])
            for scheduler in plan.config["param_scheduler"]:
                PARAM_SCHEDULERS.build(dict(optimizer=wrapper, end=_FAR_AHEAD) | scheduler)
        except (KeyError, TypeError, ValueError, AssertionError, RuntimeError) as error:
            raise InputError(f"The step's optimiser or schedule cannot be built ({first_line(error)}).") from error
        for method in network.step.methods:
            method.check_optimizer(network.step)


def train_step(plan: Plan) -> Trained:
    """Run the step's config, from the last checkpoint in its work folder if there is one."""
    latest = on_first_process(lambda: set_up(plan))
    going_on = dict(resume=True, load_from=str(latest)) if latest else {}
    with reusing_memory(), running(read_config(plan.work / STEP_CONFIG) | going_on, plan.device) as runner:
        runner.train()
        model = bare_model(runner)
        state = model.state_dict()
        weights = with_versions({key: each.detach().cpu().contiguous() for key, each in state.items()}, state._metadata)
        histories = runner.message_hub.log_scalars.items()
        losses = {key.removeprefix("train/"): h.data[0].tolist() for key, h in histories if "train/loss_" in key}
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise Divergence("The last update made the weights infinite, so no model was written. Try a lower --lr.")
    return Trained(weights, model.step.state_dict(), losses, model.step.methods)
