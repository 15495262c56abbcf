"""Builds a stock network from its config and weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from torch import nn

from mmikl.core.checkpoint import load_weights, read_checkpoint
from mmikl.core.config_text import read_config, with_each_dict
from mmikl.errors import InputError, first_line
from mmikl.networks.config_checks import unregistered


def without_pretraining(config: Any) -> Any:
    """A model's config that downloads no ImageNet weights, for when trained ones will replace them."""

    def loads(key: str, value: Any) -> bool:
        return key == "pretrained" or (key == "init_cfg" and "Pretrained" in str(value))

    return with_each_dict(config, lambda part: {key: value for key, value in part.items() if not loads(key, value)})


def with_plain_batch_norm(config: Any) -> Any:
    """A model's config without SyncBN, which needs GPUs. Its weights are the same."""
    return with_each_dict(config, lambda part: {**part, "type": "BN"} if part.get("type") == "SyncBN" else part)


def build_network(model: Mapping[str, Any], source: str | Path) -> nn.Module:
    """With no weights loaded. Call it under its host's default scope."""
    try:
        return MODELS.build(ConfigDict(without_pretraining(model)))
    except (ImportError, KeyError, TypeError, ValueError, AssertionError) as error:
        fault = unregistered(error) or f"cannot be built ({first_line(error)})."
        raise InputError(f"{source}: its model {fault}") from error


def load_network(config: str | Path, weights: str | Path, trusted: bool = False) -> nn.Module:
    """The frozen network, in eval mode, BatchNorm included. Call it under its host's default scope."""
    network = revert_sync_batchnorm(build_network(read_config(config)["model"], config))
    load_weights(network, read_checkpoint(Path(weights), trusted), f"{weights} does not fit {config}")
    network.eval()
    return network.requires_grad_(False)
