"""One team boxes helmets and the other vests. Later come more photos, and last night's false alarms."""

import json
import shutil

import pytest

import mmikl
from mmikl.core.model_dir import Manifest
from mmikl.det.shapes import write_shapes

pytestmark = pytest.mark.slow


def write_negatives(path, images):
    listed = [dict(id=index, file_name=str(image)) for index, image in enumerate(images)]
    path.write_text(json.dumps(dict(images=listed, annotations=[], categories=[])))
    return path


def test_two_teams_two_label_files(command, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mmikl.convert(write_shapes(tmp_path / "a.json", 6, ("disc",), 3), "helmets.json", rename=dict(disc="helmet"))
    mmikl.convert(write_shapes(tmp_path / "b.json", 8, ("ring",), 3), "vests", format="voc", rename=dict(ring="vest"))
    night = write_shapes(tmp_path / "c.json", 4, ("disc", "ring"), 4)
    mmikl.convert(night, "night.xml", rename=dict(disc="helmet", ring="vest"))
    write_negatives(tmp_path / "false-alarms.json", [shutil.copy(shapes.folder / "images/old-000.png", "alarm.png")])

    trained = command("train", "helmets.json", "vests/", "--out", "site/", "--arch", "tiny", "--epochs", 1)
    assert trained.status == 0 and "6 of the 8 images are in more than one label file" in trained.err
    words = ["add", "site/", "night.xml", "false-alarms.json", "--out", "site2/", "--epochs", 1]
    assert "no annotations" in command(*words).err
    added = command(*words, "--refine-all")
    assert added.status == 0 and "Refining helmet, vest." in added.err and "5 training" in added.err
    assert command("edit", "site2/", "--rename", "vest=hi-vis", "--out", "site3/").status == 0
    assert Manifest.read(tmp_path / "site3").labels.names == ("helmet", "hi-vis")


def test_negatives_alone_train_a_false_alarm_away(detector, shapes, tmp_path):
    """The detector takes many a ring, which it has never been told of, for a disc."""
    coco = json.loads(write_shapes(tmp_path / "all.json", 60, ("disc", "triangle", "ring"), 5).read_text())
    showing = {k: {each["image_id"] for each in coco["annotations"] if each["category_id"] == k} for k in (1, 3)}
    images = [tmp_path / image["file_name"] for image in coco["images"] if image["id"] in showing[3] - showing[1]]
    negatives = write_negatives(tmp_path / "negatives.json", images)
    options = dict(refine=["disc"], epochs=3, device="cpu", precision="float32", method_options={"Rehearse.dreams": 12})
    refined = mmikl.add(detector, negatives, tmp_path / "new", **options)

    def alarms(model):
        found = mmikl.predict(model, tmp_path / "images")
        wanted = {image["id"] for image in found["images"] if tmp_path / "images" / image["file_name"] in images}
        return sum(
            each["score"] for each in found["annotations"] if each["image_id"] in wanted and each["category_id"] == 1
        )

    before, after = alarms(detector), alarms(refined)
    scores = mmikl.evaluate(refined, shapes.test).scores.main
    print(before, after, len(images), scores)
    assert before > 1 and after < before / 3
    assert scores["disc"] > 80 and scores["triangle"] > 80
