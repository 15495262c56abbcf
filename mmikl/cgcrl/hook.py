"""The part of an agent's training that lies between the updates."""

from typing import Any

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmikl.cgcrl.environment import Agents
from mmikl.errors import InputError
from mmikl.registry import HOOKS
from mmikl.step.hooks import bare_model

_CHECKPOINT_KEY = "mmikl_episodes"


@HOOKS.register_module()
class EpisodeHook(Hook):
    """Moves the agents before each update, and keeps them, their memory and the lagged network in checkpoints.

    Args:
        lag: The updates between two resets of the lagged network and of epsilon, which is line 12.
        epsilon: The chance of a random move. It falls to this from 1, over the share ``exploration`` of the run.
    """

    def __init__(self, lag: int = 50, epsilon: float = 0.1, exploration: float = 0.25) -> None:
        self.lag, self.epsilon, self.exploration = lag, epsilon, exploration
        self._saved: list[dict[str, Any]] = []
        self._gathered: list[Any] = []

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self._saved = checkpoint.get(_CHECKPOINT_KEY, [])

    def before_train(self, runner: Runner) -> None:
        model = bare_model(runner)
        model.enter(runner.train_dataloader.dataset.instances, runner.seed)
        if runner.iter > 0:
            if not self._saved:
                raise InputError("The checkpoint to resume from was not written by this step. Start it afresh.")
            saved = self._saved[runner.rank % len(self._saved)]
            model.agents = Agents(*(values.to(model.device, copy=True) for values in saved["agents"]))
            model.memory.load_state_dict(saved["memory"], model.device)
            model.lag(saved["lagged"])

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        model, last_reset = bare_model(runner), runner.iter - runner.iter % self.lag
        if runner.iter == last_reset:
            model.lag(model.network.state_dict())
        model.explore(max(self.epsilon, 1 - last_reset / (self.exploration * runner.max_iters)))

    def after_train_epoch(self, runner: Runner) -> None:
        """Only the first process saves, so the others hand it their state."""
        model = bare_model(runner)
        lagged = {key: tensor.cpu() for key, tensor in model.lagged[0].state_dict().items()}
        state = dict(agents=[values.cpu() for values in model.agents], memory=model.memory.state_dict(), lagged=lagged)
        self._gathered = dist.all_gather_object(state)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        checkpoint[_CHECKPOINT_KEY] = self._gathered
