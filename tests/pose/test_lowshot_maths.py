import math
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.core.splits import few_shots, hold_out
from mmikl.pose import Guess, Scene, WeighKeypoints
from mmikl.pose.dataset import label_weights
from mmikl.pose.lowshot import Shape
from mmikl.pose.lowshot.cc2d_net import agreement, matching_loss, training_pair
from mmikl.pose.lowshot.crops import Crops, cell_centres, peak_of
from mmikl.pose.lowshot.dino import whitening
from mmikl.pose.lowshot.shape import carried

BOX = Box(0, 0, 100, 100)


def scene_with(old, box=BOX, path=Path("none.png")):
    instances = [(ImageRecord(path.name, path), Instance("", box))] * len(old)
    return Scene(instances, ["new"], old, torch.full((len(old), 1, 3), torch.nan), 1.0, torch.device("cpu"))


@given(st.floats(-3, 3), st.floats(0.2, 5), st.integers(0, 99))
def test_a_point_follows_any_similarity_of_its_anchors_whatever_their_weights(angle, scale, seed):
    torch.manual_seed(seed)
    anchors, points = torch.randn(5, dtype=torch.cdouble), torch.randn(3, dtype=torch.cdouble)
    turn = scale * complex(math.cos(angle), math.sin(angle))
    found = carried(points, anchors, turn * anchors[None] + 7j, torch.rand(1, 3, 5).double() + 0.01)
    assert torch.allclose(found[0], turn * points + 7j)


def test_shape_goes_by_the_near_and_the_confident_old_keypoints():
    first = torch.tensor([[10, 10, 1], [14, 10, 1], [10, 14, 1], [90, 90, 1], [12, 13, 1.0]])
    second = first + torch.tensor([20, 0, 0])
    second[3, :2], second[4] = torch.tensor([90, 90]), torch.tensor([50, 50, 0])
    labeller = Shape()
    labeller.look(scene_with(torch.stack([first, second])))
    guess = labeller.locate(torch.tensor([[[12, 12.0]], [[torch.nan] * 2]]), None)
    assert guess.points[1, 0].tolist() == pytest.approx([32, 12], abs=0.5)


def test_with_no_confident_old_keypoint_shape_goes_by_the_box():
    labeller = Shape()
    labeller.look(scene_with(torch.tensor([[[5, 5, 0.0]], [[70, 20, 0]]])))
    guess = labeller.locate(torch.tensor([[[30, 40.0]], [[torch.nan] * 2]]), None)
    assert guess.points[1, 0].tolist() == pytest.approx([30, 40]) and 0 < guess.confidence[1, 0] < 1


def test_two_guesses_fuse_by_their_precisions_and_fill_each_others_gaps():
    scene = scene_with(torch.zeros(1, 0, 3))
    one = Guess.gaussian(torch.tensor([[[0, 0.0], [torch.nan] * 2]]), torch.tensor([[3.0, 3]]), scene)
    other = Guess.gaussian(torch.tensor([[[25, 0.0], [1, 2]]]), torch.tensor([[4.0, 4]]), scene)
    fused = one.fused(other, scene)
    assert fused.points.flatten().tolist() == pytest.approx([9, 0, 1, 2])
    assert fused.spread[0].tolist() == pytest.approx([2.4, 4])
    assert fused.confidence[0, 1].item() == pytest.approx(1 - math.exp(-0.5))  # one deviation, in two dimensions


def test_a_second_peak_lowers_the_confidence_and_does_not_move_the_point():
    places = torch.tensor([[0, 0.0], [2, 0], [50, 0]])
    point, _, confidence = peak_of(torch.tensor([[0.45, 0.15, 0.4]]), places, tolerance=4)
    assert point[0].tolist() == pytest.approx([0.5, 0]) and confidence.item() == pytest.approx(0.6)


@pytest.mark.parametrize("size", [(32, 64), (200, 100)])
def test_a_dot_in_a_crop_leads_back_to_its_pixel_unless_the_prior_prefers_another(size, tmp_path):
    image = np.zeros((120, 160, 3), np.uint8)
    cv2.circle(image, (61, 47), 2, (255, 255, 255), -1)
    cv2.circle(image, (90, 70), 2, (220, 220, 220), -1)
    cv2.imwrite(str(tmp_path / "dots.png"), cv2.GaussianBlur(image, (0, 0), 2))
    scene = scene_with(torch.zeros(1, 0, 3), Box(30, 20, 80, 90), tmp_path / "dots.png")
    crops = Crops(scene, size)
    logits = [3 * (crops.pixels(0)[:1] + 1e-6).log()]
    assert crops.located(logits, None).points[0, 0].tolist() == pytest.approx([61, 47], abs=0.4)
    prior = Guess.gaussian(torch.tensor([[[88, 70.0]]]), torch.tensor([[10.0]]), scene)
    assert crops.located(logits, prior).points[0, 0].tolist() == pytest.approx([90, 70], abs=0.4)


def test_a_map_does_not_draw_in_a_point_that_the_prior_puts_beyond_its_edge():
    scene = scene_with(torch.zeros(1, 0, 3))
    prior = Guess.gaussian(torch.tensor([[[50, 130], [50, 99.0], [50, 50]]]), torch.full((1, 3), 2.0), scene)
    guess = Crops(scene, (100, 100)).located([torch.zeros(3, 100, 100)], prior)
    assert guess.points[0, 0].tolist() == [50, 130] and guess.confidence[0, 1] < 0.7 * guess.confidence[0, 2]


def test_whitening_evens_out_the_large_variances():
    torch.manual_seed(0)
    features = torch.randn(20_000, 2) * torch.tensor([3, 1]) + 5
    mean, matrix = whitening(features)
    assert ((features - mean) @ matrix).var(0).tolist() == pytest.approx([1 / 2.5, 9 / 10.5], rel=0.03)


def test_a_training_pair_tracks_its_points(monkeypatch):
    monkeypatch.setattr("mmikl.pose.lowshot.cc2d_net._LIGHT", 0)
    torch.manual_seed(0)
    places = cell_centres(64, 128).permute(2, 0, 1)
    images = torch.cat([places / 2 + 0.5, torch.zeros(1, 64, 128)]).expand(8, -1, -1, -1)
    views, points, truth = training_pair(images, 20)
    seen = torch.nn.functional.grid_sample(views, points[:, None], align_corners=False)[:, :2, 0].transpose(1, 2)
    inside = (truth.abs() < 0.9).all(2)
    assert inside.sum() > 80 and torch.allclose(2 * seen[inside] - 1, truth[inside], atol=1e-3)


def test_the_loss_covers_the_coarsest_map_and_eleven_cells_either_way_of_the_others():
    maps, centre = [torch.ones(1, 1, 30, 30), torch.ones(1, 1, 60, 60)], torch.zeros(1, 1, 2)
    assert matching_loss(maps, maps, centre, centre).item() == pytest.approx(math.log(900) + math.log(23 * 23))
    maps[0][0, 0, 15, 15] = 1.5  # a logit 5 above the others
    expected = math.log(1 + 899 * math.exp(-5)) + math.log(23 * 23)
    assert matching_loss(maps, maps, centre, centre).item() == pytest.approx(expected, rel=1e-5)


def test_the_levels_cosines_are_clamped_and_multiplied():
    coarse, fine = torch.full((1, 1, 1), 0.5), torch.tensor([[[0.8, -0.6], [0.2, 1]]])
    assert agreement([torch.ones(1, 1)] * 2, [coarse, fine]).flatten().tolist() == pytest.approx([0.4, 0, 0.1, 0.5])


def labels_of(*points):
    images = (
        ImageRecord(f"{chr(97 + i)}.png", Path(str(i)), instances=(Instance("x", BOX, p),))
        for i, p in enumerate(points)
    )
    return Labels("test", tuple(images), ("x",), ("a", "b"))


def test_a_predicted_point_weighs_by_its_confidence_and_less_than_a_true_one():
    labels = labels_of(dict(a=Point(1, 1)), dict(a=Point(1, 1, 2, 1.7), b=Point(1, 1, 2, 0.5)))
    assert label_weights(labels, ["old", "a", "b"], 0.5) * 7 / 12 == pytest.approx(
        np.array([[0, 1, 0], [0, 0.5, 0.25]])
    )


def test_worthless_guesses_do_not_blow_up_a_true_points_weight():
    labels = labels_of(dict(a=Point(1, 1)), *[dict(a=Point(1, 1, 2, 0.02))] * 50)
    assert label_weights(labels, ["a"], 0.5)[:2, 0] == pytest.approx([10, 0.1])


def test_the_weights_are_flipped_with_their_points():
    sample = dict(keypoint_weights=np.ones((1, 3)), label_weights=np.array([1, 2, 3]), flip_indices=[0, 2, 1])
    assert WeighKeypoints()(sample | dict(flip=True))["keypoint_weights"].tolist() == [[1, 3, 2]]
    assert WeighKeypoints()(sample | dict(flip=False))["keypoint_weights"].tolist() == [[1, 2, 3]]


def test_a_factor_stays_with_its_output_in_a_flip():
    sample = dict(keypoint_weights=np.ones((1, 3)), label_weights=np.array([1, 2, 3]), flip_indices=[0, 2, 1])
    assert WeighKeypoints([1, 1, 10])(sample | dict(flip=True))["keypoint_weights"].tolist() == [[1, 3, 20]]


@given(st.integers(0, 99))
def test_only_true_labels_are_held_out_and_complete_images_are_the_shots(seed):
    whole, half, guessed = dict(a=Point(1, 1), b=Point(2, 2)), dict(a=Point(1, 1)), dict(a=Point(1, 1, 2, 0.9))
    val = hold_out(labels_of(*[whole] * 4, *[guessed] * 12), 0.5, seed)[1]
    assert len(val.images) == 2 and not any(image.model_labelled for image in val.images)
    few, rest = few_shots(labels_of(half, whole, half, whole, half), 2, seed)
    assert [image.name for image in few.images] == ["b.png", "d.png"]
    assert [instance for _, instance in rest.instances()] == [Instance("x", BOX)] * 3
