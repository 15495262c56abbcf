import numpy as np
import pytest
import torch

from mmikl import InputError
from mmikl.core.label_space import LabelSpace
from mmikl.formats.mpii import KEYPOINTS
from mmikl.pose.methods import association
from mmikl.pose.methods.association import Triple
from mmikl.pose.methods.association_net import REACH, AssociationNet, within_reach
from mmikl.pose.methods.templates import TEMPLATES

LINE = dict(a=(0, 0), b=(10, 0), c=(14, 0), x=(1, 0), y=(8, 0), z=(13, 0))


def chosen(template, old, new, count=1):
    labels = LabelSpace((tuple(old), tuple(new)))
    triples = association.tightest_triples(association.template_distances(template, labels), len(old), count)
    return [triple.describe(labels) for triple in triples]


def test_the_tightest_triple_wins_not_the_nearest_point():
    """The spans are a: 1 + 8, b: 2 + 3, c: 1 + 6."""
    assert chosen(LINE, "abc", "xyz", count=2) == ["y and z predict b", "z and y predict c"]


def test_a_single_new_keypoint_is_joined_by_an_old_one():
    assert chosen(LINE, "abc", "z") == ["z and b predict c"]
    assert chosen(LINE, "a", "z") == []


def test_on_mpii_shoulder_and_wrist_predict_the_elbow_between_them():
    assert set(TEMPLATES["mpii"]) == set(KEYPOINTS)
    old, new = ["left_elbow", "right_knee"], ["left_shoulder", "left_wrist", "head_top"]
    assert chosen("mpii", old, new) == ["left_wrist and left_shoulder predict left_elbow"]


def test_keypoints_that_are_never_seen_together_form_no_triple():
    assert association.tightest_triples(np.array([[0, 1, np.inf], [1, 0, 1], [np.inf, 1, 0]]), 1) == []


def test_random_triples_follow_the_seed_and_reach_every_target():
    def draw(seed):
        return association.tightest_triples(association.random_distances(6, seed), 3)[0]

    assert draw(5) == draw(5)
    assert {draw(seed).target for seed in range(30)} == {0, 1, 2}
    assert all(min(draw(seed)[1:]) >= 3 for seed in range(30))


def test_a_step_takes_the_named_triples_that_it_completes():
    labels = LabelSpace((("a", "b", "c"), ("x", "y")))
    named = [("b", "c", "a"), ("a", "x", "b"), ("x", "later", "a")]
    assert association.named_triples(named, labels) == [Triple(target=1, first=3, second=0)]
    with pytest.raises(InputError, match="must be an old keypoint"):
        association.named_triples([("a", "x", "y")], labels)
    with pytest.raises(InputError, match="None of KANet's triples"):
        association.named_triples([("x", "typo", "a")], labels)


def spot(*cells):
    maps = torch.zeros(1, len(cells), 8, 64)
    for index, cell in enumerate(cells):
        maps[0, index, 4, cell] = 1
    return maps


def test_reach_is_exactly_how_far_the_network_carries_a_source():
    torch.manual_seed(0)
    net, features = AssociationNet(4).eval(), torch.rand(1, 4, 8, 64)
    torch.nn.init.ones_(net.layers[-1].weight)
    moved = (net(features, spot(20, 20)) - net(features, 0 * spot(20, 20))).abs().amax((0, 1, 2)) > 0
    assert moved.nonzero().flatten().tolist() == list(range(20 - REACH, 20 + REACH + 1))
    assert within_reach(spot(20, 60), spot(20 + REACH))
    assert not within_reach(spot(20, 60), spot(20 + REACH + 1))


def test_a_gaussians_far_tails_count_as_zero():
    net, features = AssociationNet(4), torch.rand(1, 4, 8, 64)
    seen = []
    net.layers.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    net(features, spot(20, 30) + 1e-40)
    assert seen[0].abs().amax(1).count_nonzero() == 2
