"""Gives a stock heatmap head new channels beside its old ones, so that it computes what it did and can learn more.

Each hidden layer gains channels that see all of the layer before. The old channels see only the old ones. A head with
no hidden layer to widen gets two, which hand its old heatmaps on unchanged.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from mmikl.methods.student import Ability
from mmikl.pose.adapters import adapter_for
from mmikl.registry import type_name

_KERNEL = 5
_HEADS = ("HeatmapHead", "ViPNASHead")


def can_widen(head: Mapping[str, Any]) -> bool:
    return type_name(head) in _HEADS


def abilities_of(head: Mapping[str, Any]) -> tuple[str, ...]:
    """What methods may rely on in a model with this head."""
    return (*adapter_for(head).abilities, *([Ability.WIDENING] if can_widen(head) else []))


def _deconvolutions(head: Mapping[str, Any]) -> tuple[int, ...]:
    """Their widths, with the hosts' defaults."""
    return tuple(head.get("deconv_out_channels", (144 if "ViPNAS" in type_name(head) else 256,) * 3) or ())


def _carried(keypoints: int, features: int, final_kernel: int) -> int:
    """How many maps the inserted layers hand on: the old heatmaps, or the features where those are fewer."""
    return keypoints if keypoints <= features and final_kernel <= _KERNEL else features


def widened(head: Mapping[str, Any], channels: int) -> dict[str, Any]:
    """The old head's config with ``channels`` more in each convolution, and twice as many in each deconvolution."""
    wide, deconvolutions = dict(head), _deconvolutions(head)
    grouped = "ViPNAS" in type_name(head)  # more channels would regroup the old ones
    if deconvolutions and not grouped:
        wide["deconv_out_channels"] = tuple(width + 2 * channels for width in deconvolutions)
    if head.get("conv_out_channels"):
        wide["conv_out_channels"] = tuple(width + channels for width in head["conv_out_channels"])
    elif grouped or not deconvolutions:
        features = deconvolutions[-1] if deconvolutions else head["in_channels"]
        carried = _carried(head["out_channels"], features, head.get("final_layer", {}).get("kernel_size", 1))
        wide |= dict(conv_out_channels=(2 * carried + channels,) * 2, conv_kernel_sizes=(_KERNEL,) * 2)
    return wide


def is_wider(head: nn.Module, old: nn.Module) -> bool:
    """Whether it has more hidden channels."""
    ours, theirs = (
        sum(m.num_features for m in each.modules() if isinstance(m, nn.BatchNorm2d)) for each in (head, old)
    )
    return ours > theirs


def _centred(weight: Tensor, kernel: int) -> Tensor:
    return F.pad(weight, [(kernel - weight.shape[-1]) // 2] * 4)


def carried_state(old: Any, wide: Any) -> dict[str, Tensor]:
    """The old head's tensors, with those of the inserted layers' old channels if ``wide`` has such layers.

    A map passes a ReLU whole as two channels, itself and its negative, whose difference it is afterwards.
    """
    state = dict(old.state_dict())
    if not isinstance(old.conv_layers, nn.Identity) or isinstance(wide.conv_layers, nn.Identity):
        return state
    weight, bias = state["final_layer.weight"], state["final_layer.bias"]
    count = _carried(len(weight), weight.shape[1], weight.shape[-1])
    identity = torch.eye(count)[..., None, None], torch.zeros(count)
    last_is_identity = count == len(weight) and weight.shape[-1] <= _KERNEL
    first, last = ((weight, bias), identity) if last_is_identity else (identity, (weight, bias))
    both = torch.ones(2 * count)
    layers = {
        0: (torch.cat([first[0], -first[0]]), torch.cat([first[1], -first[1]])),
        3: (both.diag()[..., None, None], 0 * both),
    }
    for index, (kernel, shift) in layers.items():
        norm = dict(weight=both, bias=0 * both, running_mean=0 * both, running_var=both - wide.conv_layers[1].eps)
        state |= {f"conv_layers.{index}.weight": _centred(kernel, _KERNEL), f"conv_layers.{index}.bias": shift}
        state |= {f"conv_layers.{index + 1}.{key}": value for key, value in norm.items()}
    final = _centred(torch.cat([last[0], -last[0]], 1), weight.shape[-1])
    return state | {"final_layer.weight": final, "final_layer.bias": last[1]}


def _output_axis(layer: nn.Module, tensor: Tensor) -> int:
    return int(isinstance(layer, nn.ConvTranspose2d) and layer.groups == 1 and tensor.dim() > 1)


@torch.no_grad()
def take_over(old: nn.Module, wide: nn.Module) -> dict[str, Tensor]:
    """Put the old head into the first channels of ``wide``. Returns, for each parameter, where those channels lie."""
    own, masks = wide.state_dict(), {}
    for layer in wide.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer is not wide.final_layer:
            nn.init.kaiming_uniform_(layer.weight, a=2)
    for key, tensor in carried_state(old, wide).items():
        if tensor.dim():
            axis = _output_axis(wide.get_submodule(key.rpartition(".")[0]), tensor)
            own[key].narrow(axis, 0, tensor.shape[axis]).zero_()
            own[key][tuple(map(slice, tensor.shape))] = tensor
            masks[key] = torch.zeros_like(own[key], dtype=torch.bool)
            masks[key].narrow(axis, 0, tensor.shape[axis]).fill_(True)
    return {key: masks[key] for key, _ in wide.named_parameters()}


class WidenedLayers(nn.Sequential):
    """A head's hidden layers in training. The old channels get no gradient, and keep their BatchNorm statistics.

    Args:
        layers: The stock ones: a convolution, a BatchNorm and a ReLU, over and over.
        kept: How many of each convolution's outputs are old.
    """

    def __init__(self, layers: nn.Sequential, kept: list[int]) -> None:
        super().__init__(*layers)
        self.kept = kept

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return super().forward(maps)
        for index, count in enumerate(self.kept):
            convolution, norm = self[3 * index], self[3 * index + 1]
            if count == norm.num_features:  # grouped, and so not widened
                maps = self._channels(convolution, norm, maps, slice(None), learning=False)
            else:
                old = self._channels(convolution, norm, maps, slice(count), learning=False)
                maps = torch.cat([old, self._channels(convolution, norm, maps, slice(count, None), learning=True)], 1)
        return maps

    @staticmethod
    def _channels(convolution: nn.Module, norm: Any, maps: Tensor, part: slice, learning: bool) -> Tensor:
        def own(tensor: Tensor, axis: int = 0) -> Tensor:
            return (tensor if learning else tensor.detach())[(*[slice(None)] * axis, part)]

        weights = {key: own(each, _output_axis(convolution, each)) for key, each in convolution.named_parameters()}
        statistics = norm.running_mean[part], norm.running_var[part]
        maps = functional_call(convolution, weights, maps)
        return F.batch_norm(
            maps, *statistics, own(norm.weight), own(norm.bias), learning, norm.momentum, norm.eps
        ).relu()


def train_new_channels_only(head: Any, masks: Mapping[str, Tensor]) -> None:
    """Give the head :class:`WidenedLayers` for its hidden ones. ``masks`` are those of :func:`take_over`."""
    for name in ("deconv_layers", "conv_layers"):
        if isinstance(layers := getattr(head, name), nn.Sequential):
            kept = [int(masks[f"{name}.{norm}.weight"].sum()) for norm in range(1, len(layers), 3)]
            setattr(head, name, WidenedLayers(layers, kept))
