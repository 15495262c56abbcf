"""Results as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import rich.box
import rich.console
import rich.table

from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.core.scores import ScoreMatrix, Scores


@dataclass(frozen=True)
class Table:
    """The first column holds names. Rows whose index is in ``summaries`` sum up the others."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    summaries: Sequence[int] = ()
    footnote: str = ""

    def print(self) -> None:
        """Write the table to standard output. A file gets it unwrapped."""
        console = rich.console.Console(markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = 1000
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for index, heading in enumerate(self.header):
            table.add_column(heading, justify="right" if index else "left", overflow="fold")
        for index, row in enumerate(self.rows):
            table.add_row(*row, style="bold" if index in self.summaries else None)
        console.print(self.title, style="bold")
        if self.rows:
            console.print(table)
        if self.footnote:
            console.print(self.footnote + "\n")


def cell(value: float | None, signed: bool = False) -> str:
    return "-" if value is None else f"{round(value, 2) + 0.0:{'+' if signed else ''}.2f}"


def score_table(title: str, scores: Scores, labels: LabelSpace, earlier: Scores | None = None, note: str = "") -> Table:
    """Each scored label, then its step's mean. With ``earlier``, the change in the main measure."""
    rows: list[list[str]] = []
    summaries = []

    def add(name: str, members: Sequence[str]) -> None:
        row = [name, str(sum(scores.counts[label] for label in members))]
        row += [cell(scores.mean(members, measure)) for measure in scores.measures]
        if earlier:
            then = earlier.mean(members) if set(members) <= earlier.values.keys() else None
            now = scores.mean(members)
            row += [cell(then), cell(None if then is None or now is None else now - then, signed=True)]
        rows.append(row)

    scored = {index: [name for name in step if name in scores.values] for index, step in enumerate(labels.steps)}
    scored = {index: names for index, names in scored.items() if names}
    for index, names in scored.items():
        for name in names:
            add(name, [name])
        summaries.append(len(rows))
        add(f"mean of step {index}", names)
    if len(scored) > 1:
        summaries.append(len(rows))
        add("mean of all", list(scores.values))
    header = ["label", "count", *scores.measures, *((f"earlier {scores.measure}", "change") if earlier else ())]
    return Table(title, header, rows, summaries, note)


def step_tables(manifest: Manifest) -> list[Table]:
    """What the last step measured."""
    record = manifest.history[-1]
    count = record.settings.get("validation_images")
    note = "For the old labels, the change is true forgetting or gain." if record.earlier else ""
    tables = [Table("No images were held out, so this step has no score.", (), ())]
    if record.scores:
        tables = [
            score_table(f"Scores on {count} validation images", record.scores, manifest.labels, record.earlier, note)
        ]
    if record.agreement:
        note = "This is agreement with the previous model, not accuracy. `mmikl eval --against` measures accuracy."
        tables.append(
            score_table(
                f"Old labels on {'the same' if count else 'training'} images",
                record.agreement,
                manifest.labels,
                note=note,
            )
        )
    return tables + [score_table(title, scores, manifest.labels) for title, scores in record.findings.items()]


def history_table(manifest: Manifest) -> Table:
    rows = []
    for index, (names, record) in enumerate(zip(manifest.labels.steps, manifest.history, strict=True)):
        score = f"{record.scores.measure} {cell(record.scores.mean(names))}" if record.scores else "-"
        settings = [str(record.settings.get(key, "-")) for key in ("images", "epochs")]
        rows.append([str(index), record.method, *settings, score, ", ".join(names)])
    header = ("step", "method", "images", "epochs", "score when learned", "labels")
    return Table(f"A {manifest.task} model with {len(manifest.labels.names)} labels", header, rows)


def transfer_table(title: str, matrix: ScoreMatrix) -> Table:
    """The score matrix, with AAA, AT and MT after each step that was scored."""
    groups = range(len(matrix.steps))
    rows = [
        [
            str(after),
            *(cell(matrix.group_score(after, group)) for group in groups),
            cell(matrix.average(after)),
            cell(matrix.average_transfer(after), signed=True),
            cell(matrix.maximal_transfer(after), signed=True),
        ]
        for after, row in enumerate(matrix.rows)
        if row
    ]
    header = ["after step", *(f"labels of {group}" for group in groups), "AAA", "AT", "MT"]
    return Table(f"{title}, {matrix.measure}", header, rows, footnote="A positive AT or MT is an improvement.")


def comparison_table(title: str, scores: Mapping[str, Scores], labels: LabelSpace) -> Table:
    """Several models' mean scores on the old and the new labels."""
    rows = [[name, cell(each.mean(labels.old)), cell(each.mean(labels.new))] for name, each in scores.items()]
    return Table(f"{title}, {next(iter(scores.values())).measure}", ("model", "old labels", "new labels"), rows)
