"""What renaming and dropping do to a label space and a history."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmikl import InputError
from mmikl.core.label_edit import LabelEdit, edit_notes
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.core.scores import Scores

FACE = LabelSpace().grow(["nose", "left_eye", "right_eye"], skeleton=[("nose", "left_eye"), ("nose", "right_eye")])
SPACE = FACE.grow(["left_ear", "right_ear"], skeleton=[("left_eye", "left_ear")])


def scores(**values):
    return Scores("PCK", True, {name: {"PCK": value} for name, value in values.items()}, dict.fromkeys(values, 7))


HISTORY = (
    StepRecord("finetune", scores=scores(nose=90.0, left_eye=80.0, right_eye=70.0), fingerprint="a"),
    StepRecord("keep", scores=scores(left_ear=60.0), agreement=scores(nose=99.0), fingerprint="b"),
)


def test_pairs_links_and_colours_follow_their_labels():
    space = LabelEdit({"left_eye": "eye1", "nose": "snout"}, ["right_ear"]).space(SPACE)
    assert space.steps == (("snout", "eye1", "right_eye"), ("left_ear",))
    assert space.flip_pairs == (("eye1", "right_eye"),)
    assert space.skeleton == (("snout", "eye1"), ("snout", "right_eye"), ("eye1", "left_ear"))
    assert space.colours["snout"] == SPACE.colours["nose"]


def test_scores_follow_their_labels_and_the_history_lists_the_edit():
    edit = LabelEdit({"nose": "snout"}, ["left_ear", "right_ear", "left_eye"])
    manifest = edit.manifest(Manifest("pose", SPACE, HISTORY))
    first, last = manifest.history
    assert first.scores.main == {"snout": 90.0, "right_eye": 70.0} and first.fingerprint == "a"
    assert last.scores is None and last.agreement.main == {"snout": 99.0} and last.fingerprint is None
    assert edit_notes(manifest) == [
        "After step 1: Renamed 'nose' to 'snout'. Dropped 'left_ear', 'right_ear', 'left_eye'."
    ]


@given(st.permutations(SPACE.names), st.sets(st.sampled_from(SPACE.names), max_size=4))
def test_any_shuffle_of_the_names_and_any_drop_leave_a_sound_manifest(tmp_path_factory, shuffled, dropped):
    renamed = {old: new for old, new in zip(SPACE.names, shuffled, strict=True) if old not in dropped}
    edit, folder = LabelEdit(renamed, sorted(dropped)), tmp_path_factory.mktemp("model")
    edit.check(SPACE.names)
    (manifest := edit.manifest(Manifest("pose", SPACE, HISTORY))).write(folder)
    assert Manifest.read(folder) == manifest and manifest.labels.names == tuple(renamed.values())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (LabelEdit(dropped=["noes"]), "no label 'noes'. Did you mean 'nose'"),
        (LabelEdit({"tail": "x"}), "no label 'tail'"),
        (LabelEdit({"nose": "left_eye"}), "'nose', 'left_eye' would share the name 'left_eye'"),
        (LabelEdit({"left_ear": "ear", "right_ear": "ear"}), "would share the name 'ear'"),
        (LabelEdit({"nose": "x"}, ["nose"]), "both renamed and dropped"),
        (LabelEdit({"nose": " "}), "blank"),
        (LabelEdit(dropped=SPACE.names), "every label"),
    ],
)
def test_an_edit_that_does_not_fit_is_refused(edit, message):
    with pytest.raises(InputError, match=message):
        edit.check(SPACE.names)
