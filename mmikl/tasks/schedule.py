"""How long and how fast a step trains, and the part of its config that says so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from mmikl.tasks.options import StepOptions

_WARM_UP_SHARE = 0.15
_FEWEST_CYCLE_ITERATIONS = 20
_IN_THE_CONFIG = dict(epochs="train_cfg.max_epochs", batch_size="train_dataloader.batch_size")


@dataclass(frozen=True)
class Schedule:
    """``batch_size`` is per process, and ``lr`` is the peak rate.

    Attributes:
        optimizer: An optimiser's config. By default, AdamW.
        lr_drops: Shares of the main loop at which the rate is divided by 10. By default it follows one cycle.
        warm_up: With ``lr_drops``, the iterations over which the rate rises at the start.
        lr_multipliers: For the parameters whose names contain a key.
    """

    epochs: int
    batch_size: int
    lr: float
    batch_norm: str = "update"
    optimizer: Mapping[str, Any] | None = None
    lr_drops: Sequence[float] | None = None
    warm_up: int = 0
    lr_multipliers: Mapping[str, float] | None = None
    precision: str = "auto"

    def overridden(self, options: StepOptions) -> "Schedule":
        """This schedule, with whatever the user has set."""
        names = ("epochs", "batch_size", "lr", "batch_norm", "optimizer", "lr_drops", "warm_up", "lr_multipliers")
        given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
        given |= {name: options.cfg_options[key] for name, key in _IN_THE_CONFIG.items() if key in options.cfg_options}
        if options.optimizer:  # the default rates were chosen for the default optimiser
            given = dict(lr=options.optimizer.get("lr", self.lr), lr_multipliers=None) | given
        return replace(self, **given)

    def config(self, loop_epochs: int, iterations: int, amp: bool) -> dict[str, Any]:
        """The loop, optimiser and scheduler for a main loop of ``loop_epochs`` and ``iterations`` in all."""
        wrapper: dict[str, Any] = dict(type="AmpOptimWrapper" if amp else "OptimWrapper")
        if self.optimizer:
            wrapper["optimizer"] = {**self.optimizer, "lr": self.lr}
        else:
            wrapper["optimizer"] = dict(type="AdamW", lr=self.lr, betas=(0.9, 0.99), weight_decay=0.01)
            if torch.__version__ >= "2.4":
                wrapper["optimizer"]["fused"] = True
        if self.lr_multipliers:
            keys = {key: dict(lr_mult=factor) for key, factor in self.lr_multipliers.items()}
            wrapper["paramwise_cfg"] = dict(custom_keys=keys, bypass_duplicate=True)  # levels may share layers
        return dict(
            train_cfg=dict(type="EpochBasedTrainLoop", max_epochs=loop_epochs),
            optim_wrapper=wrapper,
            param_scheduler=self._schedulers(loop_epochs, iterations),
        )

    def _schedulers(self, loop_epochs: int, iterations: int) -> list[dict[str, Any]]:
        if self.lr_drops is not None:
            milestones = [max(1, round(share * loop_epochs)) for share in self.lr_drops]
            rise = (
                [dict(type="LinearLR", by_epoch=False, start_factor=0.001, end=self.warm_up)]
                if self.warm_up > 1
                else []
            )
            return [*rise, dict(type="MultiStepLR", milestones=milestones, gamma=0.1)]
        decay = dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0.0)
        if iterations < _FEWEST_CYCLE_ITERATIONS:
            return [decay]
        peak = round(_WARM_UP_SHARE * iterations)
        return [dict(type="LinearLR", by_epoch=False, start_factor=0.04, end=peak), decay | dict(begin=peak)]
