"""`mmikl merge`: one stock model from two, or from a locked model's branches."""

import json
import shutil
from pathlib import Path

import pytest

import mmikl
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.core.model_dir import Manifest
from mmikl.det.model_labels import as_labels

STORED = Path(__file__).parents[1] / "promises"
QUICK = dict(batch_size=4, device="cpu", precision="float32")


def some_images(folder, stem, count, into):
    into.mkdir()
    for path in sorted(folder.glob(f"images/{stem}-*.png"))[:count]:
        shutil.copy(path, into)
    return into


def scene(*boxes):
    instances = tuple(Instance(name, Box(x, 0, 10, 10), score=score) for name, x, score in boxes)
    return Labels("", (ImageRecord("a", Path("a"), instances=instances),), ("van", "bus"))


def test_sure_boxes_are_labels_doubtful_ones_are_spared_and_each_object_has_one_class():
    found = scene(
        *[("van", 0, 0.9), ("bus", 1, 0.6), ("van", 20, 0.4), ("van", 40, 0.1)],
        *[("bus", 60, 0.35), ("van", 80, 0.6), ("van", 100, 0.85)],
    )
    labels = as_labels(None, found, lambda: scene(("car", 80, 0.95), ("car", 100, 0.95)))
    marked = {each.box.x: (each.category, each.crowd, each.score) for _, each in labels.instances()}
    assert marked == {
        0: ("van", False, None),
        100: ("van", False, None),
        20: ("van", True, None),
        60: ("bus", False, None),
    }


@pytest.mark.slow
def test_keypoints_are_learned_from_the_other_model_with_their_pairs_and_the_old_ones_stay(first, figures, tmp_path):
    """The second model is the first under other names, so the new points have a known place."""
    old, names = first.manifest.labels, first.manifest.labels.names
    rename = {name: f"p{index}" for index, name in enumerate(names[1:])}
    images = some_images(figures.folder, "upper", 48, tmp_path / "images")
    options = QUICK | dict(rename=rename, ignore=names[:1], epochs=6, measure="PCK@0.1")
    merged = mmikl.merge(first, first, unlabelled=images, out=tmp_path / "new", **options)
    labels, record = merged.manifest.labels, merged.manifest.history[-1]
    assert labels.steps == (names, tuple(rename.values())) and "mmikl." not in (merged.path / "config.py").read_text()
    assert set(labels.flip_pairs) == {*old.flip_pairs, *((rename[a], rename[b]) for a, b in old.flip_pairs)}
    assert record.method == "merge" and record.settings["merged"]["scored_by_models"]

    def score(model, names, **options):
        return mmikl.evaluate(model, figures.test, measure="PCK@0.1", **options).scores.mean(names)

    before = score(first, names)
    assert min(score(merged, names), score(merged, labels.new, rename=rename)) > before - 15 > 40


@pytest.mark.slow
def test_a_locked_detector_becomes_a_stock_one_that_finds_the_same(detector, shapes, command, tmp_path):
    """The locked model relearns a class that its backbone knows, so that a short step gives it a good branch."""
    from mmikl.det.shapes import write_shapes

    new, triangles = write_shapes(tmp_path / "new.json", 24, ("disc",), seed=3), tmp_path / "triangles"
    brief = dict(epochs=3, batch_size=2, hold_out=0, lr=2e-3, method_options={"Rehearse.dreams": 0})
    mmikl.edit(detector, triangles, drop=["disc"])
    locked = mmikl.add(triangles, new, tmp_path / "locked", method="lock", **QUICK | brief)
    assert "mmikl merge" in mmikl.check(new, locked, method="keep", refine_all=True).refusal
    words = ["--epochs", "3", "--lr", "2e-3", "--device", "cpu", "--precision", "float32"]
    result = command("merge", locked.path, "--unlabelled", tmp_path / "images", "--out", tmp_path / "stock", *words)
    assert result.status == 0, result.err
    assert json.loads((tmp_path / "stock/mmikl.json").read_text())["format"] == 1
    merged = Manifest.read(tmp_path / "stock")
    assert (tmp_path / "stock/trained_images.txt").read_text() == (locked.path / "trained_images.txt").read_text()
    assert merged.labels.steps == (("triangle",), ("disc",)) and merged.history[0] == locked.manifest.history[0]
    assert "mmikl." not in (tmp_path / "stock/config.py").read_text() and not any(tmp_path.glob("*.work/start-*"))
    before, after = (mmikl.evaluate(model, shapes.test).scores for model in (locked, tmp_path / "stock"))
    assert all(after.mean(step) > before.mean(step) - 15 > 20 for step in locked.manifest.labels.steps)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("format-1/det format-1/pose", "One model cannot do both"),
        ("format-1/det format-2/det", "Pass --ignore"),
        ("format-1/det format-2/det --ignore square", "no label 'square'"),
        ("format-1/det format-2/det --ignore disc triangle cross ring", "every label"),
        ("format-1/det format-1/det --rename disc=a disc=b", "two new names"),
        ("format-1/det", "a stock model already"),
        ("format-1/cgcrl format-1/cgcrl", "cannot be merged"),
        ("format-1/det format-1/det/config.py", "--other-weights"),
    ],
)
def test_what_cannot_be_merged_is_refused_before_any_work(words, message, command, tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)
    result = command("merge", *words.split(), "--unlabelled", tmp_path, "--out", tmp_path / "new")
    assert result.status == 2 and message in result.err and not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_class_that_no_image_shows_is_refused_and_the_second_model_is_safe(detector, tmp_path):
    from PIL import Image

    (images := tmp_path / "images").mkdir()
    Image.new("RGB", (128, 128), "white").save(images / "blank.png")
    options = dict(unlabelled=images, rename=dict(disc="coin"), ignore=["triangle"], overwrite=True)
    with pytest.raises(mmikl.InputError, match="finds no 'coin'"):
        mmikl.merge(STORED / "format-1/det", detector, out=tmp_path / "new", **options)
    other = shutil.copytree(detector, tmp_path / "other")
    for overwrite in (True, False):
        with pytest.raises(mmikl.InputError, match="never touched"):
            mmikl.merge(STORED / "format-1/det", other, out=other, **options | dict(overwrite=overwrite))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "other"]
