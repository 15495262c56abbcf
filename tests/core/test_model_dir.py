import json

import pytest

from mmikl import InputError
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import CONFIG, MANIFEST, WEIGHTS, Manifest, StepRecord, check_destination, publishing
from mmikl.core.scores import Scores

SCORES = Scores("PCK@0.1", True, {"né": {"PCK@0.1": 50.0}}, {"né": 4})
MODEL = Manifest("pose", LabelSpace().grow(["né"]), (StepRecord("finetune", {"epochs": 1}, SCORES),), {"a": True})


def test_a_manifest_reads_back_whole(tmp_path):
    MODEL.write(tmp_path)
    assert Manifest.read(tmp_path) == MODEL


@pytest.mark.parametrize(("text", "message"), [(json.dumps({"format": 3}), "Upgrade"), ('{"format": 1', "damaged")])
def test_a_newer_or_damaged_manifest_is_refused(tmp_path, text, message):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(InputError, match=message):
        Manifest.read(tmp_path)


def test_the_earlier_model_stays_until_the_new_one_is_whole(tmp_path):
    out = tmp_path / "model"
    with publishing(out, overwrite=False) as staged:
        for name in (MANIFEST, CONFIG, WEIGHTS):
            (staged / name).write_text("first")
        assert not out.exists()
    with pytest.raises(KeyboardInterrupt), publishing(out, overwrite=True) as staged:
        (staged / MANIFEST).write_text("half")
        raise KeyboardInterrupt
    assert (out / MANIFEST).read_text() == "first"
    with publishing(out, overwrite=True) as staged:
        (staged / MANIFEST).write_text("second")
    assert (out / MANIFEST).read_text() == "second"


@pytest.mark.parametrize("name", ["thesis.tex", MANIFEST])
def test_overwrite_never_takes_a_folder_that_is_no_model(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="never replaced"):
        check_destination(tmp_path, overwrite=True)
