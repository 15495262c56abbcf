"""Models with several branches on one backbone, which `lock` makes where a stock model cannot hold its result.

A branch is a stock model without its backbone. The first is the model that was locked, and each later step adds one.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import ConfigDict
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmikl.core.growth import with_versions

_SHARED = ("data_preprocessor", "backbone")


def is_branched(model: Mapping[str, Any]) -> bool:
    return "branches" in model


def stock_config(model: Mapping[str, Any], branch: int) -> dict[str, Any]:
    """The config of the stock model that a branch makes with the backbone. A stock model is its own only branch."""
    if not is_branched(model):
        return dict(model)
    return {key: model[key] for key in _SHARED if key in model} | model["branches"][branch]


def with_branch(old: Mapping[str, Any], new: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """The config of a model of type ``kind``, which has the branches of ``old`` and then that of ``new``."""
    earlier = [stock_config(old, index) for index in range(len(old["branches"]))] if is_branched(old) else [old]
    return of_branches([*earlier, new], kind)


def of_branches(models: Sequence[Mapping[str, Any]], kind: str) -> dict[str, Any]:
    """The config of a model of type ``kind`` that runs these stock models on the first one's backbone."""
    branches = [{key: value for key, value in model.items() if key not in _SHARED} for model in models]
    return dict(type=kind, **{key: models[0][key] for key in _SHARED if key in models[0]}, branches=branches)


def branched_state(old: nn.Module, new: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights for :func:`with_branch`. The backbone's are the old model's own."""

    def moved(state: Mapping[str, Any], branch: int, backbone: bool) -> dict[str, Any]:
        shared = {key: value for key, value in state.items() if key.partition(".")[0] == "backbone"}
        own = {f"branches.{branch}.{key}".rstrip("."): value for key, value in state.items() if key not in shared}
        return (shared if backbone else {}) | own

    def joined(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(old, Branched):
            return {**before, **moved(after, len(old.branches), backbone=False)}
        return moved(before, 0, backbone=True) | moved(after, 1, backbone=False)

    before: Any = old.state_dict()
    return with_versions(joined(before, new), joined(before._metadata, getattr(new, "_metadata", {})))


def only_branches(state: Mapping[str, Tensor], kept: Sequence[int]) -> dict[str, Tensor]:
    """The weights of a branched model that keeps these branches. With one, they are a stock model's."""
    places = {str(old): f"branches.{new}" if kept[1:] else "" for new, old in enumerate(kept)}

    def moved(values: Mapping[str, Any]) -> dict[str, Any]:
        shared = {key: value for key, value in values.items() if not key.startswith("branches.")}
        paths = ((key.split(".")[1:], value) for key, value in values.items() if key not in shared)
        own = {".".join([places[at], *rest]).lstrip("."): value for (at, *rest), value in paths if at in places}
        # A branch's own backbone is a placeholder.
        return shared | {key: value for key, value in own.items() if key != "backbone"}

    return with_versions(moved(state), moved(getattr(state, "_metadata", {})))


class Branched(nn.Module):
    """Mixed in beside a host's base model. Its branches take the backbone's maps where a stock model takes images."""

    backbone: nn.Module
    branches: Any

    def build_branches(self, backbone: Mapping[str, Any], branches: Sequence[Mapping[str, Any]]) -> None:
        self.branches = nn.ModuleList(MODELS.build(ConfigDict({**each, "backbone": backbone})) for each in branches)
        self.backbone = self.branches[0].backbone
        for branch in self.branches:
            branch.backbone = nn.Identity()

    def loss(self, *_: Any) -> dict[str, Tensor]:
        raise NotImplementedError("A branched model is not trained as a whole. `mmikl add` gives it another branch.")


def stock_network(network: nn.Module, branch: int) -> nn.Module:
    """The network of :func:`stock_config`. A branched one gives up its parts for it."""
    if not isinstance(network, Branched):
        return network
    stock = network.branches[branch]
    stock.backbone, stock.data_preprocessor = network.backbone, network.data_preprocessor
    return stock
