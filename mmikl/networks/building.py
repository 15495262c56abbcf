"""Builds a stock network from its config and weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from torch import nn

from mmikl.core.checkpoint import load_weights, read_checkpoint
from mmikl.core.config_text import read_config
from mmikl.errors import InputError, first_line
from mmikl.networks.config_checks import unregistered


def without_pretraining(config: Any) -> Any:
    """A model's config that downloads no ImageNet weights, for when trained ones will replace them."""
    if isinstance(config, list | tuple):
        return type(config)(map(without_pretraining, config))
    if not isinstance(config, dict):
        return config
    return {
        key: without_pretraining(value)
        for key, value in config.items()
        if key != "pretrained" and not (key == "init_cfg" and "Pretrained" in str(value))
    }


def with_plain_batch_norm(config: Any) -> Any:
    """A model's config without SyncBN, which needs GPUs. Its weights are the same."""
    if isinstance(config, list | tuple):
        return type(config)(map(with_plain_batch_norm, config))
    if not isinstance(config, dict):
        return config
    plain = {key: with_plain_batch_norm(value) for key, value in config.items()}
    return plain | dict(type="BN") if plain.get("type") == "SyncBN" else plain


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
