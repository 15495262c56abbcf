"""A file of last night's false alarms, and no other labels. The tutorial on several files has the rest of the story."""

import json

import pytest

import mmikl
from mmikl.det.shapes import write_shapes

pytestmark = pytest.mark.slow


def write_negatives(path, images):
    listed = [dict(id=index, file_name=str(image)) for index, image in enumerate(images)]
    path.write_text(json.dumps(dict(images=listed, annotations=[], categories=[])))
    return path


def test_negatives_alone_train_a_false_alarm_away(detector, shapes, tmp_path):
    """The detector takes many a ring, which it has never been told of, for a disc."""
    coco = json.loads(write_shapes(tmp_path / "all.json", 60, ("disc", "triangle", "ring"), 5).read_text())
    showing = {k: {each["image_id"] for each in coco["annotations"] if each["category_id"] == k} for k in (1, 3)}
    images = [tmp_path / image["file_name"] for image in coco["images"] if image["id"] in showing[3] - showing[1]]
    negatives = write_negatives(tmp_path / "negatives.json", images)
    options = dict(refine=["disc"], device="cpu", precision="float32", method_options={"Rehearse.dreams": 12})
    refined = mmikl.add(detector, negatives, tmp_path / "new", **options)

    def alarms(model):
        found = mmikl.predict(model, tmp_path / "images")
        wanted = {image["id"] for image in found["images"] if tmp_path / "images" / image["file_name"] in images}
        return sum(
            each["score"] for each in found["annotations"] if each["image_id"] in wanted and each["category_id"] == 1
        )

    before, after = alarms(detector), alarms(refined)
    scores = mmikl.evaluate(refined, shapes.test).scores.main
    assert before > 1 and after < before / 3
    assert scores["disc"] > 80 and scores["triangle"] > 80
