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


@pytest.fixture(params=["--detector", "--boxes"])
def framed(request, monkeypatch):
    """Gives each box's points, as their x, and the notes."""
    boxes = one_image("boxes", [Instance("pig", box, score=0.9) for box in (LEFT, RIGHT)])
    monkeypatch.setattr(framing, "detected", lambda *_: boxes)

    def run(labels):
        with collected_notes(quietly=True) as notes:
            given = Framing(detector=object()) if request.param == "--detector" else Framing(boxes=boxes)
            instances = framing.framed(labels, None, given).images[0].instances
        found = {i.box: {name: point.x for name, point in i.points.items()} for i in instances}
        assert len(found) == len(instances)
        return {box: points for box, points in found.items() if box in (LEFT, RIGHT)}, " ".join(notes)

    return run


def test_the_marks_of_three_files_in_one_box_are_one_subject(framed):
    files = (
        marks("a", dict(snout=10), dict(snout=210)),
        marks("b", dict(tail=290), dict(tail=90)),
        marks("c", dict(ear=220)),
    )
    found, said = framed(merged(files))
    assert found == {LEFT: dict(snout=10, tail=90), RIGHT: dict(snout=210, tail=290, ear=220)}
    assert "joining 3 instances" in said and "leaving out" not in said


def test_two_subjects_of_one_file_are_never_joined(framed):
    found, said = framed(merged([marks("a", dict(snout=45), dict(tail=90)), marks("b", dict(ear=250))]))
    assert found == {LEFT: dict(snout=45), RIGHT: dict(ear=250)} and "joining" not in said


def test_a_point_is_not_overwritten_by_another_subjects(framed):
    found, said = framed(merged([marks("a", dict(snout=10), dict(snout=210)), marks("b", dict(snout=90))]))
    assert found == {LEFT: dict(snout=10), RIGHT: dict(snout=210)} and "joining" not in said
