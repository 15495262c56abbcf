"""From labelled masks to a mask head's targets, and from predicted masks to scores."""

import math
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.datasets.transforms import LoadAnnotations, PackDetInputs, RandomFlip, Resize
from mmdet.structures.mask import mask_target
from mmengine.config import ConfigDict
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmikl import InputError
from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels
from mmikl.det.mask_heads import mask_divergence
from mmikl.det.mask_targets import cropped, filled, image_masks, mask_indices, mask_targets
from mmikl.det.scoring import box_agreement, check_measure, score_boxes
from mmikl.formats.coco import to_coco

SIZE = 120, 80
WEDGE = Mask(((10.0, 10.0, 70.0, 10.0, 10.0, 60.0),))
OTHER_HALF = Mask(((70.0, 60.0, 70.0, 10.0, 10.0, 60.0),))


def thing(mask, name="a", **more):
    return Instance(name, Box.of_mask(mask), mask=mask, **more)


def found(mask, name="a", score=0.9):
    return thing(Mask.of_pixels(mask.pixels(SIZE)), name, score=score)


def labels_of(*images):
    records = (ImageRecord(f"{k}.png", Path(f"{k}.png"), SIZE, instances=tuple(own)) for k, own in enumerate(images))
    return Labels("labels.json", tuple(records), ("a", "b"))


def test_a_cell_gets_the_share_that_the_mask_covers_and_nothing_outside_the_image():
    pixels = np.array([[1, 1, 1, 0], [1, 1, 0, 0]], bool)
    regions = np.array([[0.0, 0, 4, 2], [-2, 0, 2, 2]])
    assert cropped(pixels, regions, np.eye(3), (1, 2)).tolist() == [[[1, 0.25]], [[0, 1]]]
    inside = filled(torch.tensor([[0.0, 0, 8, 4]]), torch.tensor([[2.0, 0, 6, 2]]), (2, 4))
    assert inside.tolist() == [[[0, 1, 1, 0], [0, 0, 0, 0]]]


@pytest.mark.parametrize("flip", [0.0, 1.0])
def test_targets_are_those_of_mmdetections_own_pipeline(flip):
    things = [thing(WEDGE), thing(Mask.of_pixels(OTHER_HALF.pixels(SIZE)), "b")]
    results = dict(
        img=np.zeros((*SIZE[::-1], 3), np.uint8),
        ori_shape=SIZE[::-1],
        masks=image_masks(labels_of(things), dict(a=0, b=1))[0],
        instances=[
            dict(bbox=each.box.corners, bbox_label=label, ignore_flag=0, mask=each.mask.segmentation)
            for label, each in enumerate(things)
        ],
    )
    pack = PackDetInputs(("ori_shape", "img_shape", "homography_matrix", "masks"))
    for step in (LoadAnnotations(with_mask=True), Resize(scale=(360, 160)), RandomFlip(flip), pack):
        results = step(results)
    sample = results["data_samples"]
    boxes, classes = sample.gt_instances.bboxes.tensor, sample.gt_instances.labels
    indices, regions = mask_indices(sample, boxes, classes), boxes + torch.tensor([12.0, -9, 5, 14])
    assert indices.tolist() == [0, 1]
    ours = mask_targets(sample, regions, indices, (28, 28))
    theirs = mask_target([regions], [indices], [sample.gt_instances.masks], ConfigDict(mask_size=28))
    assert (ours - theirs).abs().mean() < 0.02 and 0.3 < theirs.mean() < 0.5
    assert mask_indices(sample, boxes + 20, classes).tolist() == [-1, -1], "a pseudo-label has no mask"


def test_the_divergence_of_masks_against_a_worked_value():
    old, ours = torch.zeros(1, 2), torch.tensor([[math.log(3), 0.0]])
    assert mask_divergence(ours, old).item() == pytest.approx((math.log(0.5 / 0.75) + math.log(0.5 / 0.25)) / 4)


def test_a_right_box_with_a_wrong_mask_scores_for_the_box_alone():
    truth, predicted = labels_of([thing(WEDGE)], [thing(WEDGE)]), labels_of([found(WEDGE)], [found(OTHER_HALF)])
    row = score_boxes(truth, predicted).values["a"]
    assert (row["AP50"], row["mask AP50"]) == (100, 50)
    assert score_boxes(truth, predicted, "mask AP50").main == dict(a=50)
    before = labels_of([found(WEDGE)], [found(WEDGE)])
    row = box_agreement(before, predicted, dict(a=0.3, b=0.3)).sample.scores.values["a"]
    assert (row["AP50 on the old boxes"], row["AP50 on the old masks"]) == (100, 50)


@pytest.mark.parametrize("measure", ["AP50", "AP (COCO)"])
def test_an_object_with_only_a_box_neither_helps_nor_harms_the_score_of_masks(measure):
    thin = Mask(((10.0, 10.0, 14.0, 10.0, 70.0, 60.0, 66.0, 60.0),))
    truth = labels_of([thing(WEDGE)], [replace(thing(thin, name), mask=None) for name in "ab"])
    values = score_boxes(truth, labels_of([found(WEDGE, score=0.5)], [found(thin), found(thin, "b")]), measure).values
    assert values["a"][f"mask {measure}"] == pytest.approx(100) and f"mask {measure}" not in values["b"]


@pytest.mark.parametrize("seed", range(3))
def test_cocos_measure_of_masks_is_that_of_pycocotools(seed):
    rng, true, guessed = np.random.default_rng(seed), [], []
    for _ in range(6):
        outlines = rng.uniform(0, 40, (4, 1, 2)) + rng.uniform(0.5, 1, (4, 1, 2)) * [[0, 0], [40, 5], [25, 40], [5, 25]]
        names, crowds = rng.choice(["a", "b"], 4).tolist(), (rng.random(4) < 0.15).tolist()
        masks, moved = (
            [Mask.of_outlines([o.tolist()]) for o in outlines + rng.normal(0, s, (4, 4, 2))] for s in (0, 2)
        )
        true.append([thing(mask, name, crowd=crowd) for mask, name, crowd in zip(masks, names, crowds, strict=True)])
        guessed.append([found(mask, name, rng.random()) for mask, name in zip(moved, names, strict=True)])
    truth, predicted, sets = labels_of(*true), labels_of(*guessed), (COCO(), COCO())
    with redirect_stdout(StringIO()):
        for coco, labels in zip(sets, (truth, predicted), strict=True):
            coco.dataset = to_coco(labels)
            coco.createIndex()
        judge = COCOeval(*sets, "segm")
        judge.evaluate()
        judge.accumulate()
    expected = 100 * judge.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    assert list(score_boxes(truth, predicted, "mask AP (COCO)").main.values()) == pytest.approx(expected)
    assert expected.min() > 5 and expected.max() < 90


def test_a_measure_of_masks_needs_them_on_both_sides():
    boxes = labels_of([replace(found(WEDGE), mask=None)])
    with pytest.raises(InputError, match=r"labels\.json has only boxes"):
        check_measure("mask AP50", boxes)
    with pytest.raises(InputError, match="finds only boxes"):
        score_boxes(labels_of([thing(WEDGE)]), boxes, "mask AP50")
