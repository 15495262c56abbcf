"""Shows forgetting, and its cure, on drawn data."""

from dataclasses import dataclass, replace
from pathlib import Path

from mmikl.annotations.options import AnyPath, LabelOptions
from mmikl.annotations.records import CONFIDENT
from mmikl.api.add import add
from mmikl.api.train import train
from mmikl.core.console import note
from mmikl.core.label_files import open_labels
from mmikl.core.scores import Scores
from mmikl.errors import InputError
from mmikl.networks.feeding import pictures_of
from mmikl.openmmlab.devices import choose_device
from mmikl.report.page import write_page
from mmikl.report.pictures import picture_grid
from mmikl.report.tables import Table, comparison_table
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import all_tasks

_MARKER = ".mmikl-demo"
_OLD_COLOUR, _NEW_COLOUR = (0, 140, 255), (255, 110, 0)
_SHOWN = 6


@dataclass(frozen=True)
class DemoResult:
    """``scores`` has each model's, on test images that have every label: ``'first model'``, then each method's."""

    scores: dict[str, Scores]
    table: Table
    picture: Path
    report: Path


def demo(task: str = "pose", out: AnyPath = "mmikl-demo", *, device: str | None = None) -> DemoResult:
    """Draw a data set, train a first model, and add labels to it with and without protection. Downloads nothing."""
    tasks, out = {name: kind for name, kind in all_tasks().items() if kind.demo}, Path(out)
    if task not in tasks:
        raise InputError(f"There is no demo {task!r}. There are: {', '.join(tasks)}.")
    if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and holds no earlier demo. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()

    kind = tasks[task]
    assert kind.demo is not None
    data, default = kind.demo(out / "data"), kind.architecture.default_method
    note("\n1. A first model")
    first = train(data.first, out / "first", arch=data.arch, overwrite=True, device=device, **data.options)
    models = {"first model": open_model(first)}
    for number, method in enumerate(("finetune", default), 2):
        note(f"\n{number}. New labels by {method}, from images that lack the old ones")
        grown = add(first, data.second, out / method, method=method, overwrite=True, device=device, **data.options)
        models[method] = open_model(grown)

    labels = models[default].labels
    truth = kind.data.usable(open_labels(data.test, LabelOptions()), models[default], Framing())
    predicted = {name: kind.evaluation.predict(model, truth, choose_device(device)) for name, model in models.items()}
    scores = {name: kind.evaluation.score(truth, each, data.options.get("measure")) for name, each in predicted.items()}
    colours = {name: _OLD_COLOUR if name in labels.old else _NEW_COLOUR for name in labels.names}
    rows = {
        name: [
            kind.evaluation.draw(picture, replace(model.labels, colours=colours), CONFIDENT)
            for picture in pictures_of(predicted[name].images[:_SHOWN])
        ]
        for name, model in models.items()
    }
    png = picture_grid(rows, f"Predictions above a confidence of {CONFIDENT}. Old labels in blue, new in orange.")
    table = comparison_table(f"Scores on {len(truth.images)} test images", scores, labels)
    result = DemoResult(scores, table, out / "comparison.png", out / "report.html")
    result.picture.write_bytes(png)
    summary = [f"The first model knows {', '.join(labels.old)}. The second step adds {', '.join(labels.new)}."]
    write_page(result.report, "mmikl demo", summary, [table], {"Predictions": png})
    return result
