"""The model, and the supplement's test stage."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from mmengine.model import BaseModel
from torch import Tensor

from mmikl.annotations.records import ImageRecord, Instance, Point
from mmikl.cgcrl.environment import Agents
from mmikl.cgcrl.pictures import Album, Picture, View
from mmikl.registry import MODELS, TASK_UTILS

#: The score from which a landmark is taken to be in the image.
PRESENT = 0.3
_START_MARGIN = 0.2
_LEAST_OVERLAP = 0.5
_BORDER = 4  # in the finest strides


class Found(NamedTuple):
    """For N pictures and K landmarks: positions (N, K, 2), scores (N, K), and the best runs' paths (N, K, moves, 2)."""

    positions: Tensor
    scores: Tensor
    paths: Tensor


def correlation(first: Tensor, second: Tensor) -> Tensor:
    """Of (..., h, w) crops, where both show something. It fades where that is under half of them."""
    shared = ((first > 0) & (second > 0)).flatten(-2)
    count = shared.sum(-1, keepdim=True)
    a, b = (
        (c - (c * shared).sum(-1, keepdim=True) / count.clamp(min=1)) * shared
        for c in (first.flatten(-2), second.flatten(-2))
    )
    overlap = (count[..., 0] / shared.shape[-1] / _LEAST_OVERLAP).clamp(max=1)
    return overlap * (a * b).sum(-1) / (a.norm(dim=-1) * b.norm(dim=-1) + 1e-6)


@MODELS.register_module()
class LandmarkAgent(BaseModel):
    """Finds each landmark once for each of its prompts, and combines the runs.

    Args:
        landmarks: Their names.
        zoom: Working pixels per pixel of an image.
        spacing: The millimetres per pixel that ``zoom`` is meant for. An image that states another is scaled to match.
        combine: ``'best'`` takes the run whose last crop matches its prompt best, and ``'median'`` their median.
    """

    def __init__(
        self,
        landmarks: Sequence[str],
        zoom: float,
        environment: Mapping[str, Any],
        network: Mapping[str, Any],
        library: Mapping[str, Any],
        spacing: float | None = None,
        combine: str = "best",
    ) -> None:
        super().__init__()
        if combine not in ("best", "median"):
            raise ValueError(f"combine is {combine!r}. Use 'best' or 'median'.")
        self.landmarks, self.zoom, self.spacing, self.combine = tuple(landmarks), zoom, spacing, combine
        self.environment = rules = TASK_UTILS.build(dict(environment))
        self.network = MODELS.build(dict(network, crop=rules.crop, history=rules.history))
        self.library = MODELS.build(dict(library, landmarks=len(landmarks), environment=rules))

    @property
    def device(self) -> torch.device:
        return self.library.patches.device

    def view(self, image: ImageRecord, instance: Instance) -> View:
        ratio = image.spacing / self.spacing if image.spacing and self.spacing else 1
        return View.of(image, instance.box, self.zoom * ratio)

    def picture(self, image: ImageRecord, instance: Instance) -> Picture:
        points = [instance.points[name][:2] if name in instance.points else (torch.nan,) * 2 for name in self.landmarks]
        return self.view(image, instance).picture(self.environment.strides, torch.tensor(points))

    def album(self, pictures: Sequence[Picture]) -> Album:
        return Album(pictures, self.environment.strides, self.device)

    def greedy(self, album: Album, agents: Agents, embedded: Tensor) -> Tensor:
        """(B,) actions, for each agent's (B, E) prompt."""
        return self.network(self.environment.states(album, agents), embedded[:, None])[:, 0].argmax(1)

    @torch.no_grad()
    def find(self, pictures: Sequence[Picture]) -> Found:
        """A prompt's run starts at the same random share of every picture, so that no result depends on the batch."""
        album, prompts, environment = self.album(pictures), self.library.crops(), self.environment
        shape, embedded = (len(pictures), *prompts.shape[:2]), self.network.embedded(prompts)
        picture, landmark, prompt = torch.cartesian_prod(*map(torch.arange, shape)).to(self.device).T.contiguous()
        shares = torch.rand(shape[2], 2, generator=torch.Generator().manual_seed(0)).to(self.device)
        start = album.bounds[picture, 0, 2:] * (_START_MARGIN + (1 - 2 * _START_MARGIN) * shares[prompt])
        agents, path = environment.placed(picture, landmark, prompt, start), [start]
        while len(rows := (~agents.done).nonzero()[:, 0]):
            walking = agents.at(rows)
            actions = self.greedy(album, walking, embedded[walking.landmark, walking.prompt, walking.level])
            agents.put(rows, environment.step(album, walking, actions))
            path.append(agents.position.clone())
        stops = [
            environment.crops(album, agents._replace(level=torch.full_like(picture, level)), agents.trail[:, :1])
            for level in range(len(environment.strides))
        ]
        matches = correlation(torch.cat(stops, 1), prompts[landmark, prompt]).view(*shape, -1)
        return self._combined(matches, torch.stack(path, 1).view(*shape, -1, 2), album.bounds[:, 0, 2:])

    def _combined(self, matches: Tensor, paths: Tensor, sizes: Tensor) -> Found:
        """From each run's correlation at each level (N, K, P, L), and its path (N, K, P, moves, 2).

        An agent whose landmark is not there matches badly, stops elsewhere in each run, or presses on the border.
        """
        match, best = matches.mean(3).max(2)
        path, ends = paths.take_along_dim(best[:, :, None, None, None], 2)[:, :, 0], paths[..., -1, :]
        positions = path[:, :, -1] if self.combine == "best" else ends.median(2).values
        agreeing = ((ends - positions[:, :, None]).norm(dim=3) <= self.environment.moves[0]).float().mean(2)
        margin = torch.cat([positions, sizes[:, None] - positions], 2).amin(2)
        clear = (margin / (_BORDER * self.environment.strides[-1])).clamp(0, 1)
        return Found(positions.cpu(), (match.clamp(min=0) * agreeing * clear).square().cpu(), path.cpu())

    def predict(self, instances: Sequence[tuple[ImageRecord, Instance]]) -> list[Instance]:
        found, results = self.find([self.picture(*pair) for pair in instances]), []
        for (image, instance), positions, scores, paths in zip(instances, *found, strict=True):
            view, points, walks = self.view(image, instance), {}, {}
            for name, position, score, path in zip(self.landmarks, positions, scores.tolist(), paths, strict=True):
                x, y = view.to_image(position).tolist()
                points[name] = Point(x, y, 2, score)
                walks[name] = view.to_image(path.unique_consecutive(dim=0)).tolist()
            results.append(replace(instance, points=points, score=float(scores.mean()), paths=walks))
        return results

    def test_step(self, data: Any) -> list[dict[str, Any]]:
        """Takes a batch of :class:`LandmarkDataset`'s."""
        pairs = list(zip(data["image"], data["instance"], strict=True))
        return [dict(image=i, truth=t, predicted=p) for (i, t), p in zip(pairs, self.predict(pairs), strict=True)]

    val_step = test_step

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = "predict") -> Any:
        return self.predict(inputs)
