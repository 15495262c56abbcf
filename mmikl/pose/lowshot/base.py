"""The interface of a labeller. Coordinates are pixels of the original images, on the CPU."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmikl.annotations.records import ImageRecord, Instance

#: A confidence is the chance that a point lies within this share of its box's longer side.
TOLERANCE = 0.04


@dataclass(frozen=True)
class Scene:
    """N instances, in which K new keypoints are sought. Their own labels are hidden.

    Attributes:
        old: (N, old K, 3): the old model's x, y and confidence.
        given: (N, K, 3): the same for the new keypoints from ``--predictions``, NaN where it has none.
        padding: How much wider than its box a crop should be.
    """

    instances: Sequence[tuple[ImageRecord, Instance]]
    names: Sequence[str]
    old: Tensor
    given: Tensor
    padding: float
    device: torch.device

    @property
    def boxes(self) -> Tensor:
        """(N, 4): x, y, width and height."""
        return torch.tensor([instance.box for _, instance in self.instances], dtype=torch.float32)

    @property
    def tolerance(self) -> Tensor:
        """(N, 1) in pixels."""
        return TOLERANCE * self.boxes[:, 2:].amax(1, keepdim=True)

    def part(self, rows: Sequence[int]) -> "Scene":
        picked = list(rows)
        instances = [self.instances[row] for row in picked]
        return replace(self, instances=instances, old=self.old[picked], given=self.given[picked])


class Guess(NamedTuple):
    """Points (N, K, 2), NaN where there is none, and for each (N, K) its standard deviation and its confidence."""

    points: Tensor
    spread: Tensor
    confidence: Tensor

    @classmethod
    def gaussian(cls, points: Tensor, spread: Tensor, scene: Scene) -> "Guess":
        return cls(points, spread, 1 - torch.exp(-0.5 * (scene.tolerance / spread) ** 2))

    @property
    def found(self) -> Tensor:
        return self.points.isfinite().all(2)

    @property
    def table(self) -> Tensor:
        """(N, K, 3): x, y and the confidence."""
        return torch.cat([self.points, self.confidence[..., None]], 2)

    def fused(self, other: "Guess | None", scene: Scene) -> "Guess":
        """The product of two Gaussians, where both guesses have a point."""
        if other is None:
            return self
        ours, theirs = self.spread[..., None] ** -2, other.spread[..., None] ** -2
        points = (ours * self.points + theirs * other.points) / (ours + theirs)
        return Guess.gaussian(points, (ours + theirs)[..., 0] ** -0.5, scene).or_else(self).or_else(other)

    def or_else(self, other: "Guess | None") -> "Guess":
        """With the other's points where this one has none."""
        if other is None:
            return self
        found = self.found
        return Guess(
            self.points.where(found[..., None], other.points),
            self.spread.where(found, other.spread),
            self.confidence.where(found, other.confidence),
        )


class Labeller(ABC):
    """Marks keypoints on many instances from a few labelled ones. Register it in ``mmikl.registry.LABELLERS``."""

    #: Whether it has to :meth:`learn` once. Its ``state_dict`` then stays with the model for later steps.
    learns = False

    def learn(self, scene: Scene) -> None:
        """Train without labels on all of a step's instances."""
        raise NotImplementedError

    def look(self, scene: Scene) -> None:
        """Do the costly work that needs no labels. A large set comes in parts, each with the labelled instances."""
        self.scene = scene

    @abstractmethod
    def locate(self, known: Tensor, prior: Guess | None) -> Guess:
        """Find every keypoint in every instance of the last scene.

        ``known`` is (N, K, 2), NaN but for the labelled points. ``prior`` is the previous labeller's guess.
        """

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError
