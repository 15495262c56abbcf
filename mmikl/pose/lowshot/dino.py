"""Finds labelled points again by their DINOv2 features."""

from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mmikl.core.console import track
from mmikl.errors import InputError, first_line
from mmikl.openmmlab.hub import forget_download
from mmikl.pose.lowshot.base import Guess, Labeller, Scene
from mmikl.pose.lowshot.crops import Crops, crop_size, normalised, sampled
from mmikl.registry import LABELLERS

_SMALLEST_SIDE = 252
_SHRINKAGE = 0.3
_CELLS_TO_WHITEN = 50_000
_FINER = 2


def is_installed() -> bool:
    return find_spec("transformers") is not None


def whitening(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of (M, C) features, and the matrix that evens out their variances, the smallest ones aside."""
    variances, axes = torch.linalg.eigh(torch.cov(features.T.double()))
    return features.mean(0), (axes / (variances + _SHRINKAGE * variances.mean() + 1e-12).sqrt()).float()


@LABELLERS.register_module("dino")
class Dino(Labeller):
    """Matches the mean feature of the labelled points, with nothing trained. Oquab et al., "DINOv2", TMLR 2024.

    The features are whitened over the step's own crops, so that what tells places apart outweighs what they share.

    Args:
        model: On Hugging Face, or a folder.
        layers: The blocks whose outputs are matched, counted from 1. Later ones know more, and place it less exactly.
        side: The most pixels of a crop, as the side of a square.
        temperature: What the cosines are divided by.
    """

    def __init__(
        self,
        model: str = "facebook/dinov2-small",
        layers: Sequence[int] | int = (6,),
        side: int = 470,
        temperature: float = 0.04,
    ) -> None:
        self.layers = sorted({layers} if isinstance(layers, int) else set(layers))
        if not self.layers or self.layers[0] < 1 or not side > 0 or not temperature > 0:
            raise ValueError("layers count from 1, and side and temperature must be above 0.")
        if not is_installed():
            raise InputError("The labeller dino needs `pip install transformers`. --labeller shape+cc2d does not.")
        self.model, self.side, self.temperature = model, side, temperature

    @cached_property
    def network(self) -> Any:
        from huggingface_hub import try_to_load_from_cache
        from safetensors import SafetensorError
        from transformers import Dinov2Model

        try:
            network = Dinov2Model.from_pretrained(self.model, use_safetensors=True)
        except Exception as error:  # the client raises its HTTP library's errors as well as its own
            downloaded = isinstance(error, SafetensorError) and not Path(self.model).exists()
            if downloaded and isinstance(cached := try_to_load_from_cache(self.model, "model.safetensors"), str):
                forget_download(Path(cached))
            raise InputError(
                f"Cannot load {self.model} ({first_line(error)}). Name a local copy with "
                "--labeller-options dino.model=DIR, or pass --labeller shape, which needs no download."
            ) from error
        if self.layers[-1] > len(network.encoder.layer):
            raise InputError(f"dino.layers has {self.layers[-1]}, and {self.model} has {len(network.encoder.layer)}.")
        network.encoder.layer = network.encoder.layer[: self.layers[-1]]
        return network.eval()

    @torch.no_grad()
    def look(self, scene: Scene) -> None:
        super().look(scene)
        patch, count = self.network.config.patch_size, len(scene.instances)
        self.crops = Crops(scene, crop_size(scene, min(_SMALLEST_SIDE, self.side), self.side, patch))
        width, height = (side // patch for side in self.crops.size)
        features = torch.empty(count, len(self.layers), height * width, self.network.config.hidden_size)
        for row in track(range(count), "DINOv2", count):
            features[row] = self._tokens(normalised(self.crops.pixels(row))[None].to(scene.device))
        for layer in features.unbind(1):
            mean, matrix = whitening(layer[:: -(-count * height * width // _CELLS_TO_WHITEN)].flatten(0, 1))
            for cells in layer:
                cells.copy_(functional.normalize((cells - mean) @ matrix, dim=1) / len(self.layers) ** 0.5)
        self.maps = features.transpose(2, 3).reshape(count, -1, height, width)

    def _tokens(self, image: Tensor) -> Tensor:
        """(layers, cells, C), without the class token."""
        states = self.network.to(image.device)(image, output_hidden_states=True).hidden_states
        tokens = torch.cat([states[layer][:, 1:] for layer in self.layers])
        return functional.layer_norm(tokens, tokens.shape[2:])

    def locate(self, known: Tensor, prior: Guess | None) -> Guess:
        """One example looks partly like itself alone. So what it finds is averaged, and sought in a second pass.

        That pass drifts towards whatever is easiest to see, by as much as it misses the labelled points.
        """
        first = self._matched(known, known.isfinite().all(2).float(), prior)
        second = self._matched(first.points, first.confidence, prior)
        scale = self.crops.halves[:, None]
        return second._replace(points=second.points + ((known - second.points) / scale).nanmean(0) * scale).or_else(
            prior
        )

    def _matched(self, points: Tensor, weights: Tensor, prior: Guess | None) -> Guess:
        found = sampled(self.maps, self.crops.inside(points).nan_to_num()) * weights.nan_to_num()[..., None]
        cosines = torch.einsum("kc,nchw->nkhw", functional.normalize(found.sum(0), dim=1), self.maps)
        finer = (functional.interpolate(each[None], scale_factor=_FINER, mode="bicubic")[0] for each in cosines)
        return self.crops.located((each / self.temperature for each in finer), prior)
