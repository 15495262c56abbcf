"""`mmikl edit` on the stored models of every task and format, which need no training."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import read_config
from mmikl.core.label_edit import LabelEdit
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.det.methods import Rehearse
from mmikl.pose.methods import KANet

STORED = Path(__file__).parents[1] / "promises"


def stored(name):
    """The model, an image for it, and its labels."""
    return STORED / name, STORED / f"{name}.png", Manifest.read(STORED / name).labels


def points(model, image):
    found = mmikl.predict(model, image, device="cpu")
    (own,), (category,) = found["annotations"], found["categories"]
    rows = np.c_[np.reshape(own["keypoints"], (-1, 3))[:, :2], own["keypoint_scores"]]
    return dict(zip(category["keypoints"], rows.tolist(), strict=True))


def boxes(model, image):
    found = mmikl.predict(model, image, device="cpu")
    names = {category["id"]: category["name"] for category in found["categories"]}
    return [(names[each["category_id"]], each["bbox"], each["score"]) for each in found["annotations"]]


def assert_same_points(after, before):
    assert list(after) == list(before) and np.allclose(list(after.values()), list(before.values()), atol=1e-4)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["format-1/pose", "format-1/cgcrl", "format-2/pose"])
def test_the_keypoints_that_are_left_stay_where_they_were(name, tmp_path):
    model, image, labels = stored(name)
    gone = next(iter(labels.flip_pairs), labels.names[:1])
    edit, untouched = LabelEdit({labels.names[-1]: "名前 {{x}}"}, gone), contents(model)
    edited = mmikl.edit(model, tmp_path / "new", rename=edit.renamed, drop=gone)
    assert edited.caveats == () and edited.manifest.branched == ("2" in name)
    assert_same_points(points(edited, image), edit.by_name(points(model, image)))
    assert contents(model) == untouched and [path.name for path in tmp_path.iterdir()] == ["new"]


@pytest.mark.parametrize("branch", [0, 1])
@pytest.mark.parametrize("name", ["format-2/pose", "format-2/det"])
def test_a_locked_model_that_loses_a_whole_branch_is_a_stock_model_again(name, branch, tmp_path):
    model, image, labels = stored(name)
    edited = mmikl.edit(model, tmp_path / "new", drop=labels.steps[branch])
    assert json.loads((edited.path / "mmikl.json").read_text())["format"] == 1 and edited.caveats == ()
    assert "mmikl." not in (edited.path / "config.py").read_text()
    kept = labels.steps[1 - branch]
    if name.endswith("pose"):
        assert_same_points(points(edited, image), {k: v for k, v in points(model, image).items() if k in kept})
    else:
        assert [] != boxes(edited, image) == [box for box in boxes(model, image) if box[0] in kept]


def test_half_a_pair_switches_the_flip_test_off_and_says_so(command, tmp_path):
    model, image, labels = stored("format-2/pose")
    left, right = labels.flip_pairs[0]
    result = command("edit", model, "--drop", left, "--out", tmp_path / "new")
    assert result.status == 0 and f"mirror partner of {right!r}" in result.err and "exactly" not in result.err
    assert not read_config(tmp_path / "new/config.py")["model"]["branches"][0]["test_cfg"]["flip_test"]
    after, before = points(tmp_path / "new", image), points(model, image)
    assert_same_points(*({name: each[name] for name in labels.new} for each in (after, before)))


def test_two_classes_trade_names_and_the_host_reads_them(command, tmp_path):
    model, image, labels = stored("format-1/det")
    a, b = labels.names[:2]
    result = command("edit", model, "--rename", f"{a}={b}", f"{b}={a}", "--out", tmp_path / "new")
    assert result.status == 0 and "exactly as before" in result.err
    traded = [({a: b, b: a}.get(name, name), *rest) for name, *rest in boxes(model, image)]
    assert [] != boxes(tmp_path / "new", image) == traded
    assert torch.load(tmp_path / "new/model.pth", weights_only=True)["meta"]["dataset_meta"]["classes"][:2] == (b, a)
    assert f"Renamed {a!r} to {b!r}" in command("info", tmp_path / "new").out


@pytest.mark.slow
def test_importances_lose_the_dropped_rows_and_serve_the_next_step(figures, tmp_path):
    quick = dict(method="rw", epochs=1, hold_out=0, device="cpu")
    old = mmikl.train(figures.legs, tmp_path / "old", arch="tiny", input_size=64, **quick)
    first, second, *others = old.manifest.labels.names
    edited = mmikl.edit(old, tmp_path / "edited", rename={second: "x"}, drop=[first])
    before, after = (read_checkpoint(model.path / "method_state.pth")["RW"] for model in (old, edited))
    assert after["labels"] == ["x", *others]
    for part in ("importance", "earlier_score"):
        assert torch.equal(after[part]["head.final_layer.weight"], before[part]["head.final_layer.weight"][1:])
    again = mmikl.add(edited, figures.legs, tmp_path / "again", ignore=[second, *others], trust_boxes=True, **quick)
    assert again.manifest.labels.names == ("x", *others, first)


def test_the_states_that_name_labels_follow_them():
    labels, edit = LabelSpace((("a", "b"), ("c", "d"), ("e",))), LabelEdit({"d": "D"}, ["b", "c", "e"])
    assert Rehearse.edited_state(dict(looks=dict(c=1, e=2)), labels, edit, None) == dict(looks=dict(D=1))
    nets = dict(triples=[[0, 2, 3], [1, 3, 4]], nets=["first", "second"])
    assert KANet.edited_state(nets, labels, LabelEdit(dropped=["a"]), None) == dict(
        triples=[[0, 2, 3]], nets=["second"]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--drop square", "no label 'square'"),
        ("--drop disc triangle cross ring", "every label"),
        ("--rename disc=ring", "share the name 'ring'"),
        ("--rename disc=a disc=b", "two new names"),
        ("--rename disc", "OLD=NEW"),
        ("", "nothing to change"),
    ],
)
def test_a_faulty_edit_is_refused_and_writes_nothing(words, message, command, tmp_path):
    result = command("edit", STORED / "format-1/det", "--out", tmp_path / "new", *words.split())
    assert result.status == 2 and message in result.err and not any(tmp_path.iterdir())


def test_the_old_model_is_never_the_destination(command, tmp_path):
    model = shutil.copytree(STORED / "format-1/det", tmp_path / "model")
    result = command("edit", model, "--drop", "disc", "--out", model, "--overwrite")
    assert result.status == 2 and "never touched" in result.err and contents(model) == contents(STORED / "format-1/det")
    result = command("edit", model, "--drop", "ring", "--out", model / "inside")
    assert result.status == 2 and "never touched" in result.err and not (model / "inside").exists()
