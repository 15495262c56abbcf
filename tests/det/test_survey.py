"""What `add` says of the old model's view of the new images."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.det import survey
from mmikl.tasks.data import Framing


def test_the_survey_names_mistakes_and_missing_classes(monkeypatch):
    boxes = [Box(20 * index, 0, 10, 10) for index in range(6)]

    def labelled(*names):
        instances = tuple(Instance(name, box, score=0.9) for name, box in zip(names, boxes, strict=False) if name)
        image = ImageRecord("a.png", Path("a.png"), (128, 128), instances=instances)
        return Labels("file", (image,), tuple(dict.fromkeys(filter(None, names))))

    found = labelled("truck", "car", "truck", None, None, "person")
    monkeypatch.setattr(survey, "predict_boxes", lambda model, labels, device: replace(found, source=labels.source))
    old = SimpleNamespace(whole=None, labels=SimpleNamespace(names=("person", "car", "truck", "dog")))
    assert survey.survey(old, labelled(*["forklift"] * 4, "pallet"), Framing()) == [
        "The old model takes forklift for truck (50%), car (25%).",
        "The old model does not mistake 'pallet' for any of its classes.",
        "Beside the new objects, it finds no 'car', 'truck', 'dog' in 1 of these images. "
        "Those classes are the hardest to keep.",
    ]
