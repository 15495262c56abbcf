import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmikl import InputError
from mmikl.core.forms import as_form
from mmikl.core.label_space import LabelSpace, mirrored_name


@pytest.mark.parametrize(
    ("name", "mirrored"),
    [
        ("left_elbow", "right_elbow"),
        ("Right Heel", "left heel"),
        ("eyeLeft", "eyeright"),
        ("L_Eye", "r_eye"),
        ("RWrist", "lwrist"),
        ("wristL", "wristr"),
        ("paw.r", "paw.l"),
        ("lower_lip", None),
        ("Ramus", None),
        ("ROOT", None),
        ("tail", None),
        ("7", None),
    ],
)
def test_names_show_their_side(name, mirrored):
    assert mirrored_name(name) == mirrored


def test_a_later_step_completes_a_pair():
    space = LabelSpace().grow(["Left_Elbow", "neck"]).grow(["right_elbow"])
    assert space.partners == {"Left_Elbow": "right_elbow", "right_elbow": "Left_Elbow"}
    assert (space.old, space.new) == (("Left_Elbow", "neck"), ("right_elbow",))


@pytest.mark.parametrize(
    ("steps", "flips"),
    [
        ([["left_a", "right_a", "neck"]], True),
        ([["left_a", "right_a", "left_b"]], False),  # its mirror image has no channel
        ([["left_a"], ["right_a"]], False),  # its mirror image is a label that the step does not own
        ([["sella", "nasion"]], False),
        ([["left_a", "right_a"], ["1", "2"]], False),
        ([["left_a", "right_a"], ["neck", "head_top"]], True),
        ([["left_a", "right_a"], ["neck", "left_b"]], False),
    ],
)
def test_a_step_flips_only_if_it_owns_both_sides(steps, flips):
    space = LabelSpace()
    for step in steps:
        space = space.grow(step)
    assert space.can_flip(space.new) is flips


def test_names_that_differ_by_one_side_letter_pair_up():
    space = LabelSpace().grow(["LASI", "RASI", "lwrist", "rwrist", "FL_hoof", "FR_hoof", "lower_lip"])
    assert space.flip_pairs == (("LASI", "RASI"), ("lwrist", "rwrist"), ("FL_hoof", "FR_hoof"))


def test_given_pairs_let_numbered_points_flip():
    space = LabelSpace().grow(["1", "2", "3"], flip_pairs=[("1", "3")])
    assert space.can_flip(space.new)
    assert space.partners == {"1": "3", "3": "1"}


@pytest.mark.parametrize("pair", [("a", "a"), ("a", "missing"), ("a", "left_b")])
def test_an_impossible_pair_is_refused(pair):
    with pytest.raises(InputError, match="Cannot pair"):
        LabelSpace().grow(["left_b", "right_b"]).grow(["a"], flip_pairs=[pair])


def test_a_name_cannot_come_twice():
    with pytest.raises(InputError, match="'a' occurs twice"):
        LabelSpace().grow(["a"]).grow(["a"])


@given(st.lists(st.text(min_size=1), min_size=2, max_size=8, unique=True), st.data())
def test_growing_moves_no_old_label_and_survives_json(names, data):
    cut = data.draw(st.integers(1, len(names) - 1))
    old = LabelSpace().grow(names[:cut])
    grown = old.grow(names[cut:])
    assert grown.names == tuple(names)
    assert old.colours.items() <= grown.colours.items()
    assert as_form(json.loads(json.dumps(asdict(grown))), LabelSpace) == grown
