"""Boxes for the subjects of several keypoint files."""

from pathlib import Path

import pytest

from mmikl.annotations.merging import merged
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.core.console import collected_notes
from mmikl.pose import framing
from mmikl.tasks.data import Framing

LEFT, RIGHT = Box(0, 0, 100, 100), Box(200, 0, 100, 100)


def one_image(source, instances):
    names = tuple(dict.fromkeys(name for each in instances for name in each.points))
    return Labels(source, (ImageRecord("x", Path("x"), (300, 100), instances=tuple(instances)),), ("pig",), names)


def marks(source, *subjects):
    return one_image(source, [Instance("pig", None, {n: Point(x, 50) for n, x in each.items()}) for each in subjects])


@pytest.fixture
def framed(monkeypatch):
    """Gives the x of the points that end in each detected box, and the notes."""

    def run(*files, boxes=(LEFT, RIGHT)):
        found = one_image("boxes", [Instance("pig", box, score=0.9) for box in boxes])
        monkeypatch.setattr(framing, "detected", lambda *_: found)
        with collected_notes(quietly=True) as notes:
            instances = framing.framed(merged(files), None, Framing(detector=object())).images[0].instances
        return {i.box: {name: point.x for name, point in i.points.items()} for i in instances}, " ".join(notes)

    return run


def test_the_marks_of_three_files_in_one_box_are_one_subject(framed):
    found, said = framed(
        marks("a", dict(snout=10), dict(snout=210)),
        marks("b", dict(tail=290), dict(tail=90)),
        marks("c", dict(ear=220)),
    )
    assert found == {LEFT: dict(snout=10, tail=90), RIGHT: dict(snout=210, tail=290, ear=220)}
    assert "joining 3 instances" in said and "leaving out" not in said


def test_two_subjects_of_one_file_are_never_joined(framed):
    found, said = framed(marks("a", dict(snout=45), dict(tail=90)), marks("b", dict(ear=250)))
    assert found == {LEFT: dict(snout=45), RIGHT: dict(ear=250)} and "leaving out 1" in said


def test_a_point_is_not_overwritten_by_another_subjects(framed):
    found, said = framed(marks("a", dict(snout=40), dict(snout=210)), marks("b", dict(snout=90)))
    assert found == {LEFT: dict(snout=40), RIGHT: dict(snout=210)} and "leaving out 1" in said


def test_marks_that_lie_in_two_boxes_are_not_joined_and_keep_a_box_each(framed):
    beside = Box(60, 0, 100, 100)
    files = marks("a", dict(snout=85)), marks("b", dict(tail=155), dict(tail=250))
    found, _ = framed(*files, boxes=(LEFT, beside, RIGHT))
    assert found == {LEFT: dict(snout=85), beside: dict(tail=155), RIGHT: dict(tail=250)}


@pytest.mark.parametrize(("category", "box"), [("dog", None), ("pig", Box(30, 40, 30, 30))])
def test_another_kind_of_subject_or_one_with_its_own_box_is_not_joined(category, box, framed):
    small = one_image("a", [Instance(category, box, dict(snout=Point(48, 50)))])
    found, said = framed(small, marks("b", dict(tail=90), dict(tail=250)))
    assert found == {LEFT: dict(snout=48), RIGHT: dict(tail=250)} and "leaving out 1" in said
