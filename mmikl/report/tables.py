"""Results as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import rich.box
import rich.console
import rich.table

from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.core.scores import Bounds, ScoreMatrix, Scores
from mmikl.errors import counted


@dataclass(frozen=True)
class Table:
    """The first column holds names. Rows whose index is in ``summaries`` sum up the others.

    ``hints`` go under the cells at those (row, column) on a page, where there is more room than in a terminal.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    summaries: Sequence[int] = ()
    footnote: str = ""
    hints: Mapping[tuple[int, int], str] = field(default_factory=dict)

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


def span(bounds: Bounds | None, signed: bool = False) -> str:
    return f"{cell(bounds[0], signed)} to {cell(bounds[1], signed)}" if bounds else "-"


def history_table(manifest: Manifest) -> Table:
    rows = []
    for index, (names, record) in enumerate(zip(manifest.labels.steps, manifest.history, strict=True)):
        score = f"{record.scores.measure} {cell(record.scores.mean(names))}" if record.scores else "-"
        settings = [str(record.settings.get(key, "-")) for key in ("images", "epochs")]
        rows.append([str(index), record.method, *settings, score, ", ".join(names)])
    header = ("step", "method", "images", "epochs", "score when learned", "labels")
    return Table(
        f"A model with {counted(manifest.labels.names, 'label[|s]')}, for the task {manifest.task!r}", header, rows
    )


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
