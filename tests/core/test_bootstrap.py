"""Intervals, against formulas and against how often they are wrong on made-up models."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.core.bootstrap import sample_of_means, with_changes, with_intervals
from mmikl.core.confidences import Sighting, confidence_shift, has_shifted
from mmikl.core.point_scoring import KeypointExamination, keypoint_agreement
from mmikl.core.scores import CHANGE, Measured, Scores


def sample(values, per_image=1):
    """From (K, N) values, each of which its image has that many times."""
    values = np.atleast_2d(values).astype(float)
    rows = {str(k): dict(m=row.mean()) for k, row in enumerate(values)}
    scores = Scores("m", True, rows, dict.fromkeys(rows, per_image * values.shape[1]))
    return sample_of_means(scores, np.full(values.shape, per_image), dict(m=per_image * values))


def compared(before, after):
    earlier, later = sample(before), sample(after)
    return Measured(later.scores, with_changes(earlier, later, [list(later.scores.values)]))


def students_interval(values, confidence=0.95):
    return stats.t.interval(confidence, len(values) - 1, values.mean(), stats.sem(values))


@pytest.mark.parametrize("images", [12, 200, 3000])
def test_the_interval_of_a_mean_is_about_students(images):
    values = np.random.default_rng(0).normal(50, 10, images)
    expected = students_interval(values)
    assert with_intervals(sample(values)).interval(["0"]) == pytest.approx(expected, abs=0.08 * np.ptp(expected))


def test_images_are_drawn_and_not_the_things_in_them():
    values = np.random.default_rng(0).normal(50, 10, 20)
    assert with_intervals(sample(values, per_image=30)).intervals == with_intervals(sample(values)).intervals


@pytest.mark.parametrize(("changed", "confidence"), [(1, 0.995), (4, 0.98), (10, 0.95)])
def test_a_change_is_paired_and_allows_for_the_number_of_labels(changed, confidence):
    rng = np.random.default_rng(0)
    before = rng.normal(50, 20, (10, 30))
    noise = rng.normal(0, 0.5, before.shape)
    after = before + noise - noise.mean(1, keepdims=True) - (np.arange(10) < changed)[:, None]
    measured = compared(before, after)
    low, high = measured.earlier.interval(["0"])
    assert low < measured.scores.main["0"] < high and measured.is_beyond_noise(["0"])
    changes, names = after - before, list(measured.scores.values)
    assert measured.earlier.interval(["0"], CHANGE) == pytest.approx(
        students_interval(changes[0], confidence), abs=0.02
    )
    assert measured.earlier.interval(names, CHANGE) == pytest.approx(students_interval(changes.mean(0)), abs=0.01)


def test_noise_on_ten_images_is_seldom_called_forgetting_and_forgetting_mostly_is():
    """Each of 17 keypoints is hit or missed by chance, four times in five. One that is forgotten: once in fifty."""
    rng = np.random.default_rng(0)

    def worse(chances):
        measured = compared(100 * (rng.random((17, 10)) < 0.8), 100 * (rng.random((17, 10)) < chances))
        return [name for name in measured.compared if measured.drop([name]) > 0 and measured.is_beyond_noise([name])]

    assert sum(bool(worse(0.8)) for _ in range(60)) <= 3
    assert sum("0" in worse(np.array([[0.02]] + [[0.8]] * 16)) for _ in range(30)) >= 18


def test_four_images_give_no_interval_and_so_no_finding():
    measured = compared([100] * 4, [0] * 4)
    assert measured.drop(["0"]) == 100 and not measured.is_beyond_noise(["0"]) and not measured.earlier.intervals


def test_intervals_follow_new_names_and_a_mean_goes_with_its_label():
    scores = with_intervals(sample(np.arange(30).reshape(3, 10)), [["0", "1"], ["1", "2"]])
    swapped = scores.relabelled({"0": "1", "1": "0"})
    assert swapped.interval(["1"]) == scores.interval(["0"]) and swapped.main == {"1": 4.5, "0": 14.5}
    assert [each.labels for each in swapped.intervals] == [("1",), ("0",), ("1", "0")]


def shifted(before, after, per_image=1):
    pairs = enumerate(zip(before, after, strict=True))
    sightings = [Sighting(index // per_image, "a", old, new) for index, (old, new) in pairs]
    return has_shifted(with_intervals(confidence_shift(sightings, len(before), dict(a=0.3))), ["a"])


def test_a_shift_in_confidence_is_told_from_scatter():
    rng = np.random.default_rng(0)
    before = rng.uniform(0.05, 0.6, 400)
    assert not shifted(before, rng.permutation(before)) and not shifted(before, before - 0.01)
    assert shifted(before, before - 0.15) and shifted(before, before + 0.15)
    assert shifted([0.34] * 18, [0.28] * 17 + [0.31])  # little lower, but 18 boxes have become 1
    assert shifted([0.9] * 18, [0.2] * 18, per_image=9) and not shifted([0.9] * 2, [0.2] * 2)


def figures(*images, score=None):
    """Each image is a list of instances in a box of 100 pixels, and each of those gives its points' x."""
    box = Box(0, 0, 100, 50)
    own = [[Instance("x", box, {n: Point(x, 0, 2, score) for n, x in i.items()}) for i in each] for each in images]
    records = (ImageRecord(f"{k}.png", Path(f"{k}.png"), instances=tuple(each)) for k, each in enumerate(own))
    return Labels("figures", tuple(records), ("x",), ("a", "b", "c"))


def test_keypoints_on_a_worked_example():
    truth = figures([dict(a=0, b=0), dict(a=0)], [dict(a=0, b=0)])
    examined = KeypointExamination(truth, figures([dict(a=4, b=30, c=1), dict(a=12, b=9, c=1)], [dict(a=2, b=0, c=1)]))
    weighted = examined.sample.weighted(np.array([[1, 2, 0], [1, 1, 2]]))
    assert weighted["MRE (px)"] == pytest.approx(np.array([[6, 34 / 5, 2], [15, 20, 0]]))
    assert weighted["PCK@0.1"] == pytest.approx(np.array([[200 / 3, 60, 100], [50, 100 / 3, 100]]))
    which, wrong = examined.errors()
    assert (which["image"], which["instance"]) == (["0.png", "0.png", "1.png"], [1, 2, 1])
    assert wrong["mean error in px"] == [17, 12, 1] and wrong["b (px)"] == [30, None, 0]
    worst = max(examined.mistakes(), key=lambda each: each.size)
    assert (worst.image, worst.instance, worst.label, worst.text) == (0, 0, "b", "is 30.0 px off")
    assert examined.curves().by_label["a"].places[40].tolist() == pytest.approx([0.5, 2 / 3])


def test_keypoint_agreement_on_a_worked_example():
    before = figures([dict(a=0, b=0, c=0)], [dict(a=0, b=0, c=0)], score=0.75)
    after = figures([dict(a=4, b=0, c=0)], [dict(a=20, b=0, c=0)], score=0.25)
    agreement = keypoint_agreement(before, after, dict.fromkeys("abc", 0.3))
    expected = {"moved (px)": 12, "PCK@0.1 on the old points": 50, "confidence before": 0.75, "confidence after": 0.25}
    assert agreement.sample.scores.values["a"] == expected
    assert list(agreement.confidences.scores.values["a"].values()) == [-0.5, 2, 0]
