"""What was written against mmikl, or stored with it, keeps working."""

import json
import runpy
import shutil
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest

import mmikl
from mmikl.core.model_dir import FORMAT, Manifest
from mmikl.report.score_tables import step_tables
from mmikl.report.tables import history_table

HERE = Path(__file__).parent
TASKS = {1: ("pose", "det", "cgcrl"), 2: ("pose", "det")}
STORED = [HERE / f"format-{number}" / task for number in range(1, FORMAT + 1) for task in TASKS[number]]
#: Keys that came after those models were stored. They are read as empty.
LATER = ("intervals", "confidences")
each_stored_model = pytest.mark.parametrize("model", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")


def test_the_public_surface_is_the_listed_one(root):
    listed = (root / "docs/public-surface.txt").read_text().splitlines()
    assert runpy.run_path(str(HERE / "surface.py"))["surface"]() == listed


@each_stored_model
def test_a_stored_model_predicts_what_it_did(model):
    expected = json.loads(model.with_suffix(".json").read_text())
    found = mmikl.predict(model, model.with_suffix(".png"), device="cpu")
    assert found["categories"] == expected["categories"] and expected["annotations"]
    # They were stored under OpenCV 5. The crop that OpenCV 4's warpAffine makes differs by up to two grey levels,
    # which moves a peak by up to 0.1 pixels and its height by 0.0022.
    other_crop = model.name == "pose" and cv2.__version__.startswith("4.")
    bounds = dict(keypoints=0.15, keypoint_scores=4e-3, score=4e-3) if other_crop else {}
    for ours, theirs in zip(found["annotations"], expected["annotations"], strict=True):
        assert ours.keys() == theirs.keys()
        assert [k for k in ours if not np.allclose(ours[k], theirs[k], rtol=1e-4, atol=bounds.get(k, 1e-3))] == []


@each_stored_model
def test_a_stored_model_takes_another_step_and_keeps_its_history(model, figures, shapes, tmp_path):
    labels = shapes.new if model.name == "det" else figures.legs
    old = Manifest.read(model)
    options = dict(rename={name: f"{name}_2" for name in old.labels.new}, epochs=1, trust_boxes=True, device="cpu")
    options |= dict(pose=dict(method="ewc"), cgcrl=dict(cfg_options={"train_dataloader.dataset.length": 128})).get(
        model.name, {}
    )
    options |= dict(method="lock") if old.branched else {}
    new = mmikl.add(model, labels, tmp_path / "new", **options).manifest
    assert new.history[:-1] == old.history and new.labels.steps[:-1] == old.labels.steps


@each_stored_model
def test_the_manifest_is_read_whole_and_each_key_is_documented(model, root):
    stored, page = json.loads((model / "mmikl.json").read_text()), (root / "docs/model-directory.md").read_text()
    read = json.dumps(dict(format=int(model.parent.name[-1]), **asdict(Manifest.read(model))))
    assert json.loads(read, object_hook=lambda part: {k: v for k, v in part.items() if v or k not in LATER}) == stored
    keys = {*stored, *stored["labels"], *stored["history"][-1], *stored["traits"], *stored["history"][-1]["scores"]}
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_a_newer_format_is_refused(command, tmp_path):
    manifest = shutil.copytree(STORED[0], tmp_path / "model") / "mmikl.json"
    manifest.write_text(json.dumps(dict(format=FORMAT + 1, anything="else")))
    result = command("info", tmp_path / "model")
    assert result.status == 2 and f"has format {FORMAT + 1}" in result.err and "Upgrade mmikl" in result.err


def slots(tree):
    """Each dictionary or list in it, with its first few keys."""
    for key in list(tree)[:9] if isinstance(tree, dict) else range(min(len(tree), 2)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from slots(tree[key])


@each_stored_model
@pytest.mark.slow
def test_a_damaged_manifest_is_refused_or_can_be_shown(model, tmp_path):
    stored, refused = json.loads((model / "mmikl.json").read_text()), 0
    for parent, key in list(slots(stored)):
        sound = parent[key]
        for parent[key] in (None, 1, "x", [], {}, [[1]]):
            (tmp_path / "mmikl.json").write_text(json.dumps(stored))
            try:
                manifest = Manifest.read(tmp_path)
            except mmikl.InputError:
                refused += 1
            else:
                assert history_table(manifest).rows and isinstance(step_tables(manifest), list)
        parent[key] = sound
    assert refused > 100


def test_a_manifest_without_its_traits_is_refused(tmp_path):
    manifest = shutil.copytree(STORED[0], tmp_path / "model") / "mmikl.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | dict(traits={})))
    with pytest.raises(mmikl.InputError, match=r"damaged \(the trait 'category', 'whole_images'"):
        mmikl.info(tmp_path / "model")
