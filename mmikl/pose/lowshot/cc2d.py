"""The self-supervised labeller of KAMP's supplement."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmikl.core.checkpoint import SAVE_ANEW, read_checkpoint
from mmikl.core.console import progress_bar, track
from mmikl.errors import Divergence, InputError
from mmikl.openmmlab.hub import HUB_PREFIX, load_from_hub
from mmikl.pose.lowshot.base import Guess, Labeller, Scene
from mmikl.pose.lowshot.cc2d_net import Embedder, agreement, matching_loss, patches, training_pair
from mmikl.pose.lowshot.crops import Crops, crop_size, sampled
from mmikl.registry import LABELLERS

_BATCH_SIZE, _POINTS = 4, 48
_UNIT = 64  # a half-size patch then has whole cells at stride 32
_SAMPLES_ON_CPU, _SAMPLES_ON_GPU = 1600, 40_000
_CACHED_CROPS = 512
_MOST_EXAMPLES = 16
_SHARPNESS = 8
_ENCODER_RATE = 0.1


@LABELLERS.register_module("cc2d")
class CC2D(Labeller):
    """Yao et al., "One-Shot Medical Landmark Detection", MICCAI 2021: a patch learns to find itself in its image.

    Ours: ResNet-18 in the place of VGG19, and many points to a patch, so that it learns in minutes on a CPU.

    Args:
        epochs: By default, as many as make 1,600 samples on a CPU and 40,000 on a GPU.
        lr: Adam's, for the decoders. The encoders get a tenth of it.
        side: The pixels of a crop, as the side of a square.
        pretrained: The ResNet-18 that both encoders start from: ``hf://owner/name``, a file, or None.
    """

    learns = True

    def __init__(
        self,
        epochs: int | None = None,
        lr: float = 2e-3,
        side: int = 224,
        pretrained: str | None = "hf://timm/resnet18.a1_in1k",
    ) -> None:
        if not (lr > 0 and side > 0 and (epochs is None or epochs > 0)):
            raise ValueError("epochs, lr and side must be above 0.")
        self.epochs, self.lr, self.side, self.pretrained = epochs, lr, side, pretrained

    def _networks(self) -> nn.ModuleDict:
        return nn.ModuleDict(dict(image=Embedder(), patch=Embedder())).to(memory_format=torch.channels_last)

    def _crops(self, scene: Scene) -> Crops:
        return Crops(scene, crop_size(scene, self.side, self.side, _UNIT))

    def learn(self, scene: Scene) -> None:
        self.networks = networks = self._networks()
        if self.pretrained:
            encoder = networks.get_submodule("image.encoder")
            encoder.load_state_dict(_resnet_weights(self.pretrained, encoder))
        networks["patch"].load_state_dict(networks["image"].state_dict())
        networks.to(scene.device)
        count, pixels = len(scene.instances), lru_cache(_CACHED_CROPS)(self._crops(scene).pixels)
        budget = _SAMPLES_ON_GPU if scene.device.type == "cuda" else _SAMPLES_ON_CPU
        samples = _BATCH_SIZE * -(-(self.epochs * count if self.epochs else budget) // _BATCH_SIZE)
        batches = torch.cat([torch.randperm(count) for _ in range(-(-samples // count))])[:samples].split(_BATCH_SIZE)
        groups = [
            dict(
                params=[p for key, p in networks.named_parameters() if p.requires_grad and (".encoder." in key) == own],
                lr=lr,
            )
            for own, lr in ((True, _ENCODER_RATE * self.lr), (False, self.lr))
        ]
        optimizer = torch.optim.Adam(groups)
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
        with progress_bar("CC2D", len(batches)) as advance:
            for rows in batches:
                images = torch.stack(list(map(pixels, rows.tolist()))).to(scene.device)
                views, points, truth = training_pair(images, _POINTS)
                loss = matching_loss(networks["image"](images), networks["patch"](views), points, truth)
                if not loss.isfinite():
                    raise Divergence("CC2D's loss is not finite. Try a lower --labeller-options cc2d.lr.")
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                decay.step()
                advance(f"loss {loss.item():.3g}")

    @torch.no_grad()
    def look(self, scene: Scene) -> None:
        super().look(scene)
        self.crops, count = self._crops(scene), len(scene.instances)
        self.networks.to(scene.device).eval()
        embedded = (self.networks["image"](self._pixels(row)) for row in track(range(count), "CC2D", count))
        self.maps = [[level[0].half() for level in levels] for levels in embedded]

    def _pixels(self, row: int) -> Tensor:
        return self.crops.pixels(row)[None].to(self.scene.device)

    @torch.no_grad()
    def locate(self, known: Tensor, prior: Guess | None) -> Guess:
        labelled = known.isfinite().all(2)
        rows, columns = (labelled & (labelled.cumsum(0) <= _MOST_EXAMPLES)).nonzero().T
        inside, queries = self.crops.inside(known), []
        for row in rows.unique().tolist():
            centres = inside[row, columns[rows == row]].to(self.scene.device)
            frames = torch.cat([0.5 * torch.eye(2).to(centres).expand(len(centres), 2, 2), centres[..., None]], 2)
            views = patches(self._pixels(row).expand(len(centres), -1, -1, -1), frames)
            queries.append(
                [sampled(maps, torch.zeros_like(centres[:, None]))[:, 0] for maps in self.networks["patch"](views)]
            )
        levels = [torch.cat(level) for level in zip(*queries, strict=True)]
        shares = torch.eye(known.shape[1])[:, columns].to(self.scene.device)
        shares = shares / shares.sum(1, keepdim=True)
        means = (torch.einsum("kq,qhw->khw", shares, agreement(levels, [m.float() for m in own])) for own in self.maps)
        return self.crops.located((_SHARPNESS * (mean + 1e-6).log() for mean in means), prior)

    def state_dict(self) -> dict[str, Any]:
        return dict(
            side=self.side, weights={key: t.cpu().contiguous() for key, t in self.networks.state_dict().items()}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.side, self.networks = state["side"], self._networks()
        self.networks.load_state_dict(state["weights"])


def _resnet_weights(source: str, encoder: nn.Module) -> dict[str, Tensor]:
    if source.startswith(HUB_PREFIX):
        weights = load_from_hub(source, remedy="--labeller-options cc2d.pretrained=FILE")
    else:
        weights = read_checkpoint(Path(source), remedy=SAVE_ANEW)
    own = {key: tensor for key, tensor in encoder.state_dict().items() if tensor.dim()}
    if any(key not in weights or weights[key].shape != tensor.shape for key, tensor in own.items()):
        raise InputError(f"cc2d.pretrained: {source} is not torchvision's or timm's ResNet-18.")
    return encoder.state_dict() | {key: weights[key] for key in own}
