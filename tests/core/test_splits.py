from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmikl import InputError
from mmikl.annotations.records import ImageRecord, Instance, Labels, Look, Point
from mmikl.core.splits import group_names, hold_out, split_steps
from mmikl.core.trained_images import TrainedImages


def labelled(*marks):
    images = tuple(
        ImageRecord(str(i), Path(str(i)), instances=(Instance("thing", points=dict.fromkeys(names, Point(1, 1))),))
        for i, names in enumerate(marks)
    )
    return Labels("labels", images, ("thing",), tuple("abc"))


def files(labels):
    return {image.name for image in labels.images}


@given(st.integers(0, 1000))
def test_holding_out_keeps_the_only_example_of_a_label(seed):
    labels = labelled("abc", *["ab"] * 9)
    training, validation = hold_out(labels, 0.5, seed)
    assert "0" in files(training)
    assert len(validation.images) == 5
    assert files(training) ^ files(validation) == files(labels)


def looked_at(labels):
    images = (replace(image, look=Look(image.name.encode().ljust(8), b"")) for image in labels.images)
    return replace(labels, images=tuple(images))


@pytest.mark.parametrize("new", ["b", "ab", "a"])
@pytest.mark.parametrize(("spared", "from_old_file"), [(30, 10), (10, 10), (5, 5)])
@given(seed=st.integers(0, 1000))
def test_an_old_file_gives_its_share_from_the_old_models_hold_out_and_a_new_one_no_more_than_its_own(
    spared, from_old_file, new, seed
):
    labels = looked_at(labelled(*["a"] * 100, *[new] * 20))
    images = tuple(replace(image, searched=frozenset(image.instances[0].points)) for image in labels.images)
    seen = TrainedImages.of(images[spared:100], images[:spared])
    numbers = list(map(int, files(hold_out(replace(labels, images=images), 0.1, seed, compared=["a"], seen=seen)[1])))
    assert sum(n < spared for n in numbers) == from_old_file and sum(n >= 100 for n in numbers) == 2
    assert len(numbers) == from_old_file + 2


@pytest.mark.parametrize(("compared", "spared"), [(["a"], 0), (["a"], 4), (["a"], 100), ([], 10)])
def test_the_old_models_images_change_no_hold_out_where_avoiding_them_is_of_no_use(compared, spared):
    labels = looked_at(labelled(*["ab"] * 120))
    seen = TrainedImages.of(labels.images[spared:100], labels.images[:spared])
    assert hold_out(labels, 0.1, 0, compared=compared, seen=seen) == hold_out(labels, 0.1, 0)


def test_an_image_that_a_later_step_trained_on_is_no_longer_spared():
    one, other = looked_at(labelled("a", "a")).images
    seen = TrainedImages.of(held_out=[one, other]) | TrainedImages.of([one])
    assert (seen.spared(one), seen.spared(other), one in seen, other in seen) == (False, True, True, False)


def test_too_few_images_hold_nothing_out():
    labels = labelled(*["abc"] * 9)
    assert hold_out(labels, 0.1, 0) == (labels, None)


@given(st.integers(0, 1000))
def test_disjoint_steps_share_no_image_and_see_only_their_labels(seed):
    first, second = split_steps(labelled(*["abc"] * 10), [("b",), ("c", "a")], disjoint=True, seed=seed)
    assert (len(first.images), len(second.images), files(first) & files(second)) == (5, 5, set())
    assert {frozenset(i.points) for _, i in first.instances()} == {frozenset("b")}
    assert second.keypoints == ("c", "a")


def test_shared_steps_get_every_image_that_has_one_of_their_labels():
    first, second = split_steps(labelled("a", "abc", "c"), [("a",), ("b", "c")], disjoint=False, seed=0)
    assert (files(first), files(second)) == ({"0", "1"}, {"1", "2"})


def test_counted_groups_are_drawn_by_seed_from_the_rest():
    draws = [group_names("abcdefgh", [["c", "a"], 4, 2], seed) for seed in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]
    assert draws[0][0] == ("c", "a")
    assert sorted(name for group in draws[0] for name in group) == list("abcdefgh")


@pytest.mark.parametrize("steps", [[["x"]], [["a"], ["a"]], [["a"], 3], [["a"], []], []])
def test_impossible_groups_are_refused(steps):
    with pytest.raises(InputError):
        group_names("abc", steps, 0)


@pytest.mark.parametrize("seed", range(3))
def test_video_frames_are_held_out_in_runs_and_photos_one_by_one(seed):
    def held(size):
        order = [*range(0, 200, 2), *range(1, 200, 2)]
        images = (ImageRecord(f"run/frame{n}.png", Path(), size(n), instances=(Instance("cat"),)) for n in order)
        names = (image.name for image in hold_out(Labels("", tuple(images), ("cat",)), 0.1, seed)[1].images)
        return {int(name[9:-4]) for name in names}

    frames, photos = held(lambda n: (64, 48)), held(lambda n: (64, 48 + n))
    assert len(frames) == len(photos) == 20
    assert sum(n + 1 not in frames for n in frames) <= 2 < 10 < sum(n + 1 not in photos for n in photos)
