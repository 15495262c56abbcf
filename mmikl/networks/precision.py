"""The number format and the memory layout in which a step runs its backbone."""

from collections.abc import Mapping
from typing import Any

import torch
from mmcv.cnn import ConvAWS2d, ConvWS2d, Swish
from torch import Tensor, nn

from mmikl.networks.measures import fan_in
from mmikl.openmmlab.stand_ins import stand_ins

PRECISIONS = ("auto", "float32", "bfloat16")
_VECTOR = 16
_LEAST_FAN_IN = 200


def chosen_precision(precision: str, device: torch.device, amp: str | None = None) -> str:
    """``auto`` is bfloat16 on a processor where that is the faster. ``amp`` is the type of mixed precision, if any."""
    if amp and precision != "bfloat16":
        return amp
    if precision != "auto":
        return precision
    abilities: Mapping[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # an older PyTorch cannot tell
    return "bfloat16" if device.type == "cpu" and gains_from_bfloat16(abilities) else "float32"


def is_too_narrow_for_bfloat16(backbone: nn.Module) -> bool:
    """Such a network spends its time moving numbers and not multiplying them, so converting them only adds to it."""
    return fan_in(backbone) < _LEAST_FAN_IN


def gains_from_bfloat16(abilities: Mapping[str, Any]) -> bool:
    """Intel's AVX-512 BF16 is slower than its float32, so there it takes AMX, which virtual machines often hide."""
    return bool(abilities.get("amx_bf16") or (abilities.get("avx512_bf16") and "AMD" in abilities["cpu_name"]))


def chosen_layout(network: nn.Module) -> torch.memory_format:
    """Channels-last, wherever that is safe.

    mmcv's compiled ops read any tensor as if it were contiguous, weight standardisation needs contiguous weights, and
    oneDNN would crash on the gradient of a narrow, strided 1x1 convolution.
    """
    has_ops = any(kind.__module__.startswith("mmcv.ops.") for each in network.modules() for kind in type(each).__mro__)
    standardises = any(isinstance(module, ConvWS2d | ConvAWS2d) for module in network.modules())
    if standardises or (has_ops and "mmcv._ext" not in stand_ins()):
        return torch.contiguous_format
    convolutions = (module for module in network.modules() if isinstance(module, nn.Conv2d))
    unsafe = any(max(c.kernel_size) == 1 < max(c.stride) and c.in_channels // c.groups < _VECTOR for c in convolutions)
    return torch.contiguous_format if unsafe else torch.channels_last


def fuse_activations(network: nn.Module) -> nn.Module:
    """The network with PyTorch's SiLU for mmcv's Swish, which is the same function in two slower passes."""
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, Swish):
                setattr(module, name, nn.SiLU())
    return network


def for_prediction(network: Any, device: torch.device) -> Any:
    """A stock network on its device. On a CPU it is quicker in channels-last."""
    return network.to(device, memory_format=chosen_layout(network)) if device.type == "cpu" else network.to(device)


def amp_type(device: torch.device) -> str | None:
    """That of the autocast in which the caller runs, as it does under ``AmpOptimWrapper``."""
    product = torch.empty(1, 1, device=device).mm(torch.empty(1, 1, device=device))
    return None if product.dtype == torch.float32 else str(product.dtype).removeprefix("torch.")


def extract_features(network: Any, inputs: Tensor, precision: str) -> Any:
    """The network's ``extract_feat``. Only that is autocast, since the hosts' heads round coordinates under it."""
    if precision == "float32":
        return network.extract_feat(inputs)
    with torch.autocast(inputs.device.type, getattr(torch, precision)):
        return _in_float32(network.extract_feat(inputs))


def _in_float32(maps: Any) -> Any:
    return maps.float() if isinstance(maps, Tensor) else type(maps)(map(_in_float32, maps))
