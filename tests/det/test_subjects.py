"""A detector's labels from keypoint labels."""

from dataclasses import replace
from pathlib import Path

import pytest

import mmikl
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.det.subjects import subject_boxes


def animal(*places, kind="pig", box=None):
    return Instance(kind, box, {f"{kind}{index}": Point(*place) for index, place in enumerate(places)})


def labels(*images):
    records = (ImageRecord(f"{at}.png", Path(), (300, 200), instances=own) for at, own in enumerate(images))
    return Labels("farm", tuple(records), ("pig", "cow"), ("pig0", "pig1", "cow0", "cow1"))


def test_a_box_has_a_margin_and_a_least_side_and_stays_in_the_image(capsys):
    pigs = animal((100, 50), (200, 90)), animal((2, 100), (102, 100)), animal((5, 5), box=Box(1, 2, 30, 40))
    made = subject_boxes(labels(pigs, ()))
    assert [each.box for _, each in made.instances()] == [(95, 45, 110, 50), (0, 92, 107, 16), (1, 2, 30, 40)]
    assert made.names == ("pig", "cow") and not any(each.points for _, each in made.instances())
    assert len(made.images) == 1 and "nothing marked: '1.png'" in capsys.readouterr().err


def test_an_empty_image_is_a_negative_where_the_file_has_boxes():
    assert len(subject_boxes(labels((animal((5, 5), box=Box(1, 2, 30, 40)),), ())).images) == 2


def test_an_image_was_searched_for_the_subjects_whose_points_it_was_searched_for():
    both = labels((animal((10, 10), (50, 50)),), (animal((10, 10), (50, 50), kind="cow"),))
    images = (replace(image, searched=frozenset(image.names)) for image in both.images)
    assert [image.searched for image in subject_boxes(replace(both, images=tuple(images))).images] == [{"pig"}, {"cow"}]


def test_one_point_on_each_subject_is_refused():
    with pytest.raises(mmikl.InputError, match="one point on each subject"):
        subject_boxes(labels((animal((5, 5)), animal((50, 50)))))


@pytest.mark.slow
def test_check_plans_the_detector_and_a_task_that_does_not_fit_is_refused(figures):
    planned = mmikl.check(figures.legs, task="det", arch="tiny")
    assert (planned.counts, planned.refusal) == ({"figure": 12}, None)
    assert "Use one of" in mmikl.check(figures.legs, task="boxes").refusal
    config = str(Path(__file__).parents[2] / "configs/small/rtmpose_r18.py")
    assert "is for 'pose'" in mmikl.check(figures.legs, task="det", arch=config).refusal
