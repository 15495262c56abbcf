"""The tables, pictures and page of a comparison."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mmikl.core.model_dir import REPORT, Manifest
from mmikl.core.splits import sample_of
from mmikl.openmmlab.devices import choose_device
from mmikl.openmmlab.ranks import on_first_process
from mmikl.protocols.data import ProtocolData
from mmikl.protocols.protocol import Protocol
from mmikl.protocols.runs import ProtocolResult
from mmikl.protocols.sweeps import Sweep, sweep_table
from mmikl.report.comparison import forgetting_curves, label_transfer_table, metric_tables
from mmikl.report.formats import write_table
from mmikl.report.overlays import Cell, cases, confident, overlay_grid
from mmikl.report.page import write_page
from mmikl.report.tables import Table, cell
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model

_SHOWN = 4


@dataclass(frozen=True)
class Comparison:
    """``results[method][seed]``, each method's sweep, the tables by the stem of their files, and the HTML page."""

    results: dict[str, dict[int, ProtocolResult]]
    sweeps: dict[str, Sweep]
    tables: dict[str, Table]
    report: Path


def publish(
    results: dict[str, dict[int, ProtocolResult]],
    sweeps: dict[str, Sweep],
    protocol: Protocol,
    data: ProtocolData,
    out: Path,
) -> Comparison:
    matrices = {method: [result.matrix for result in runs.values()] for method, runs in results.items()}
    (shown, numbers), runs = metric_tables(matrices), next(iter(results.values()))
    tables = dict(
        scores=shown,
        transfer=label_transfer_table(matrices),
        findings=_findings(results),
        sweep=sweep_table(sweeps),
    )
    tables = {stem: table for stem, table in tables.items() if table.rows}

    def write() -> None:
        for stem, table in tables.items():
            write_table(out / stem, table, numbers if table is shown else None)
        stored = {method: {seed: each.to_json() for seed, each in runs.items()} for method, runs in results.items()}
        swept = {method: asdict(each) for method, each in sweeps.items()}
        (out / "results.json").write_text(json.dumps(dict(results=stored, sweeps=swept), indent=1))
        pictures = dict(forgetting=forgetting_curves(matrices), predictions=_side_by_side(results, protocol, data))
        for stem, png in pictures.items():
            (out / f"{stem}.png").write_bytes(png)
        summary = f"Mean and standard deviation over the seeds {list(runs)}, on {len(data.test.images)} test images."
        headed = {stem.capitalize(): png for stem, png in pictures.items()}
        write_page(out / REPORT, out.resolve().name, [summary], list(tables.values()), headed)

    on_first_process(write)
    return Comparison(results, sweeps, tables, out / REPORT)


def _findings(results: Mapping[str, Mapping[int, ProtocolResult]]) -> Table:
    """What the methods measured about themselves, such as KA-Net's score beside the old model's."""
    rows = [
        [method, str(seed), str(step), label, measure, cell(value)]
        for method, runs in results.items()
        for seed, result in runs.items()
        for step, record in enumerate(Manifest.read(result.model).history)
        for scores in record.findings.values()
        for label, values in scores.values.items()
        for measure, value in values.items()
    ]
    return Table("The methods' own parts", ("method", "seed", "step", "label", "measure", "score"), rows)


def _side_by_side(results: Mapping[str, Mapping[int, ProtocolResult]], protocol: Protocol, data: ProtocolData) -> bytes:
    """A few test images under each method's last model of the first seed."""
    models = {method: open_model(next(iter(runs.values())).model) for method, runs in results.items()}
    task, space = protocol.task(data.everything), next(iter(models.values())).labels
    usable = task.data.usable(data.test, None, Framing()).only(space.names)
    truth = sample_of(replace(usable, images=tuple(cases(usable))), _SHOWN)
    rows = {"labelled": [Cell(case, case.name[-32:]) for case in truth.images]}
    for method, model in models.items():
        predicted = task.evaluation.predict(model, truth, choose_device(protocol.step.device))
        rows[method] = [Cell(confident(case)) for case in predicted.images]
    return overlay_grid(rows, space, named=False)
