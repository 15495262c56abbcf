"""The environment, the library and the loss, on small worked cases."""

from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.cgcrl import CgMtQ, LandmarkEnvironment, PromptLibrary, ReplayMemory, images
from mmikl.cgcrl.agent import Found, correlation
from mmikl.cgcrl.cmrm import SelfLabels, pasted
from mmikl.cgcrl.environment import within
from mmikl.cgcrl.episodes import random_episodes
from mmikl.cgcrl.hook import EpisodeHook
from mmikl.cgcrl.learner import IncrementalLandmarkAgent, bellman_targets
from mmikl.cgcrl.pictures import Album, Picture, View
from mmikl.core.splits import cropped
from mmikl.tasks.data import Framing

LEFT, RIGHT, UP, DOWN = range(4)
CPU = torch.device("cpu")
RULES = LandmarkEnvironment(strides=(4, 2), moves=(5, 1), crop=4, history=2, budget=12)


def picture(*points, seed=0):
    """40 wide and 30 high."""
    generator = torch.Generator().manual_seed(seed)
    levels = [torch.randint(1, 256, shape, generator=generator, dtype=torch.uint8) for shape in ((15, 20), (30, 40))]
    return Picture(levels, torch.tensor([40.0, 30]), torch.zeros(2, 2), torch.tensor(points))


ALBUM = Album([picture((23.0, 14.0))], RULES.strides, CPU)


def agent_at(x, y):
    zero = torch.zeros(1, dtype=torch.long)
    return RULES.placed(zero, zero, zero, torch.tensor([[x, y]], dtype=torch.float32))


def walked(agents, *actions):
    for action in actions:
        assert not agents.done
        agents = RULES.step(ALBUM, agents, torch.tensor([action]))
    return agents


@pytest.mark.parametrize(
    ("start", "action", "end", "reward"),
    [
        ((10, 14), RIGHT, (15, 14), 1),
        ((10, 14), LEFT, (5, 14), -1),
        ((11, 14), UP, (11, 9), (12 - 13) / 5),
        ((20, 14), RIGHT, (25, 14), (3 - 2) / 5),
        ((23, 27), DOWN, (23, 27), -1),
        ((3, 14), LEFT, (3, 14), -1),
    ],
)
def test_the_reward_is_the_gain_over_the_moves_length_and_minus_one_at_the_border(start, action, end, reward):
    agents = agent_at(*start)
    after, blocked = RULES.moved(ALBUM, agents, torch.tensor([action]))
    assert after[0].tolist() == list(end) and blocked.item() == (start == end)
    assert RULES.rewards(agents, after, blocked, ALBUM.points).item() == pytest.approx(reward)


def test_a_turned_agent_moves_as_it_sees_and_its_window_is_a_border():
    agents = agent_at(10, 14)._replace(turn=torch.tensor([[0, 2.0]]), window=torch.tensor([[0, 5, 40, 30.0]]))
    assert RULES.moved(ALBUM, agents, torch.tensor([RIGHT]))[0].tolist() == [[10, 24]]
    assert RULES.moved(ALBUM, agents, torch.tensor([LEFT]))[1].item()


def test_oscillation_leads_one_level_finer_and_then_ends():
    agents = walked(agent_at(20, 14), RIGHT, LEFT, RIGHT)
    assert agents.level.item() == 0
    agents = walked(agents, LEFT)
    assert agents.level.item() == 1 and agents.position.tolist() == [[22.5, 14]] and RULES.on_target(ALBUM, agents)
    agents = walked(agents, DOWN, UP, DOWN, UP)
    assert agents.done and agents.position.tolist() == [[22.5, 14.5]]


def test_pressing_on_the_border_counts_as_oscillation():
    assert walked(agent_at(3, 14), LEFT, LEFT).level.item() == 1


def test_the_budget_ends_a_walk_that_never_returns():
    assert walked(agent_at(1, 1), *[RIGHT] * 7, *[DOWN] * 5).done


def test_a_state_is_the_last_crops_with_nothing_beyond_the_border():
    level = picture((0.0, 0.0)).levels[0].float()
    now, before = RULES.states(ALBUM, walked(agent_at(4, 15), RIGHT))[0]
    assert torch.equal(now, level[4:11:2, 1:8:2])
    assert torch.equal(before[:, 1:], level[4:11:2, 1:6:2]) and not before[:, 0].any()


def test_a_mark_lies_at_its_point_on_every_level(tmp_path):
    image = np.zeros((200, 300), np.uint8)
    cv2.imwrite(str(tmp_path / "a.png"), cv2.circle(image, (170, 90), 12, 255, -1))
    view = View.of(ImageRecord("a.png", tmp_path / "a.png", (300, 200)), Box(100.5, 20, 500, 150), zoom=0.4)
    seen = view.picture((4, 1), torch.tensor([[170, 90.0], [50, 90]]))
    assert seen.points[0].tolist() == pytest.approx([28.2, 28.2]) and seen.points[1].isnan().all()
    assert view.to_image(seen.points[0]).tolist() == pytest.approx([170, 90])
    for level, cell in zip(seen.levels, (2, 0.5), strict=True):
        moments = cv2.moments(level.numpy() - 1)
        centre = [(moments[key] / moments["m00"] + 0.5) * cell for key in ("m10", "m01")]
        assert centre == pytest.approx([28.2, 28.2], abs=0.15)


@given(st.floats(0, 40), st.floats(0, 30))
def test_a_prompt_is_what_an_agent_sees_on_the_landmark_in_its_picture_or_where_it_is_pasted(x, y):
    source, library = picture((x + 0.013, y + 0.017) if x < 39 and y < 29 else (9.1, 9.1)), PromptLibrary(1, RULES, 2)
    library.add(0, [source], torch.Generator())
    ground, cells = picture((1.0, 1.0), seed=1), torch.tensor([[2.0], [1]])
    copy = pasted(library.pictures(0)[0], 0, ground, torch.tensor([20.0, 15]), cells, reach=6)
    assert copy.points[0].tolist() == pytest.approx([20, 15], abs=0.51)
    for shown, levels in ((source, (0, 1)), (copy, (1,))):
        for level in levels:
            agents = agent_at(*shown.points[0])._replace(level=torch.tensor([level]))
            seen, prompt = RULES.states(Album([shown], RULES.strides, CPU), agents)[0, 0], library.crops()[0, 1, level]
            assert torch.equal(seen * (prompt > 0), prompt) and prompt.any()


def test_an_episode_seeks_a_labelled_landmark_that_its_window_shows():
    torch.manual_seed(0)
    unknown = (torch.nan, torch.nan)
    album = Album([picture((2.0, 28.0), unknown, unknown), picture(unknown, (39.0, 1.0), unknown)], RULES.strides, CPU)
    agents = random_episodes(RULES, album, prompts=3, count=300)
    assert torch.equal(agents.landmark, agents.picture) and set(agents.prompt.tolist()) == {0, 1, 2}
    for places in (album.points[agents.picture, agents.landmark], agents.position):
        assert within(places, RULES.bounds(album, agents) + torch.tensor([-1, -1, 1, 1]) * 1e-4).all()


def test_the_memory_keeps_the_latest_moves():
    memory = ReplayMemory(capacity=3)
    for x in range(5):
        memory.store(agent_at(x, 0), torch.tensor([10 * x]))
    agents, actions = memory.sample(200)
    assert set(actions.tolist()) == {20, 30, 40} and torch.equal(10 * agents.position[:, 0].long(), actions)


def test_the_target_takes_the_lagged_value_of_the_chosen_action():
    lagged, online = torch.tensor([[1, 4, 2, 0.0]]), torch.tensor([[0, 0, 9, 0.0]])
    assert bellman_targets(torch.tensor([0.5]), lagged, lagged, 0.9).item() == pytest.approx(4.1)
    assert bellman_targets(torch.tensor([0.5]), lagged, online, 0.9).item() == pytest.approx(2.3)


def learner(**options):
    """It values left, right, up and down at 1, -1, 0 and 0 everywhere, and its lagged network at 3, 3, 5 and 1."""
    parts = dict(
        environment=dict(type="mmikl.LandmarkEnvironment", **vars(RULES)),
        network=dict(type="mmikl.CgMtQ", width=1, features=4),
        library=dict(type="mmikl.PromptLibrary", prompts=2),
        memory=dict(type="mmikl.ReplayMemory", capacity=200),
    )
    model = IncrementalLandmarkAgent(dict(labels=["abc"]), landmarks="abc", zoom=1, **parts, **options)
    model.world = model.album([picture((23.0, 14.0), (5.0, 14.0), (torch.nan, torch.nan))])
    model.prompts, last = torch.rand(3, 2, 2, 4, 4), model.network.head[-1]
    last.weight.data.zero_()
    last.bias.data = torch.tensor([1.0, 0, 0, 2, -2])
    model.lag(model.network.state_dict())
    last.bias.data = torch.tensor([0.0, 1, -1, 0, 0])
    return model


@pytest.mark.parametrize(("double", "loss"), [(False, (6 + 4) / 2), (True, (4.2 + 2.2) / 2)])
def test_a_move_teaches_about_every_labelled_landmark_in_sight_by_the_lagged_values(double, loss):
    """A move to the right gains 1 for a and -1 for b. The targets are 5.5 and 3.5, or 3.7 and 1.7 by Double DQN."""
    model = learner(double=double)
    model.memory.store(agent_at(10, 14), torch.tensor([RIGHT]))
    assert model(torch.zeros(1), mode="loss")["loss_q"].item() == pytest.approx(loss)


@pytest.mark.parametrize(("epsilon", "actions"), [(0, {LEFT}), (1, {LEFT, RIGHT, UP, DOWN})])
def test_an_agent_takes_its_best_move_unless_it_explores(epsilon, actions):
    torch.manual_seed(0)
    model = learner(agents=100)
    model.agents = random_episodes(RULES, model.world, prompts=2, count=100)
    model.explore(epsilon)
    assert set(model.memory.sample(500)[1].tolist()) == actions


def test_the_lagged_network_and_epsilon_are_reset_together():
    events, hook = [], EpisodeHook(lag=2, epsilon=0.1, exploration=0.5)
    model = SimpleNamespace(network=torch.nn.Identity(), lag=lambda _: events.append("lag"), explore=events.append)
    for iteration in range(6):
        hook.before_train_iter(SimpleNamespace(model=model, iter=iteration, max_iters=8), 0)
    assert events == ["lag", 1, 1, "lag", 0.5, 0.5, "lag", 0.1, 0.1]


def test_the_run_that_matches_its_prompt_best_gives_the_place():
    matches, ends = torch.tensor([0.2, 0.9]).view(1, 1, 2, 1), torch.tensor([[10.0, 10], [25, 15]]).view(1, 1, 2, 1, 2)
    found = learner()._combined(matches, ends, torch.tensor([[40.0, 30]]))
    assert found.positions.tolist() == [[[25, 15]]]
    assert found.scores.item() == pytest.approx((0.9 / 2) ** 2)  # one of the two runs ends there


def test_the_previous_network_labels_what_it_is_sure_of_and_no_label_gives_way():
    unknown = (torch.nan, torch.nan)
    found = Found(torch.tensor([[[1.0, 2], [3, 4], [5, 6]]]), torch.tensor([[0.9, 0.1, 0.9]]), None)
    step = SimpleNamespace(teacher=SimpleNamespace(find=lambda _: found), labels=SimpleNamespace(old="abc"))
    (result,) = SelfLabels().augmented(step, [picture(unknown, unknown, (7.0, 8.0), (9.0, 9.0))], None)
    assert result.points.nan_to_num(-1).tolist() == [[1, 2], [-1, -1], [7, 8], [9, 9]]


def test_correlation_ignores_brightness_and_what_is_not_shown():
    crop = torch.tensor([[1, 2, 3.0], [4, 9, 5]])
    other = 3 * crop + 7
    other[0, 0] = 0
    assert correlation(crop, other).item() == pytest.approx(1) and correlation(crop, 20 - crop) == pytest.approx(-1)


@pytest.mark.parametrize("crop", [16, 24, 45])
def test_the_network_takes_any_crop_and_gives_each_prompt_its_own_values(crop):
    torch.manual_seed(0)
    network = CgMtQ(crop, history=2)
    values = network(255 * torch.rand(3, 2, crop, crop), network.embedded(255 * torch.rand(3, 7, crop, crop)))
    assert values.shape == (3, 7, 4) and values.std(1).min() > 1e-3


@given(st.integers(0, 999))
def test_a_crop_is_seeded_and_keeps_just_the_points_that_it_shows(seed):
    points = {f"{x} {y}": Point(x, y) for x in range(5, 200, 20) for y in range(5, 100, 20)}
    image = ImageRecord("a.png", Path("a.png"), (200, 100), instances=(Instance("", None, points),))
    labels = Labels("", (image,), keypoints=tuple(points))
    part = cropped(labels, (0.5, 0.7), seed)
    (instance,) = part.images[0].instances
    left, top, right, bottom = instance.box.corners
    assert 100 <= right - left <= 140 and 50 <= bottom - top <= 70 and min(left, top, 200 - right, 100 - bottom) >= 0
    assert set(instance.points) == {name for name, p in points.items() if left <= p.x < right and top <= p.y < bottom}
    assert part == cropped(labels, (0.5, 0.7), seed)


def test_tight_boxes_of_several_subjects_get_a_margin_and_set_the_scale():
    def subject(x):
        return Instance("", Box(x, 100, 80, 40), dict(p=Point(x, 100), q=Point(x + 80, 140), r=Point(x, 140, 2, 0.1)))

    image = ImageRecord("a.png", Path("a.png"), (2000, 1500), instances=(subject(100), subject(500)))
    usable = images.usable(Labels("", (image,), keypoints=("p", "q", "r")), None, Framing())
    assert usable.images[0].instances[0].box == (80, 80, 120, 80) and usable.labelled_names == ("p", "q")
    assert images.traits(usable)["side"] == 120
