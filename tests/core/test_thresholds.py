import json

import pytest

from mmikl import InputError
from mmikl.core.console import collected_notes
from mmikl.core.thresholds import open_thresholds


@pytest.mark.parametrize(("given", "expected"), [(None, 0.3), (0, 0), (0.6, 0.6), ("0.25", 0.25)])
def test_one_number_holds_for_every_label(given, expected):
    assert open_thresholds(given, ["a", "b"]) == dict(a=expected, b=expected)


def test_a_saved_file_gives_each_class_its_own_and_names_those_that_it_lacks(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(dict(measure="AP50", thresholds={"猫": 0.7, "gone": 0.1})))
    with collected_notes(quietly=True) as notes:
        assert open_thresholds(str(tmp_path / "s.json"), ["猫", "b"]) == {"猫": 0.7, "b": 0.3}
    assert "'gone'" in notes[0] and "'b'" in notes[1]


@pytest.mark.parametrize("given", [-0.1, 30, "nan", "no.json", dict(a="high"), dict(a=True), dict(other=0.5), {}])
def test_what_is_no_threshold_for_the_model_is_refused(given):
    with pytest.raises(InputError, match="--threshold"):
        open_thresholds(given, ["a"])


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"thresholds": 1}', '{"thresholds": {"a": null}}'])
def test_another_file_is_refused_by_name(text, tmp_path):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(InputError, match=r"s\.json"):
        open_thresholds(tmp_path / "s.json", ["a"])
