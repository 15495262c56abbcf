import pytest

from mmikl import InputError


def box(label, left, top, right, bottom, more="", inside=""):
    return f'<box label="{label}" xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}" {more}>{inside}</box>'


def point(label, place, more=""):
    return f'<points label="{label}" points="{place}" {more}/>'


def skeleton(label, *parts, more=""):
    return f'<skeleton label="{label}" {more}>{"".join(parts)}</skeleton>'


def image(*shapes, name="a.png"):
    return f'<image name="{name}" width="200" height="100">{"".join(shapes)}</image>'


def export(*parts):
    return f"<annotations>{''.join(parts)}</annotations>"


DRAWING = (
    '<line data-node-from="1" data-node-to="2"/>'
    '<circle data-node-id="1" data-label-name="heel"/><circle data-node-id="2" data-label-name="toe"/>'
).replace("<", "&lt;")
META = (
    f"<meta><job><labels><label><name>foot</name><svg>{DRAWING}</svg></label>"
    "<label><name>heel</name><parent>foot</parent></label><label><name>toe</name><parent>foot</parent></label>"
    "</labels></job><original_size><width>64</width><height>48</height></original_size></meta>"
)


def test_a_skeleton_has_the_declared_order_and_takes_the_box_round_it(read, found):
    foot = skeleton("foot", point("toe", "30,40", 'occluded="1"'), point("heel", "10,20"))
    labels = read("a.xml", export(META, image(box("body", 100, 0, 150, 50), foot, box("body", 5, 5, 50, 50))))
    assert (labels.keypoints, labels.skeleton) == (("heel", "toe"), (("heel", "toe"),))
    assert found(labels) == [
        ("a.png", "foot", (5, 5, 45, 45), {"heel": (10, 20), "toe": (30, 40)}),
        ("a.png", "body", (100, 0, 50, 50), {}),
    ]
    assert labels.images[0].instances[0].points["toe"].visibility == 1


@pytest.mark.parametrize(
    ("more", "inside", "chosen"),
    [('group_id="3"', "", (1, 1, 59, 59)), ("", '<attribute name="id">7</attribute>', (1, 1, 59, 59)), ("", "", None)],
)
def test_of_two_boxes_a_skeleton_takes_only_one_that_it_is_tied_to(read, more, inside, chosen):
    foot = skeleton("foot", point("heel", "10,20"), inside, more=more)
    labels = read("a.xml", export(image(box("body", 0, 0, 50, 50), box("body", 1, 1, 60, 60, more, inside), foot)))
    assert labels.images[0].instances[0].box == chosen
    assert any("giving no box to 1" in note for note in labels.notes) == (chosen is None)


def test_in_a_track_outside_means_unlabelled(read, found):
    def frame(number, heel, toe, key=1):
        parts = (point(n, "3,4", f'outside="{o}" keyframe="{key}"') for n, o in dict(heel=heel, toe=toe).items())
        return f'<skeleton frame="{number}" keyframe="{key}">{"".join(parts)}</skeleton>'

    feet = f'<track id="0" label="foot">{frame(9, 0, 0)}{frame(10, 0, 1, key=0)}{frame(11, 1, 1)}</track>'
    boxes = "".join(box("", 0, 0, 9, 9, f'frame="{9 + gone}" outside="{gone}"') for gone in (0, 1))
    labels = read("a.xml", export(META, feet, f'<track id="1" label="body">{boxes}</track>'))
    assert found(labels) == [
        ("frame_000009", "foot", (0, 0, 9, 9), {"heel": (3, 4), "toe": (3, 4)}),
        ("frame_000010", "foot", None, {"heel": (3, 4)}),
    ]
    assert [image.size for image in labels.images] == [(64, 48)] * 2
    assert "1 shape that CVAT interpolated" in labels.notes[0]


def test_numbered_skeletons_are_never_merged(read):
    text = export(image(skeleton("pen", point("1", "1,1")), skeleton("cup", point("1", "2,2"))))
    assert read("a.xml", text).keypoints == ("pen.1", "cup.1")
    assert read("a.xml", text, ignore=["pen"]).keypoints == ("1",)


def test_a_name_that_most_groups_repeat_is_numbered_from_the_left(read):
    ears = [point("ear", f"{x},{group}", f'group_id="{group}"') for group in (1, 2) for x in (9, 4)]
    first, _ = read("a.xml", export(image(*ears))).images[0].instances
    assert {name: point.x for name, point in first.points.items()} == {"ear": 4, "ear_2": 9}


def test_a_name_repeated_among_loose_points_needs_the_option(read):
    text = export(image(point("ear", "9,1"), point("ear", "4,1")))
    with pytest.raises(InputError, match=r"a.png shape 1 has 'ear' more than once.*--number-repeats"):
        read("a.xml", text)
    assert read("a.xml", text, number_repeats=True).keypoints == ("ear", "ear_2")


def test_points_drawn_as_one_shape_go_by_their_order(read, found):
    wing = point("wing", "1,2;3,4")
    assert found(read("a.xml", export(image(wing)))) == [("a.png", "wing", None, {"1": (1, 2), "2": (3, 4)})]
    with pytest.raises(InputError, match=r"has 2 points and .* has 3"):
        read("a.xml", export(image(wing, point("wing", "1,2;3,4;5,6"))))


def test_a_rotated_box_is_enclosed_and_other_shapes_are_counted(read, found):
    labels = read("a.xml", export(image(box("car", 10, 20, 50, 40, 'rotation="90"'), '<mask label="sky"/>' * 2)))
    assert found(labels) == [("a.png", "car", (20, 10, 20, 40), {})]
    assert "leaving out 2 shapes of the kind <mask>" in labels.notes[0]
