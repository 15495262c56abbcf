"""The supplement's training stage, as a model and a hook under MMEngine's runner."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mmikl.annotations.records import ImageRecord, Instance
from mmikl.cgcrl.agent import LandmarkAgent
from mmikl.cgcrl.cmrm import CMRM
from mmikl.cgcrl.environment import ACTIONS, Agents, within
from mmikl.cgcrl.episodes import random_episodes
from mmikl.core.console import note, track
from mmikl.core.growth import grow_state
from mmikl.core.label_space import LabelSpace
from mmikl.errors import InputError, listing
from mmikl.methods import Method, Step
from mmikl.networks.building import load_network
from mmikl.registry import MODELS, TASK_UTILS
from mmikl.step.student import build_methods


def bellman_targets(rewards: Tensor, lagged: Tensor, choosing: Tensor, discount: float) -> Tensor:
    """The reward, plus the lagged network's value of the next action that is best by ``choosing``."""
    return rewards + discount * lagged.gather(-1, choosing.argmax(-1, keepdim=True))[..., 0]


def _needs_a_host(method: Method) -> bool:
    """An agent has no batch of images, so it never calls these moments."""
    moments = ("taps", "configure", "targets", "losses")
    uses_one = any(getattr(type(method), name) is not getattr(Method, name) for name in moments)
    return uses_one or type(method).__module__.startswith("mmikl.methods.")


@MODELS.register_module()
class IncrementalLandmarkAgent(LandmarkAgent):
    """An agent that learns a subtask by deep Q-learning. It needs ``EpisodeHook`` and ``IncrementalStepHook``.

    Args:
        step: ``labels``, ``teacher``, ``methods`` and ``refined``, as for the other students.
        agents: How many episodes run at once. Each makes one move for every update.
        double: Choose the next action by the present network, as Double DQN does.
    """

    def __init__(
        self,
        step: Mapping[str, Any],
        memory: Mapping[str, Any],
        agents: int = 32,
        discount: float = 0.9,
        double: bool = False,
        **agent: Any,
    ) -> None:
        super().__init__(**agent)
        teacher, labels = step.get("teacher"), LabelSpace(tuple(map(tuple, step["labels"])))
        methods = build_methods(step.get("methods", ()), "cgcrl", (), teacher is not None)
        if unfit := [type(method).__name__ for method in methods if _needs_a_host(method)]:
            raise InputError(f"{listing(unfit)} cannot protect a landmark agent. Leave out --method for what can.")
        self.step = Step(self, labels, methods, lambda: load_network(**step["teacher"]), None, step.get("refined", ()))
        self.memory, self.count = TASK_UTILS.build(dict(memory)), agents
        self.discount, self.double = discount, double

    def init_weights(self) -> None:
        super().init_weights()
        if old := self.step.labels.old:
            rows = [dict.fromkeys(("library.patches", "library.places"), names) for names in (old, self.landmarks)]
            self.load_state_dict(grow_state(self.step.load_teacher().state_dict(), self.state_dict(), *rows))

    def enter(self, instances: Sequence[tuple[ImageRecord, Instance]], seed: int) -> None:
        """Line 2: add the subtask's prompts to the library, and augment its training set by CMRM."""
        generator, labels = torch.Generator().manual_seed(seed), self.step.labels
        pictures = [self.picture(*pair) for pair in track(instances, "Reading images", len(instances))]
        for landmark in map(labels.names.index, (*self.step.refined, *labels.new)):
            if not any(picture.points[landmark].isfinite().all() for picture in pictures):
                raise InputError(f"Every label of {labels.names[landmark]!r} lies outside its box or its image.")
            self.library.add(landmark, pictures, generator)
        protecting = [method for method in self.step.methods if isinstance(method, CMRM)]
        for method in protecting:
            pictures = method.augmented(self.step, pictures, generator)
        self.world, self.prompts = self.album(pictures), self.library.crops()
        practised = self.world.points[..., 0].isfinite().any(0).tolist()
        if protecting and (lost := [name for name, seen in zip(labels.names, practised, strict=True) if not seen]):
            note(f"Nothing protects {listing(lost)}: no episode can be run for them.")
        self.agents = self._episodes(self.count)
        self.lag(self.network.state_dict())

    def _episodes(self, count: int) -> Agents:
        return random_episodes(self.environment, self.world, self.library.prompts, count)

    @torch.no_grad()
    def lag(self, weights: Mapping[str, Tensor]) -> None:
        """Set the lagged network. It sits in a tuple, to stay out of ``state_dict``, the optimiser and DDP."""
        network = deepcopy(self.network).requires_grad_(False)
        network.load_state_dict(weights)
        self.lagged = network, network.embedded(self.prompts)

    @torch.no_grad()
    def explore(self, epsilon: float) -> None:
        """Lines 7, 8 and 10: every agent moves and is remembered, and a new episode follows each that has ended."""
        agents = self.agents
        embedded = self.network.embedded(self.prompts[agents.landmark, agents.prompt, agents.level])
        chance, random = torch.rand(self.count).to(self.device), torch.randint(len(ACTIONS), (self.count,))
        actions = torch.where(chance < epsilon, random.to(self.device), self.greedy(self.world, agents, embedded))
        self.memory.store(agents, actions)
        self.agents = agents = self.environment.step(self.world, agents, actions)
        if len(ended := (agents.done | self.environment.on_target(self.world, agents)).nonzero()[:, 0]):
            agents.put(ended, self._episodes(len(ended)))

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = "predict") -> Any:
        return dict(loss_q=self._loss(*self.memory.sample(len(inputs)))) if mode == "loss" else self.predict(inputs)

    def _loss(self, agents: Agents, actions: Tensor) -> Tensor:
        """Line 9. Q-learning is off-policy, so a move also teaches about the other landmarks in the agent's sight."""
        environment, (lagged, lagged_prompts) = self.environment, self.lagged
        drawn = torch.arange(len(self.landmarks)), torch.randint(self.library.prompts, (len(self.landmarks),))
        embedded = self.network.embedded(self.prompts[drawn]).transpose(0, 1)[agents.level]
        with torch.no_grad():
            after, blocked = environment.moved(self.world, agents, actions)
            walk = torch.cat([after[:, None], agents.trail[:, : environment.history]], 1)
            crops, points = environment.crops(self.world, agents, walk), self.world.points[agents.picture]
            rewards = environment.rewards(agents, after, blocked, points.nan_to_num())
            values = lagged(crops[:, :-1], lagged_prompts[drawn].transpose(0, 1)[agents.level])
            choosing = self.network(crops[:, :-1], embedded) if self.double else values
            targets, weights = bellman_targets(rewards, values, choosing, self.discount), self._weights(agents, points)
        taken = self.network(crops[:, 1:], embedded).take_along_dim(actions[:, None, None], 2)[..., 0]
        return (functional.huber_loss(taken, targets, reduction="none") * weights).sum() / weights.sum()

    def _weights(self, agents: Agents, points: Tensor) -> Tensor:
        """(B, K): the agent's own landmark, and those within its crop, or on the coarsest level within its bounds."""
        environment = self.environment
        reach = points.new_tensor([torch.inf, *environment.strides[1:]])[agents.level] * environment.crop / 2
        near = (points - agents.position[:, None]).norm(dim=2) < reach[:, None]
        seen = near & within(points, environment.bounds(self.world, agents)[:, None])
        taught = seen | functional.one_hot(agents.landmark, len(self.landmarks)).bool()
        return taught / taught.sum(1, keepdim=True).sqrt()
