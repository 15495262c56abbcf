"""Times `mmikl eval` on many images, inside the model and outside it.

    python benchmarks/evaluating.py MODEL LABELS [--weights FILE] [--count 5000] [--sample 200]

The first --sample images of LABELS are repeated, under new names, until there are --count. The model runs on each of
those once, and its time is scaled up. All else is done in full: reading and checking every image, scoring, the
intervals and the output files. For the comparison, the earlier model's predictions are the same ones, slightly moved.
Imports are not counted. Times are processor time.
"""

import argparse
import json
import random
import shutil
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from mmengine.model import BaseModel

import mmikl
from mmikl.annotations.options import LabelOptions
from mmikl.annotations.records import Instance, Labels
from mmikl.core.console import collected_notes
from mmikl.core.label_files import open_labels
from mmikl.core.model_dir import Model
from mmikl.formats.coco import to_coco
from mmikl.openmmlab.devices import choose_device
from mmikl.report.tables import Table
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of


def repeated(labels: Labels, count: int) -> Labels:
    return replace(labels, images=tuple(labels.images[index % len(labels.images)] for index in range(count)))


def write_set(labels: Labels, folder: Path) -> Path:
    images = [replace(image, name=f"{index}{image.path.suffix}") for index, image in enumerate(labels.images)]
    for image in images:
        shutil.copyfile(image.path, folder / image.name)
    (folder / "labels.json").write_text(json.dumps(to_coco(replace(labels, images=tuple(images)))))
    return folder / "labels.json"


def moved(instance: Instance) -> Instance:
    points = {name: point._replace(x=point.x + random.gauss(0, 2)) for name, point in instance.points.items()}
    return replace(instance, points=points, score=(instance.score or 0) * random.uniform(0.7, 1))


def predict_timed(model: Model, sample: Labels) -> tuple[Labels, dict[str, float]]:
    """The seconds in the network's ``test_step``, and in all of predicting, without loading the model."""
    seconds = dict(network=0.0)
    predict, step = task_of(model).evaluation.predict, BaseModel.test_step

    def timed_step(*arguments: Any) -> Any:
        start = time.process_time()
        result = step(*arguments)
        seconds["network"] += time.process_time() - start
        return result

    one = replace(sample, images=sample.images[:1])
    predict(model, one, choose_device("cpu"))
    start = time.process_time()
    predict(model, one, choose_device("cpu"))
    loading = time.process_time() - start
    with patch.object(BaseModel, "test_step", timed_step):
        predicted = predict(model, sample, choose_device("cpu"))
    seconds.update(loading=loading, predicting=time.process_time() - start - 2 * loading)
    return predicted, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--measure")
    parser.add_argument("--rename", nargs="*", default=[], metavar="OLD=NEW")
    args = parser.parse_args()
    random.seed(0)
    model = open_model(args.model, args.weights)
    task, reading = task_of(model), LabelOptions(rename=dict(each.split("=") for each in args.rename))
    labels = open_labels(args.labels, reading)
    sample = task.data.usable(replace(labels, images=labels.images[: args.sample]), model, Framing(trust_boxes=True))
    predicted, seconds = predict_timed(model, sample)
    after, scale = repeated(predicted, args.count), args.count / len(sample.images)
    before = after.with_instances(moved(each) for _, each in after.instances())

    rows = []
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        path = write_set(repeated(sample, args.count), folder)
        files = dict(csv=folder / "errors.csv", report=folder / "report.html")
        comparing = dict(against=args.model, against_weights=args.weights, **files)
        for name, models, options in (("eval", 1, {}), ("with --against, --csv and --report", 2, comparing)):
            answers = iter((after, before))
            replaying = replace(task, evaluation=replace(task.evaluation, predict=lambda *_, own=answers: next(own)))
            with patch("mmikl.api.evaluate.task_of", return_value=replaying), collected_notes(quietly=True):
                start = time.process_time()
                given: dict[str, Any] = dict(weights=args.weights, measure=args.measure, trust_boxes=True, **options)
                json.dumps(mmikl.evaluate(args.model, path, **given).to_json())
                rest = time.process_time() - start + models * seconds["loading"]
            network, predicting = (models * scale * seconds[key] for key in ("network", "predicting"))
            shares = (f"{1 - inside / (predicting + rest):.1%}" for inside in (predicting, network))
            rows.append([name, f"{network:.0f}", f"{predicting - network:.1f}", f"{rest:.1f}", *shares])
    header = ("", "network (s)", "its pipeline (s)", "all else (s)", "outside both", "outside the network")
    Table(f"{args.count} images with {sum(1 for _ in after.instances())} predicted instances", header, rows).print()


if __name__ == "__main__":
    main()
