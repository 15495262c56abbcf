"""Under lock the old keypoints do not move at all, and the default leaves a good backbone alone."""

import json

import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import read_config
from mmikl.pose.figures import LEGS, write_figures
from mmikl.pose.mirroring import sides

QUICK = dict(epochs=1, batch_size=4, hold_out=0, device="cpu", precision="float32", trust_boxes=True)
KNEES, FEET = LEGS[:2], LEGS[2:]
BODY = "mmpose::body_2d_keypoint/"
NARROW = dict(_delete_=True, type="ResNet", depth=18, stem_channels=8, base_channels=8)

pytestmark = pytest.mark.filterwarnings("ignore:The metainfo config file")


def points(model, figures, **options):
    """(images, K, 3): x, y and confidence."""
    found = mmikl.predict(model, figures.folder / "images/test-000.png", device="cpu", **options)["annotations"]
    return np.array([np.c_[np.reshape(a["keypoints"], (-1, 3))[:, :2], a["keypoint_scores"]] for a in found])


def assert_unmoved(after, before):
    assert np.ptp(before[..., 2]) > 1e-3  # they are no blank maps
    assert np.allclose(after[:, : before.shape[1], :2], before[..., :2], atol=0.01)
    assert np.allclose(after[:, : before.shape[1], 2], before[..., 2], atol=1e-5)


def stored_format(model):
    return json.loads((model.path / "mmikl.json").read_text())["format"]


def lively(checkpoint):
    for key, tensor in checkpoint["state_dict"].items():
        if key.startswith("head.") and key.endswith("weight") and tensor.dim() > 1:
            torch.nn.init.kaiming_normal_(tensor)


@pytest.fixture(scope="module")
def coco_heatmaps(stock_model):
    """It has the flip test, and one layer in its head, as HRNet does."""
    backbone = NARROW | dict(num_stages=1, strides=(1,), dilations=(1,), out_indices=(0,))
    model = dict(backbone=backbone, head=dict(in_channels=8, deconv_out_channels=None))
    return stock_model(BODY + "topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py", model, lively)


def test_a_heatmap_model_stays_stock_and_exact_over_two_steps_and_learns(first, figures, tmp_path):
    knees = write_figures(tmp_path / "knees.json", 64, KNEES, seed=3)
    one = mmikl.add(first, knees, tmp_path / "one", method="lock", **QUICK | dict(epochs=6, lr=1e-2))
    two = mmikl.add(one, figures.legs, tmp_path / "two", method="lock", ignore=KNEES, **QUICK)
    assert_unmoved(points(two, figures), points(one, figures))
    assert_unmoved(points(two, figures), points(first, figures))
    assert stored_format(two) == 1 and "mmikl." not in (two.path / "config.py").read_text()
    assert mmikl.evaluate(two, figures.test, measure="PCK@0.1").scores.mean(KNEES) > 70


@pytest.mark.slow
def test_a_head_that_cannot_widen_gets_branches_which_work_in_every_command(stock_model, figures, command, tmp_path):
    model = dict(backbone=dict(widen_factor=0.125, deepen_factor=0.1), head=dict(in_channels=128))
    config, weights = stock_model(BODY + "rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py", model, lively)
    few = write_figures(tmp_path / "few.json", 4, LEGS, seed=3)
    one = mmikl.add(config, few, tmp_path / "one", weights=weights, method="lock", ignore=KNEES, **QUICK)
    again = dict(ignore=FEET, rename={name: f"{name}cap" for name in KNEES})
    two = mmikl.add(one, few, tmp_path / "two", **QUICK, **again)
    assert_unmoved(points(two, figures), points(one, figures))
    assert_unmoved(points(two, figures), points(config, figures, weights=weights))
    assert points(two, figures).shape == (1, 21, 3) and stored_format(two) == 2
    assert two.manifest.history[-1].method == "lock" and two.manifest.traits["branches"] == 3
    assert mmikl.export(two).gap < 1e-3
    assert set(FEET) < set(mmikl.evaluate(two, few, trust_boxes=True).scores.values)
    assert "needs mmikl" in command("info", two.path).out
    assert "method='lock'" in mmikl.config(one, few, trust_boxes=True, **again)
    assert "goes on with lock only" in mmikl.check(few, one, method="ksd", trust_boxes=True, **again).refusal
    exec(two.snippet, found := {})
    assert len(found["result"][0]["keypoints"]) == 21


def test_a_midline_point_keeps_the_flip_test_and_half_a_pair_gets_a_branch(coco_heatmaps, figures, tmp_path):
    config, weights = coco_heatmaps
    before, options = points(config, figures, weights=weights), dict(weights=weights, method="lock", **QUICK)
    for name, expected in (("neck", 1), ("left_foot", 2)):
        labels = write_figures(tmp_path / f"{name}.json", 4, (name,), seed=3)
        model = mmikl.add(config, labels, tmp_path / name, **options)
        assert_unmoved(points(model, figures), before)
        assert stored_format(model) == expected
    assert read_config(tmp_path / "neck/config.py")["model"]["test_cfg"]["flip_test"]
    assert "RandomFlip" in (tmp_path / "neck.work/step.py").read_text()


def test_a_point_with_no_side_in_its_name_is_mirrored_only_if_it_keeps_to_none(first, tmp_path):
    def notes(name, new_name):
        labels = write_figures(tmp_path / f"{name}.json", 12, (name,), seed=3)
        return " ".join(mmikl.check(labels, first, rename={name: new_name}, trust_boxes=True, lr=1e-3).notes)

    assert "flipped at random" in notes("neck", "collar")
    watch = notes("left_hand", "watch")
    assert "never flipped" in watch and "'watch' keeps to the side of 'left_hand'" in watch


def test_a_point_is_on_a_side_only_if_it_is_clearly_nearer_to_it():
    places, left, right = np.array([[1.0, 0], [4, 0], [9, 0], [-3, 30]]), np.zeros((4, 2)), np.tile([10.0, 0], (4, 1))
    assert sides(places, left, right).tolist() == [1, 0, -1, 0]


@pytest.mark.parametrize(("slack", "frozen"), [(100, True), (0, False)])
def test_the_default_trains_the_backbone_only_if_the_new_layers_fall_short(first, add_legs, figures, slack, frozen):
    model = add_legs(method_options={"Thaw.slack": slack})
    old, new = (read_checkpoint(each.path / "model.pth")["state_dict"] for each in (first, model))
    assert all(torch.equal(old[key], new[key]) for key in old if key.startswith("backbone")) is frozen
    assert not (model.path / "method_state.pth").exists()
    if frozen:
        assert_unmoved(points(model, figures), points(first, figures))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(refine=["neck"], rename=dict(left_knee="neck")), "cannot refine 'neck'"),
        (dict(input_size=96), "--input-size would change the old outputs"),
        (dict(flip_pairs=[("head", "neck")]), "joins two old keypoints"),
    ],
)
def test_lock_refuses_what_would_move_the_old_keypoints(add_legs, tmp_path, options, message):
    with pytest.raises(mmikl.InputError, match=message):
        add_legs(method="lock", **options)
    assert not list(tmp_path.iterdir())


def test_lock_takes_the_models_own_size_and_thaw_never_goes_without_widen(first, figures):
    assert mmikl.check(figures.legs, first, method="lock", input_size=64).refusal is None
    assert "List Widen before it" in mmikl.check(figures.legs, first, method="Thaw", lr=1e-3).refusal
    names = {name: f"{name}_2" for name in first.manifest.labels.names}
    assert mmikl.check(figures.upper, first, rename=names, method_options={"Thaw.slack": 0}, lr=1e-3).refusal is None
