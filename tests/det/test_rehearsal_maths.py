"""The parts of rehearsal, against values that are worked out by hand."""

import math
import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import mmikl
from mmikl.core import cache
from mmikl.det.distances import box_distance, by_place, feature_distance, score_divergence, softmax_divergence
from mmikl.det.rehearsal.collage import collage
from mmikl.det.rehearsal.dreams import BATCH, STEPS
from mmikl.det.rehearsal.photos import unlike
from mmikl.det.rehearsal.statistics import moment_gap, recording_moments, stored_moments
from mmikl.det.rehearsal.supply import planned_dreams


def test_the_score_divergence_is_nothing_at_the_target_and_finite_at_the_ends():
    scores, targets = torch.tensor([0.3, 0.25, 0.5, 1.0, 1e-30]), torch.tensor([0.3, 0.5, 0.0, 0.0, 0.0])
    found = score_divergence(scores.log(), targets)
    assert found[:3].tolist() == pytest.approx([0, 0.5 * math.log(4 / 3), math.log(2)], abs=1e-6)
    assert found.isfinite().all()


def test_a_new_class_counts_as_background_unless_it_is_known_to_be_absent():
    """The old model gives 1/2 to its class. The student gives that too, and 1/4 each to the new one and background."""
    logits, old_logits = torch.tensor([[2.0, 1, 1]]).log(), torch.zeros(1, 2)
    unknown, absent = (softmax_divergence(logits, old_logits, torch.tensor([[True, new]])) for new in (False, True))
    assert unknown == pytest.approx(0, abs=1e-6) and absent == pytest.approx(0.5 * math.log(2))


def test_features_are_compared_over_the_whole_pyramid_and_boxes_by_their_size():
    theirs = [torch.tensor([3.0]), torch.tensor([0.0, 4.0])]
    assert feature_distance([torch.tensor([4.0]), torch.tensor([2.0, 4.0])], theirs) == pytest.approx(5 / 25)
    teacher = torch.tensor([[10.0, 30], [0.1, 0.1]])
    assert box_distance(teacher + 0.5, teacher).tolist() == pytest.approx([1 / 20, 1])


def test_places_run_through_anchors_then_columns_then_rows_then_levels():
    level = torch.arange(8).view(1, 4, 1, 2)  # two anchors with two outputs each, in two columns
    assert by_place([level, level + 8], 2)[0, :5].tolist() == [[0, 2], [4, 6], [1, 3], [5, 7], [8, 10]]


def test_moments_and_their_gradient_are_autograds():
    network = nn.Module()
    network.backbone, network.with_neck = nn.BatchNorm2d(2).eval(), False
    network.backbone.running_mean += 2
    maps, weights = torch.randn(3, 2, 4, 5, requires_grad=True), torch.randn(2, 2)
    with recording_moments(network) as found:
        network.backbone(maps)
    plain = torch.stack([maps.mean((0, 2, 3)), maps.square().mean((0, 2, 3))])
    ours, theirs = (torch.autograd.grad((each * weights).sum(), maps)[0] for each in (found[0], plain))
    assert torch.allclose(found[0], plain, atol=1e-6) and torch.allclose(ours, theirs, atol=1e-6)
    assert stored_moments(network)[0].tolist() == [[2, 2], [5, 5]]


def test_the_gap_is_measured_in_the_wanted_deviations():
    """Mean 3 and deviation 6, where 1 and 2 are wanted: one deviation off, and three times as wide."""
    assert moment_gap(torch.tensor([[3.0], [45]]), torch.tensor([[1.0], [5]])) == pytest.approx(1 + 4, rel=1e-3)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(8, 200), st.integers(1, 40))
def test_a_collage_fills_its_frame_with_its_images(height, width, scale, side):
    images = [torch.full((3, side, 17), value, dtype=torch.uint8) for value in (10, 200)]
    made = collage(images, height, width, scale, flip=True)
    assert made.shape == (3, height, width) and set(made.round().unique().tolist()) <= {10, 200}


def test_a_photo_is_unlike_the_steps_only_well_outside_their_cloud():
    labelled = torch.tensor([[-1.0], [1.0]] * 10)
    assert unlike(labelled, torch.tensor([[0.0], [1.4], [-1.6], [9.0]])).tolist() == [False, False, True, True]
    assert not unlike(labelled[:2], torch.tensor([[9.0]])).any()


def test_dreams_fit_the_steps_length_and_take_the_groups_in_turn():
    groups, batch = [([0, 1], []), ([2], [])], BATCH * STEPS * 100**2 / 0.7
    short, long, endless = (planned_dreams(groups, 100, times * batch, 8 * BATCH) for times in (3.5, 5.5, 1e6))
    assert [(dream.classes, dream.number) for dream in short] == [([0, 1], 0), ([2], 0), ([0, 1], 1)]
    assert long[:3] == short and (len(long), len(endless)) == (5, 8) and endless[0].steps == STEPS
    assert [dream.steps for dream in planned_dreams(groups, 100, 1.01 * batch, 8 * BATCH)] == [STEPS // 2] * 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MMIKL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_of_others(folder, monkeypatch):
    monkeypatch.setenv("MMIKL_CACHE_MB", "1")
    images = np.ones(400_000, np.uint8)
    for age, key in enumerate("ab"):
        cache.keep(key, images)
        os.utime(folder / f"dreams-{key}.npz", (age, age))
    (folder / "mine.npz").write_bytes(bytes(2_000_000))
    assert np.array_equal(cache.recall("a"), images)
    cache.keep("c", images)
    assert sorted(path.name for path in folder.iterdir()) == ["dreams-a.npz", "dreams-c.npz", "mine.npz"]


def test_the_cache_can_be_off_damaged_or_unwritable(folder, monkeypatch, capsys):
    cache.keep("a", np.ones(9))
    cache.keep("b", np.ones(9))
    (folder / "dreams-a.npz").write_bytes((folder / "dreams-a.npz").read_bytes()[:100])
    assert cache.recall("a") is None and cache.recall("b") is not None
    monkeypatch.setenv("MMIKL_CACHE_MB", "0")
    cache.keep("c", np.ones(9))
    assert cache.recall("b") is None and not (folder / "dreams-c.npz").exists()
    monkeypatch.setenv("MMIKL_CACHE_MB", "lots")
    with pytest.raises(mmikl.InputError, match="MMIKL_CACHE_MB is 'lots'"):
        cache.recall("b")
    monkeypatch.delenv("MMIKL_CACHE_MB")
    monkeypatch.setenv("MMIKL_CACHE", str(folder / "dreams-b.npz"))
    cache.keep("d", np.ones(9))
    assert "cannot be kept" in capsys.readouterr().err
