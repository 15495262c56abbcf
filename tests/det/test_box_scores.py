"""The measures for boxes, against values worked out by hand, pycocotools and MMDetection."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.evaluation.functional import eval_map
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.det.examination import MEASURES, BoxExamination
from mmikl.det.metric import BoxMetric
from mmikl.det.scoring import box_agreement, score_boxes
from mmikl.formats.coco import to_coco

seeds = st.integers(0, 10_000)


def scenes(*images, names="ab", searched=()):
    """Each image is a list of (class, x) or (class, x, score), for boxes of 10 pixels in one row."""
    records = [
        ImageRecord(f"{index}.png", Path(f"{index}.png"), (200, 10), instances=tuple(box(*each) for each in boxes))
        for index, boxes in enumerate(images)
    ]
    for index, own in enumerate(searched):
        records[index] = replace(records[index], searched=frozenset(own))
    return Labels("scenes", tuple(records), tuple(names))


def box(name, x, score=None):
    return Instance(name, Box(x, 0, 10, 10), score=score)


def random_scenes(seed, images=6, most=14):
    """Crowded enough for rivals, doubles and crowds. Boxes lie on a grid, so that overlaps tie and meet thresholds."""
    rng = np.random.default_rng(seed)

    def boxes(count, predicted):
        rows = rng.integers((0, 0, 4, 4), (5, 3, 9, 9), (count, 4)).tolist()
        more = (dict(score=rng.random()) if predicted else dict(crowd=bool(rng.random() < 0.15)) for _ in rows)
        return tuple(Instance("aabc"[rng.integers(4)], Box(*r), **own) for r, own in zip(rows, more, strict=True))

    blank = scenes(*[[]] * images, names="abc")
    return tuple(
        replace(blank, images=tuple(replace(i, instances=boxes(rng.integers(top), guess)) for i in blank.images))
        for top, guess in ((7, False), (most, True))
    )


def by_pycocotools(truth, predicted):
    sets = COCO(), COCO()
    for coco, labels in zip(sets, (truth, predicted), strict=True):
        coco.dataset = to_coco(labels)
        coco.createIndex()
    evaluation = COCOeval(*sets, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    values = 100 * evaluation.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    return {name: value for name, value in zip(truth.categories, values, strict=True) if value >= 0}


@given(seeds)
def test_coco_ap_is_that_of_pycocotools(seed):
    truth, predicted = random_scenes(seed)
    assert score_boxes(truth, predicted, "AP (COCO)").main == pytest.approx(by_pycocotools(truth, predicted))


def test_coco_ap_takes_a_hundred_boxes_of_a_class_from_an_image():
    truth = scenes([("a", 0), ("b", 0)])
    predicted = scenes([*[("a", 50, 0.9)] * 100, ("a", 0, 0.5), ("b", 0, 0.1)])
    assert score_boxes(truth, predicted, "AP (COCO)").main == dict(a=0, b=100)
    assert by_pycocotools(truth, predicted) == pytest.approx(dict(a=0, b=100))


@settings(max_examples=10)
@given(seeds, st.sampled_from([("AP50", "area"), ("AP50 (VOC07)", "11points")]))
def test_ap50_is_that_of_mmdetection(seed, kind):
    truth, predicted = random_scenes(seed)

    def annotation(image):
        entry = {}
        for suffix, crowd in (("", False), ("_ignore", True)):
            own = [each for each in image.instances if each.crowd == crowd]
            entry[f"bboxes{suffix}"] = np.array([each.box.corners for each in own], "f4").reshape(-1, 4)
            entry[f"labels{suffix}"] = np.array(["abc".index(each.category) for each in own], int)
        return entry

    def found(image, name):
        return np.array([(*i.box.corners, i.score) for i in image.instances if i.category == name]).reshape(-1, 5)

    results = [[found(image, name) for name in "abc"] for image in predicted.images]
    _, theirs = eval_map(results, list(map(annotation, truth.images)), logger="silent", nproc=1, eval_mode=kind[1])
    expected = {name: 100 * each["ap"] for name, each in zip("abc", theirs, strict=True) if each["num_gts"]}
    assert score_boxes(truth, predicted, kind[0]).main == pytest.approx(expected, abs=1e-4)


@given(seeds, st.sampled_from(list(MEASURES)[:3]))
def test_a_weight_on_an_image_is_that_many_copies_of_it(seed, measure):
    truth, predicted = random_scenes(seed)
    sample = BoxExamination(truth, predicted, measure).sample
    weights = np.random.default_rng(seed).multinomial(6, [1 / 6] * 6, 3).T
    weighted = sample.weighted(weights.astype(np.float32))
    for column, counts in enumerate(weights.T):
        copied = (
            replace(x, images=tuple(x.images[i] for i in np.repeat(range(6), counts))) for x in (truth, predicted)
        )
        plain = score_boxes(*copied, measure).values
        for row, name in enumerate(sample.scores.values):
            for key in (measure, "precision", "recall") if name in plain else (measure, "recall"):
                expected = plain.get(name, {}).get(key, np.nan)
                assert weighted[key][row, column] == pytest.approx(expected, abs=1e-3, nan_ok=True)


TRUTH = scenes([("a", 0), ("a", 20), ("b", 40)], [("a", 0), ("b", 20)], [])
#: A hit, its double, an unsure hit, b taken for a; a hit, b missed; a false alarm of each class.
FOUND = scenes(
    [("a", 0, 0.9), ("a", 1, 0.5), ("a", 20, 0.2), ("a", 40, 0.6)], [("a", 0, 0.8)], [("a", 0, 0.1), ("b", 0, 0.7)]
)


def test_precision_recall_and_the_count_at_the_working_threshold():
    values = score_boxes(TRUTH, FOUND).values
    assert values["a"] == pytest.approx(dict(AP50=100 * (2 + 3 / 5) / 3, precision=50, recall=200 / 3, boxes=4))
    assert values["b"] == dict(AP50=0, precision=0, recall=0, boxes=1)
    values = BoxExamination(TRUTH, FOUND, None, dict(a=0.8, b=0.8)).sample.scores.values
    assert (values["a"]["precision"], values["a"]["boxes"]) == (100, 2) and "precision" not in values["b"]


def test_the_best_threshold_lies_between_the_last_box_worth_having_and_the_next():
    """F1 after each of a's boxes: 2/4, 4/5, 4/6, 4/7, 6/8, 6/9."""
    assert BoxExamination(TRUTH, FOUND).best_thresholds() == dict(a=pytest.approx((0.7, 100, 200 / 3, 80)))


@given(seeds)
def test_no_threshold_gives_a_higher_f1_than_the_best(seed):
    truth, predicted = random_scenes(seed, images=3)
    predicted = predicted.with_instances(replace(i, score=round(i.score, 1)) for _, i in predicted.instances())

    def f1(name, threshold):
        scores = BoxExamination(truth, predicted, None, {name: threshold}).sample.scores
        row, count = scores.values[name], scores.counts[name]
        return 2 * row["recall"] * count / (row["boxes"] + count)

    for name, best in list(BoxExamination(truth, predicted).best_thresholds().items())[:1]:
        assert best.f1 == pytest.approx(f1(name, best.threshold))
        assert best.f1 == pytest.approx(max(f1(name, tenths / 10) for tenths in range(11)))


def test_the_confusion_matrix_the_errors_and_the_mistakes_on_a_worked_example():
    examined = BoxExamination(TRUTH, FOUND)
    assert examined.confusion().counts.tolist() == [[2, 0, 1], [1, 0, 1], [1, 1, 0]]
    assert examined.errors()[1] == {
        "true boxes": [3, 2, 0],
        "hits": [1, 1, 0],
        "misses": [2, 1, 0],
        "false alarms": [2, 0, 1],
        "wrong class": [1, 0, 0],
        "missed classes": ["a: 1; b: 1", "b: 1", ""],
        "false classes": ["a: 2", "", "b: 1"],
    }
    assert [(each.image, each.label, each.text, each.place.x) for each in examined.mistakes()] == [
        (0, "a", "is under the threshold", 20),
        (0, "b", "is taken for a", 40),
        (1, "b", "is missed", 20),
        (0, "a", "is a false alarm", 1),
        (2, "b", "is a false alarm", 0),
    ]


@given(seeds, st.sampled_from(["AP50", "AP (COCO)"]))
def test_the_confusion_matrix_adds_up_to_the_counts(seed, measure):
    examined = BoxExamination(*random_scenes(seed), measure)
    (names, counts), scores = examined.confusion(), examined.sample.scores
    for name, row in scores.values.items():
        k = names.index(name)
        assert (counts[k].sum(), counts[:, k].sum()) == (scores.counts[name], row["boxes"])
        assert 100 * counts[k, k] == pytest.approx(row["recall"] * scores.counts[name])


PARTIAL = scenes([("a", 0)], [("b", 0)], [], searched=["a", "b", "b"])
#: Both classes everywhere. Where they were not searched for, they are surest.
EVERYWHERE = scenes(
    [("a", 0, 0.6), ("b", 20, 0.9)], [("a", 20, 0.9), ("b", 0, 0.6)], [("a", 20, 0.9), ("b", 0, 0.7), ("c", 0, 1)],
    names="abc",
)  # fmt: skip


@pytest.mark.parametrize("measure", list(MEASURES)[:3])
def test_a_class_is_scored_only_on_the_images_that_were_searched_for_it(measure):
    examined = BoxExamination(PARTIAL, EVERYWHERE, measure)
    assert examined.sample.scores.main == dict(a=100, b=50)
    assert examined.errors()[1]["false classes"] == ["", "", "b: 1"]
    assert examined.confusion().counts.tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]


def test_so_it_is_in_mmengines_test_loop():
    def part(instances):
        return dict(
            bboxes=torch.tensor([each.box.corners for each in instances], dtype=torch.float).reshape(-1, 4),
            labels=torch.tensor(["abc".index(each.category) for each in instances], dtype=torch.long),
            scores=torch.tensor([each.score or 0.0 for each in instances]),
        )

    metric = BoxMetric(eval_mode="area")
    metric.dataset_meta = dict(classes=tuple("abc"))
    for image, result in zip(PARTIAL.images, EVERYWHERE.images, strict=True):
        sample = dict(gt_instances=part(image.instances), pred_instances=part(result.instances))
        searched = np.array([image.was_searched_for(name) for name in "abc"])
        metric.process({}, [sample | dict(ignored_instances=part(()), searched=searched)])
    assert metric.evaluate(3)["pascal_voc/mAP"] == 0.75


def test_agreement_sees_lost_confidence_where_the_ranking_is_unchanged():
    before = scenes([("a", 0, 0.9), ("a", 20, 0.7), ("a", 40, 0.1)], [("b", 0, 0.1)], searched=["", ""])
    after = scenes([("a", 0, 0.4), ("a", 20, 0.2)], [("b", 0, 0.5), ("b", 20, 0.3), ("c", 0, 0.9)], names="abc")
    agreement = box_agreement(before, after, dict.fromkeys("abc", 0.3))
    assert agreement.sample.scores.values == dict(
        a=pytest.approx({"AP50 on the old boxes": 100, "confidence before": 0.8, "confidence after": 0.3})
    )
    assert agreement.confidences.scores.values == dict(
        a=pytest.approx({"change in confidence": -0.5, "count before": 2, "count after": 1}),
        b=pytest.approx({"change in confidence": 0.35, "count before": 0, "count after": 2}),
    )
    assert [each.text for each in agreement.moves][1:3] == ["fell from 0.70 to 0.20", "rose from 0.10 to 0.50"]


@pytest.mark.parametrize("measure", list(MEASURES)[:3])
def test_nothing_predicted_and_nothing_to_score(measure):
    nothing = scenes([], [], [])
    examined = BoxExamination(TRUTH, nothing, measure)
    assert examined.sample.scores.values["a"] == {measure: 0, "recall": 0, "boxes": 0}
    assert not examined.best_thresholds() and not len(examined.curves().by_label["a"].places)
    assert (
        not score_boxes(nothing, FOUND, measure).values and not score_boxes(TRUTH, scenes([], [], [], names="z")).values
    )
    assert not box_agreement(nothing, nothing, dict(a=0.3, b=0.3)).confidences.scores.values
