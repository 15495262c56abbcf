"""Chooses a method's weight on a protocol's validation part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from mmikl.core.console import note
from mmikl.errors import Divergence, InputError
from mmikl.openmmlab.ranks import on_first_process
from mmikl.protocols.data import ProtocolData
from mmikl.protocols.protocol import Protocol
from mmikl.protocols.runs import ProtocolResult
from mmikl.report.tables import Table, cell
from mmikl.step.method_specs import weights_of
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.scoring import score_model


@dataclass(frozen=True)
class Sweep:
    """The last model's mean validation score at each value of a weight, or None where training diverged."""

    option: str
    scores: dict[float, float | None]
    best: float
    measure: str


def sweep_weight(
    protocol: Protocol, data: ProtocolData, factors: Sequence[float], run: Callable[[Protocol], ProtocolResult]
) -> tuple[Protocol, Sweep | None]:
    """The protocol with the best of its weight's multiples. One that has no weight stays as it is."""
    task = protocol.task(data.everything)
    weights = weights_of(protocol.parts(task), protocol.step.method_options)
    if not weights:
        note(f"{protocol.name} has no weight to sweep.")
        return protocol, None
    assert data.val is not None
    val = task.data.usable(data.val, None, Framing())
    task.evaluation.check_measure(val, protocol.step.measure)
    scores: dict[float, float | None] = {}
    candidates, sign, measure = {}, 1, ""
    for factor in sorted(factors):
        values = {option: float(f"{weight * factor:.6g}") for option, weight in weights.items()}
        value = [*values.values()][-1]
        named = replace(protocol, settings={**protocol.settings, "name": f"{protocol.name}-{value:g}"})
        candidates[value], scores[value] = named.with_options(values), None
        try:
            model = open_model(run(candidates[value]).model)
        except Divergence as error:
            note(str(error))
            continue
        scored = score_model(model, val, protocol.step.measure, protocol.step.device)
        scores[value], sign, measure = scored.mean(), 1 if scored.higher_is_better else -1, scored.measure
    ranked = sorted((-sign * score, value) for value, score in scores.items() if score is not None)
    if not ranked:
        raise InputError(f"{protocol.name} diverged at every weight. Try a lower step.lr.")
    best = on_first_process(lambda: ranked[0][1])  # two GPUs may round a tie differently
    if len(scores) > 1 and best in (min(scores), max(scores)):
        note(f"{protocol.name} is best at an end of its sweep, {best:g}. A wider one may do better.")
    return candidates[best], Sweep(", ".join(weights), scores, best, measure)


def sweep_table(sweeps: Mapping[str, Sweep]) -> Table:
    measure = next((sweep.measure for sweep in sweeps.values()), "")
    rows = [
        [
            method,
            sweep.option,
            f"{value:g}",
            "diverged" if score is None else cell(score),
            "yes" * (value == sweep.best),
        ]
        for method, sweep in sweeps.items()
        for value, score in sweep.scores.items()
    ]
    return Table("Weights, on the validation part", ("method", "option", "value", measure, "chosen"), rows)
