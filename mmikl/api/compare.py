"""Runs a protocol for several methods and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.api.scripts import with_cfg_options
from mmikl.core.config_text import ConfigData, read_config
from mmikl.core.model_dir import MANIFEST
from mmikl.errors import InputError
from mmikl.openmmlab.devices import choose_device
from mmikl.openmmlab.ranks import join_processes
from mmikl.protocols.data import open_data
from mmikl.protocols.protocol import Protocol
from mmikl.protocols.report import Comparison, publish
from mmikl.protocols.runs import ProtocolResult, run_steps
from mmikl.protocols.sweeps import Sweep, sweep_weight
from mmikl.registry import type_name
from mmikl.step.method_specs import observers


def compare(
    config: AnyPath | ConfigData,
    out: AnyPath | None = None,
    *,
    methods: Sequence[str] = (),
    seeds: Sequence[int] = (0,),
    sweep: Sequence[float] = (),
    cfg_options: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Run a protocol config for each method and seed, from one first model per seed. It goes on where it stopped.

    Args:
        out: By default, ``work_dirs/`` and the config's name.
        methods: Methods, or names of the config's ``variants``. By default, all of those.
        sweep: Factors for each method's weight. The best on the validation part, with the first seed, is used.
        overwrite: Replace finished steps that were made from other inputs.
    """
    read = config if isinstance(config, dict) else read_config(Path(config))
    protocol = Protocol.of(with_cfg_options(read, cfg_options or {}))
    folder = Path(out or Path("work_dirs", "compare" if isinstance(config, dict) else Path(config).stem))
    methods, seeds = list(dict.fromkeys(methods or protocol.variants)), list(dict.fromkeys(seeds))
    _check(protocol, methods, seeds, sweep, folder)
    join_processes(choose_device(protocol.step.device))
    data = open_data(protocol.settings)
    chosen, task = {method: protocol.with_method(method) for method in methods}, protocol.task(data.everything)
    watching = {type_name(part) for part in observers(part for each in chosen.values() for part in each.parts(task))}

    def run(seed: int, each: Protocol) -> ProtocolResult:
        place, own = folder / f"seed{seed}", {*map(type_name, observers(each.parts(task)))}
        shared = next((earlier for earlier in _watched_so_far(place) if own <= earlier), watching)
        settings = {**each.settings, "observers": [*each.settings.get("observers", ()), *shared]}
        return run_steps(replace(each, settings=settings).with_seed(seed), data, place, overwrite, resume=True)

    sweeps: dict[str, Sweep] = {}
    for method in methods if sweep else ():
        chosen[method], swept = sweep_weight(chosen[method], data, sweep, partial(run, seeds[0]))
        sweeps |= {method: swept} if swept else {}
    by_seed = {seed: {method: run(seed, each) for method, each in chosen.items()} for seed in seeds}
    results = {method: {seed: by_seed[seed][method] for seed in seeds} for method in methods}
    return publish(results, sweeps, protocol, data, folder)


def _watched_so_far(folder: Path) -> list[set[str]]:
    """The observers of each first model, oldest first, so that adding a method changes no other's start."""
    manifests = sorted(folder.glob(f"step0*/{MANIFEST}"), key=lambda path: path.stat().st_mtime)
    return [set(path.parent.name.split("+")[1:]) for path in manifests]


def _check(protocol: Protocol, methods: Sequence[str], seeds: Sequence[int], sweep: Sequence[float], out: Path) -> None:
    if not methods or not seeds:
        raise InputError("Name the methods to compare with --methods A B, and at least one seed.")
    if len({protocol.with_method(method).name.lower() for method in methods}) < len(methods):
        raise InputError("Two of the methods differ only in case or punctuation, and would share a folder.")
    for seed in seeds:
        protocol.with_seed(seed)
    if not all(0 < factor < float("inf") for factor in sweep):
        raise InputError("--sweep takes factors above 0, such as 0.1 1 10 100.")
    if sweep and protocol.settings.get("val") is None:
        raise InputError("--sweep needs a validation part. Add one, as with --cfg-options protocol.val=0.1.")
    if out.is_file():
        raise InputError(f"{out} is a file. Name a folder with --out.")
