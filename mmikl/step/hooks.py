"""The hooks of a step."""

import random
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.console import note, progress_bar
from mmikl.errors import Divergence, InputError, counted
from mmikl.methods import Step
from mmikl.registry import HOOKS

CHECKPOINT_KEY = "mmikl_methods"


def bare_model(runner: Runner) -> Any:
    """The runner's model, out of any DDP wrapper."""
    model: nn.Module = runner.model
    return model.module if is_model_wrapper(model) else model


def _overflowed(optimizer: torch.optim.Optimizer) -> bool:
    """The loss scaler skips the step of a plain optimiser, but calls a fused one and leaves the skipping to it."""
    return bool(getattr(optimizer, "found_inf", False))


def _unscale(optimizer: Any) -> None:
    """A fused optimiser would divide by the loss scale inside its step, and with it whatever a method has added."""
    if getattr(optimizer, "grad_scale", None) is not None:
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        torch._foreach_div_(gradients, float(optimizer.grad_scale))
        optimizer.grad_scale = None


@HOOKS.register_module()
class IncrementalStepHook(Hook):
    """Calls the hooks of the student's methods during training, and keeps their state in checkpoints.

    Args:
        method_state: The previous step's ``method_state.pth``, if it has one.
    """

    def __init__(self, method_state: str | None = None) -> None:
        self.method_state = method_state
        self._saved: dict[str, Any] | None = None

    def before_run(self, runner: Runner) -> None:
        if not isinstance(getattr(bare_model(runner), "step", None), Step):
            raise InputError("IncrementalStepHook needs a model with a step, such as mmikl.IncrementalPoseEstimator.")

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self._saved = checkpoint.get(CHECKPOINT_KEY)

    def before_train(self, runner: Runner) -> None:
        step: Step = bare_model(runner).step
        step.dataloader, step.optim_wrapper = runner.train_dataloader, runner.optim_wrapper
        step.epochs = step.epochs or runner.max_epochs
        for method in step.methods:
            method.check_optimizer(step)
        if runner.iter > 0:
            if self._saved is None:
                raise InputError("The checkpoint to resume from was not written by this step. Start it afresh.")
            step.load_state_dict(self._saved)
        else:
            if self.method_state:
                step.load_state_dict(read_checkpoint(Path(self.method_state)))
            for method in step.methods:
                method.prepare(step)

        def before_update(optimizer: torch.optim.Optimizer, *_: Any) -> None:
            if not _overflowed(optimizer):
                _unscale(optimizer)
                for method in step.methods:
                    method.before_update(step)

        def after_update(optimizer: torch.optim.Optimizer, *_: Any) -> None:
            if not _overflowed(optimizer):
                for method in step.methods:
                    method.after_update(step)

        runner.optim_wrapper.optimizer.register_step_pre_hook(before_update)
        runner.optim_wrapper.optimizer.register_step_post_hook(after_update)

    def before_train_epoch(self, runner: Runner) -> None:
        step: Step = bare_model(runner).step
        for method in step.methods:
            method.before_epoch(step, runner.epoch, runner.max_epochs)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        # Here and not in after_train, so that the last checkpoint holds the finished weights.
        if self.is_last_train_iter(runner):
            self._finish(runner)

    def after_train(self, runner: Runner) -> None:
        if runner.iter < runner.max_iters:  # another hook has stopped the run early
            self._finish(runner)

    @staticmethod
    def _finish(runner: Runner) -> None:
        step: Step = bare_model(runner).step
        for method in step.methods:
            method.finish(step)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint[CHECKPOINT_KEY] = bare_model(runner).step.state_dict()


@HOOKS.register_module()
class ReseedHook(Hook):
    """Seeds each epoch from (seed, epoch, rank), so that a resumed run draws what an unbroken one would.

    Data workers follow, unless they are persistent.
    """

    priority = "VERY_HIGH"

    def before_train(self, runner: Runner) -> None:
        # MMEngine gives a worker the same seed in every epoch. PyTorch's own seeding draws from the main process.
        runner.train_dataloader.worker_init_fn = None
        self._seed(runner, 0)

    def before_train_epoch(self, runner: Runner) -> None:
        self._seed(runner, runner.epoch + 1)

    @staticmethod
    def _seed(runner: Runner, stage: int) -> None:
        seed = int(np.random.SeedSequence([runner.seed, stage, runner.rank]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Stops at the first loss that is NaN or infinite, before a checkpoint can hold its effects."""

    priority = "HIGH"

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        loss = outputs["loss"].detach().clone()
        all_reduce(loss)  # so that every process stops together
        if not torch.isfinite(loss):
            raise Divergence(
                f"The loss became {float(loss)} at iteration {runner.iter + 1}, so training "
                "stopped and no model was written. Try a lower --lr."
            )


@HOOKS.register_module()
class ProgressHook(Hook):
    """Shows a progress bar on standard error, and an estimate of the time once the pace is known."""

    priority = "LOW"
    _WARM_UP, _TIMED = 2, 8

    def __init__(self) -> None:
        self._open = ExitStack()

    def before_train(self, runner: Runner) -> None:
        self._advance = self._open.enter_context(progress_bar("Training", runner.max_iters, runner.iter))
        self._first = runner.iter

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        done = runner.iter + 1 - self._first
        if done == self._WARM_UP:
            self._start = time.monotonic()
        elif done == self._WARM_UP + self._TIMED:
            left = (time.monotonic() - self._start) / self._TIMED * (runner.max_iters - runner.iter - 1)
            note(
                f"About {left / 60:.0f} minutes to go."
                if left > 90
                else counted(round(left), "About {} second[|s] to go.")
            )
        self._advance(f"epoch {runner.epoch + 1}, loss {float(outputs['loss'].detach()):.3g}")

    def after_train(self, runner: Runner) -> None:
        self.close()

    def close(self) -> None:
        """Take the bar down. A runner calls no hook when training fails, so its caller has to."""
        self._open.close()
