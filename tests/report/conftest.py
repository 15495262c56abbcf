"""Made-up models on made-up images, so that the verdict and the report can be tested with no network."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import mmikl
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, Model, StepRecord
from mmikl.formats.coco import to_coco
from mmikl.tasks.task import all_tasks


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Makes `eval` see two made-up detectors, ``v1`` and ``v2``, and the file ``test.json`` of ``images`` images.

    Each image has one box of each class that ``shown(index)`` gives. A model is a function from an image's index and a
    true class to the (class, score) that it finds there, or None.
    """

    def make(old, new, v1, v2, images=20, shown=None, side=120):
        def place(slot):
            return Box(slot % 4 * side / 4, slot // 4 * side / 4, side / 5, side / 5)

        rng = np.random.default_rng(0)
        records = []
        for index in range(images):
            Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).save(path := tmp_path / f"图 {index}.jpg")
            boxes = (Instance(name, place(k)) for k, name in enumerate(shown(index) if shown else [*old, *new]))
            records.append(ImageRecord(path.name, path, (side, side), instances=tuple(boxes)))
        truth, first = Labels("test.json", tuple(records), (*old, *new)), LabelSpace().grow(old)

        def predict(model, labels, device):
            def boxes(index, image):
                seen = ((each, finders[model.config.parent.name](index, each.category)) for each in image.instances)
                own = (Instance(found[0], each.box, score=found[1]) for each, found in seen if found)
                return replace(image, instances=tuple(each for each in own if each.category in model.labels.names))

            return Labels("", tuple(boxes(*each) for each in enumerate(records)), model.labels.names)

        def open_model(path, *_):
            space = first if str(path) == "v1" else first.grow(new)
            (folder := tmp_path / path).mkdir(exist_ok=True)
            (folder / "mmikl.json").touch()
            manifest = Manifest("det", space, (StepRecord("stock"),) * len(space.steps))
            return Model(folder / "config.py", folder / "model.pth", manifest)

        finders, task = dict(v1=v1, v2=v2), all_tasks()["det"]
        task = replace(task, evaluation=replace(task.evaluation, predict=predict))
        monkeypatch.setattr("mmikl.api.evaluate.task_of", lambda model: task)
        monkeypatch.setattr("mmikl.api.evaluate.open_model", open_model)
        monkeypatch.chdir(tmp_path)
        (tmp_path / "test.json").write_text(json.dumps(to_coco(truth.only([*old, *new]))))
        return SimpleNamespace(truth=truth, run=lambda **more: mmikl.evaluate("v2", "test.json", against="v1", **more))

    return make
