"""Self-contained HTML pages, which need neither a network nor scripts."""

from base64 import b64encode
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from mmikl.core.examination import Inspection
from mmikl.core.model_dir import Manifest
from mmikl.core.writing import write_whole
from mmikl.report.cases import galleries
from mmikl.report.score_tables import commonest_confusions, label_history_table, without_empty
from mmikl.report.tables import Table, cell, history_table
from mmikl.report.verdict import Verdict


def _rendered(template: str, pictures: Mapping[str, bytes], **parts: Any) -> str:
    loader = PackageLoader("mmikl", "report")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    encoded = {heading: b64encode(png).decode() for heading, png in pictures.items()}
    return environment.get_template(template).render(pictures=encoded, cell=cell, **parts)


def write_page(
    path: Path, title: str, summary: Sequence[str], tables: Sequence[Table], pictures: Mapping[str, bytes]
) -> None:
    """Some lines, then tables, then ``pictures``, which are PNG files by heading."""
    write_whole(path, _rendered("page.html.jinja", pictures, title=title, summary=summary, tables=tables))


def model_report(
    title: str,
    verdict: Verdict,
    tables: Sequence[Table],
    manifest: Manifest,
    inspection: Inspection | None,
    new: Collection[str],
    summary: Sequence[str],
    pictures: Mapping[str, bytes] = {},
    snippet: str = "",
) -> str:
    """The verdict on a model and all that it rests on. ``new`` are the labels that the model has gained."""
    parts: dict[str, Any] = dict(history=[label_history_table(manifest), history_table(manifest)])
    if inspection:
        parts |= dict(galleries=galleries(inspection, new), has_old=inspection.before is not None)
    if inspection and (now := inspection.now) and now.sample.scores.values:
        then = inspection.then.curves().by_label if inspection.then else {}
        parts |= dict(curves=now.curves(), old_curves=then, scores=now.sample.scores, bests=now.best_thresholds())
        if confusion := now.confusion():
            parts |= dict(confusion=without_empty(confusion), confusions=commonest_confusions(confusion))
    given = dict(title=title, verdict=verdict, tables=tables, summary=summary, snippet=snippet)
    return _rendered("model.html.jinja", pictures, **given, **parts)
