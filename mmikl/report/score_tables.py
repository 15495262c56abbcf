"""The tables of what was measured on one model, for the terminal and the report alike."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mmikl.annotations.records import CONFIDENT
from mmikl.core.bootstrap import FEWEST_IMAGES
from mmikl.core.examination import Best, Confusion
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.core.scores import BOXES, CHANGE, RECALL, TALLIES, Measured, Scores
from mmikl.errors import counted, listing
from mmikl.report.tables import Table, cell, span

_INTERVAL = "95% interval"
_MOST_EMPTY_ROWS = 10
_MOST_CLASSES_IN_A_TERMINAL = 12
_MOST_CONFUSIONS = 10


def _grouped(
    labels: LabelSpace, scored: Collection[str], empty: Collection[str] = ()
) -> Iterator[tuple[str, list[str], bool]]:
    """The rows of a table: each one's name, its scored labels, and whether it is a mean."""
    steps = [[name for name in step if name in scored] for step in labels.steps]
    for index, step in enumerate(labels.steps):
        yield from ((name, [name] * (name in scored), False) for name in step if name in scored or name in empty)
        if steps[index]:
            yield f"mean of step {index}", steps[index], True
    if sum(map(bool, steps)) > 1:
        yield "mean of all", [name for step in steps for name in step], True


def score_table(title: str, scores: Scores, labels: LabelSpace, note: str = "", empty: Collection[str] = ()) -> Table:
    """Each scored label, then its step's mean. The labels in ``empty`` get a row though they have no score."""
    rows: list[list[str]] = []
    summaries, hints = [], {}
    interval, others = [_INTERVAL] * bool(scores.intervals), scores.measures[1:]
    others.sort(key=lambda measure: (measure in TALLIES, measure == RECALL))
    for name, members, is_mean in _grouped(labels, scores.values, empty):
        row = [name, str(scores.total(members)), cell(scores.mean(members))]
        row += [span(scores.interval(members)) for _ in interval]
        for measure in others:
            if bounds := scores.interval(members, measure):
                hints[len(rows), len(row)] = span(bounds)
            tally = members and measure in TALLIES
            row.append(str(scores.total(members, measure)) if tally else cell(scores.mean(members, measure)))
        summaries += [len(rows)] * is_mean
        rows.append(row)
    return Table(title, ["label", "count", scores.measure, *interval, *others], rows, summaries, note, hints)


def own_scores_table(
    title: str,
    scores: Scores,
    labels: LabelSpace,
    missing: Collection[str],
    thresholds: Collection[float] = (CONFIDENT,),
    bests: Mapping[str, Best] = {},
) -> Table:
    """A model's scores. Every label that is ``missing`` one is named, and a few of the last step get a row."""
    last = [name for name in missing if name in labels.new]
    notes = [f"Not scored: {listing(missing, len(missing))}."] if missing else []
    if BOXES in scores.measures:
        least = f"a confidence of {min(thresholds):g}" if len(set(thresholds)) == 1 else "each class's threshold"
        notes.insert(0, f"Precision, recall and the count of boxes are at IoU 0.5 and from {least}.")
    table = score_table(title, scores, labels, " ".join(notes), last if len(last) <= _MOST_EMPTY_ROWS else ())
    if not bests:
        return table
    cells = {name: f"{best.threshold:.3f}" for name, best in bests.items()}
    rows = [[*row, "" if k in table.summaries else cells.get(row[0], "-")] for k, row in enumerate(table.rows)]
    return replace(table, header=[*table.header, "best threshold"], rows=rows)


def finding(measured: Measured, names: Sequence[str]) -> str:
    """What the change in some compared labels amounts to."""
    assert measured.earlier
    if measured.earlier.interval(names, CHANGE) == (0, 0):
        return "the same"
    if measured.is_beyond_noise(names):
        return "worse" if measured.drop(names) > 0 else "better"
    return "within noise" if measured.earlier.interval(names, CHANGE) else "too few images"


def change_table(measured: Measured, labels: LabelSpace) -> Table:
    """The labels on which both models have a score."""
    scores, earlier = measured.scores, measured.earlier
    assert scores and earlier
    rows: list[list[str]] = []
    hints: dict[tuple[int, int], str] = {}
    summaries, counted = [], BOXES in scores.measures
    for name, members, is_mean in _grouped(labels, measured.compared):
        row = [name, str(scores.total(members)), cell(earlier.mean(members)), cell(scores.mean(members))]
        row += [cell(measured.change(members), signed=True), span(earlier.interval(members, CHANGE), signed=True)]
        row += [finding(measured, members)]
        row += [f"{earlier.total(members, BOXES)} to {scores.total(members, BOXES)}"] * counted
        own = enumerate((earlier.interval(members), scores.interval(members)), 2)
        hints |= {(len(rows), column): span(bounds) for column, bounds in own if bounds}
        summaries += [len(rows)] * is_mean
        rows.append(row)
    header = ["label", "count", "earlier", "now", CHANGE, "interval", "finding", *[BOXES] * counted]
    note = (
        "A change whose 95% interval leaves out 0 is true forgetting or gain. The intervals are corrected for the "
        f"number of labels, and each needs {FEWEST_IMAGES} images."
    )
    return Table(f"{scores.measure} beside the earlier model's", header, rows, summaries, note, hints)


def old_label_tables(measured: Measured, labels: LabelSpace, images: str, brief: bool) -> list[Table]:
    """How the model differs from the old one. If ``brief``, agreement only stands in for a missing comparison."""
    tables = [change_table(measured, labels)] if measured.compared else []
    if measured.agreement and not (brief and measured.compared):
        note = "This is agreement with the previous model, not accuracy."
        note += "" if measured.compared else " `mmikl eval --against` measures accuracy."
        tables.append(score_table(f"Old labels on {images}", measured.agreement, labels, note))
    if measured.confidences and not brief:
        note = "Over the predictions for which either model reaches the threshold. The counts say how often each does."
        if measured.scores and BOXES in measured.scores.measures:
            note += " Boxes on the labelled objects of new classes are left out."
        tables.append(score_table("Confidence beside the old model's", measured.confidences, labels, note))
    return tables


def measured_in(record: StepRecord) -> Measured:
    return Measured(record.scores, record.earlier, record.agreement, record.confidences)


def is_scored_by_models(record: StepRecord) -> bool:
    """Whether the step was a merge that had no labels to be scored on but those that its models made."""
    merged = record.settings.get("merged")
    return isinstance(merged, dict) and bool(merged.get("scored_by_models"))


def step_tables(manifest: Manifest, brief: bool = False) -> list[Table]:
    """What the last step measured."""
    record, labels = manifest.history[-1], manifest.labels
    count = record.settings.get("validation_images", 0)
    first = Table("No images were held out, so this step has no score.", (), ())
    if record.scores:
        kind = "Agreement with the merged models" if is_scored_by_models(record) else "Scores"
        missing = [name for name in labels.new if name not in record.scores.values]
        first = own_scores_table(f"{kind} on {counted(count, 'validation image[|s]')}", record.scores, labels, missing)
    old = old_label_tables(measured_in(record), labels, "the same images" if count else "training images", brief)
    return [first, *old, *(score_table(title, scores, labels) for title, scores in record.findings.items())]


def label_history_table(manifest: Manifest) -> Table:
    """What each step measured of each label."""
    rows: list[list[str]] = []
    hints: dict[tuple[int, int], str] = {}
    for learned, name in ((index, name) for index, step in enumerate(manifest.labels.steps) for name in step):
        cells = [_history_cell(record, name) for record in manifest.history[learned:]]
        if any(hint for _, hint in cells):
            hints |= {(len(rows), column): hint for column, (_, hint) in enumerate(cells, learned + 1) if hint}
            rows.append([name, *[""] * learned, *(text for text, _ in cells)])
    header = [
        "label",
        *(f"step {k}{f', {r.scores.measure}' if r.scores else ''}" for k, r in enumerate(manifest.history)),
    ]
    note = (
        "A label's row starts at the step that brought it. Each step is scored on its own validation images, so "
        "compare a change, which is paired, and not the columns. A figure in brackets is agreement with the old model."
    )
    unknown = len(manifest.labels.names) - len(rows)
    notes = [note] * bool(rows) + [f"No step has measured {unknown} of the labels."] * bool(unknown)
    return Table("Each label over the steps", header, rows, footnote=" ".join(notes), hints=hints)


def _history_cell(record: StepRecord, name: str) -> tuple[str, str]:
    measured = measured_in(record)
    if record.scores and name in record.scores.values:
        bounds = record.scores.interval([name])
        hints = [f"{span(bounds)}, " * bool(bounds) + f"count {record.scores.counts[name]}"]
        if name in measured.compared:
            hints.append(f"{cell(measured.change([name]), signed=True)}, {finding(measured, [name])}")
        return cell(record.scores.main[name]), "\n".join(hints)
    if record.agreement and name in record.agreement.values:
        return f"[{cell(record.agreement.main[name])}]", record.agreement.measure
    return "-", ""


def without_empty(confusion: Confusion) -> Confusion:
    """Without the classes that have no box, true or predicted."""
    used = np.append((confusion.counts.sum(0) + confusion.counts.sum(1))[:-1] > 0, True)
    names = tuple(name for name, kept in zip(confusion.names, used, strict=False) if kept)
    return Confusion(names, confusion.counts[used][:, used])


def commonest_confusions(confusion: Confusion) -> Table:
    names, counts = confusion.names, confusion.counts
    pairs = sorted(((i, j) for i, j in np.argwhere(counts[:-1, :-1]) if i != j), key=lambda pair: -counts[pair])
    rows = [[names[i], names[j], str(counts[i, j]), f"{counts[i, j] / counts[i].sum():.0%}"] for i, j in pairs]
    return Table("The commonest confusions", ("true class", "taken for", "boxes", "share"), rows[:_MOST_CONFUSIONS])


def confusion_table(confusion: Confusion) -> Table:
    """The matrix with numbered columns or, where a terminal has no room for that, its commonest confusions."""
    names, counts = without_empty(confusion)
    if len(names) > _MOST_CLASSES_IN_A_TERMINAL:
        return commonest_confusions(confusion)
    numbers = [str(number) for number in range(1, len(names) + 1)]
    sides = [*(f"{number} {name}" for number, name in zip(numbers, names, strict=True)), "background"]
    rows = [[side, *(str(count or ".") for count in row)] for side, row in zip(sides, counts.tolist(), strict=True)]
    return Table("What each true box was taken for", ("true class", *numbers, "background"), rows)
