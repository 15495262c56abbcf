"""The papers' methods from end to end, each beside plain fine-tuning with the same data and options.

The demos' tests do the same for the default, and tests/cgcrl for CgCRL.
"""

import mmikl
from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes
from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures


def last_step(old, labels, folder, method, **options):
    model = mmikl.add(old, labels, folder / method, method=method, device="cpu", precision="float32", **options)
    return model.manifest.history[-1]


def parts(record):
    return [method["type"].removeprefix("mmikl.") for method in record.settings["methods"]]


def test_kamp_learns_the_legs_and_keeps_the_upper_body_which_fine_tuning_loses(first, tmp_path):
    legs = write_figures(tmp_path / "legs.json", 64, LEGS, seed=3)
    test = write_figures(tmp_path / "test.json", 30, UPPER_BODY + LEGS, seed=2)
    options = dict(val=test, measure="PCK@0.1", epochs=8, batch_size=8, lr=5e-3)
    plain, kamp = (last_step(first, legs, tmp_path, method, **options) for method in ("finetune", "kamp"))
    before = kamp.earlier.mean(UPPER_BODY)
    assert before > 80 and plain.scores.mean(UPPER_BODY) < 30
    assert kamp.scores.mean(UPPER_BODY) > before - 8 and kamp.scores.mean(LEGS) > 85
    assert parts(kamp) == ["KSD", "KANet"]


def test_gda_learns_the_new_shapes_and_keeps_the_old_ones_which_fine_tuning_loses(detector, tmp_path):
    new = write_shapes(tmp_path / "new.json", 48, NEW_SHAPES, seed=3)
    test = write_shapes(tmp_path / "test.json", 30, OLD_SHAPES + NEW_SHAPES, seed=2)
    options = dict(val=test, epochs=4, batch_size=2, lr=2e-3)
    plain, gda = (last_step(detector, new, tmp_path, method, **options) for method in ("finetune", "gda"))
    before = gda.earlier.mean(OLD_SHAPES)
    assert before > 75 and plain.scores.mean(OLD_SHAPES) < 30
    assert gda.scores.mean(OLD_SHAPES) > before - 5
    assert gda.scores.mean(NEW_SHAPES) > 45  # in so short a step, fine-tuning itself reaches about 70
    assert parts(gda) == ["GMPseudo", "Projection"]
