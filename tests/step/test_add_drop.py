"""`mmikl add --drop`: a label is replaced or split."""

import json
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import pytest
import torch

import mmikl
from mmikl.core.config_text import read_config
from mmikl.det.methods.hand_over import with_background
from mmikl.formats.coco import to_coco
from mmikl.formats.reading import read_labels
from mmikl.networks.building import load_network
from mmikl.step.dropping import without_dropped
from mmikl.step.request import open_request, plan_request
from mmikl.step.train import running
from mmikl.step.work_folder import set_up

STORED = Path(__file__).parents[1] / "promises"
KINDS = ("plain", "pierced")
QUICK = dict(batch_size=2, hold_out=0, device="cpu", precision="float32")


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """Label files in which every other disc has got a hole, and a folder of other scenes."""
    from mmikl.det.shapes import OLD_SHAPES, write_shapes

    def split(path, names):
        labels, instances = read_labels(path), []
        for index, (image, each) in enumerate(labels.instances()):
            if each.category == "disc" and index % 2:
                file, middle = (
                    str(path.parent / image.name),
                    [round(side + each.box.width / 2) for side in each.box[:2]],
                )
                cv2.imwrite(file, cv2.circle(cv2.imread(file), middle, 3, (255, 255, 255), -1))
            instances.append(replace(each, category=KINDS[index % 2]) if each.category == "disc" else each)
        path.write_text(json.dumps(to_coco(labels.with_instances(instances).in_categories(names))))
        return path

    folder = tmp_path_factory.mktemp("discs")
    train = split(write_shapes(folder / "train.json", 30, OLD_SHAPES, seed=4), KINDS)
    test = split(write_shapes(folder / "test.json", 12, OLD_SHAPES, seed=5), ["triangle", *KINDS])
    return train, test, write_shapes(folder / "more/more.json", 8, OLD_SHAPES, seed=6)


@contextmanager
def prepared(work, **request):
    """The step as it is before its first iteration."""
    start, options = open_request(request | QUICK)
    with without_dropped(start, options.drop, work) as start:
        set_up(plan_request(start, request["labels"], options, work))
        with running(read_config(work / "step.py"), torch.device("cpu")) as runner:
            runner.model.init_weights()
            runner.model.step.dataloader = runner.train_dataloader
            runner.model.step.methods[-1].prepare(runner.model.step)
            yield runner.model.step


def test_the_background_takes_the_dropped_classes_share():
    logits = torch.tensor([[0.1, 0.2, 0.3, 0.4, 0.25, 0.25, 0.25, 0.25]]).log()  # two anchors
    assert torch.allclose(with_background(logits, [0, 2], 3, 1).exp(), torch.tensor([[0.1, 0.3, 0.6, 0.25, 0.25, 0.5]]))


@pytest.mark.slow
def test_a_dropped_class_is_neither_label_nor_background_where_nobody_looked(detector, discs, tmp_path):
    from torchvision.ops import box_iou, nms

    train, _, more = discs
    request = dict(model=detector.path, labels=train, drop=["disc"], unlabelled=more.parent / "images", flip=False)
    truth = {Path(image.name).name: image.instances for image in read_labels(more).images}
    with prepared(tmp_path, **request) as step:
        step.methods = [method for method in step.methods if type(method).__name__ in ("Recall", "HandOver")]
        step.methods[0].prepare(step)
        whole = load_network(detector.path / "config.py", detector.path / "model.pth")
        old = whole.roi_head.bbox_head.fc_cls
        features = torch.randn(5, old.in_features)
        scores = step.teacher.roi_head.bbox_head.fc_cls(features).softmax(1)
        assert torch.allclose(scores[:, 0], old(features).softmax(1)[:, 1], atol=1e-6)
        assert torch.equal(step.model.roi_head.bbox_head.fc_cls.weight, old.weight[[1, 0, 0, 2]])

        total = spared = 0
        for batch in step.batches():
            detections = step.model.teacher_pass(whole, batch).head.detections
            for method in step.methods:
                batch = method.targets(batch, None)
            for sample, found in zip(batch.samples, detections, strict=True):
                if sample.searched.any():
                    assert not (sample.ignored_instances.labels > 0).any()
                    continue
                own = [each.box.corners for each in truth[Path(sample.img_path).name] if each.category == "disc"]
                overlaps = box_iou(torch.tensor(own).reshape(-1, 4).float(), sample.ignored_instances.bboxes)
                total, spared = total + len(own), spared + int((overlaps > 0.5).any(1).sum())
                found = found[nms(found.bboxes, found.scores, 0.5)]
                triangles = found[(found.labels == 1) & (found.scores > 0.7)].bboxes
                assert (box_iou(sample.gt_instances.bboxes, triangles) > 0.99).any(1).all()  # the old model's own
    assert spared >= 0.8 * total > 3


@pytest.mark.slow
def test_discs_become_plain_and_pierced_ones(detector, discs, command, tmp_path):
    train, test, _ = discs
    words = ["--drop", "disc", "--epochs", "4", "--lr", "2e-3", "--device", "cpu", "--precision", "float32"]
    result = command("add", detector.path, train, "--out", tmp_path / "new", *words)
    assert result.status == 0, result.err
    assert "Starting plain from the weights of disc, pierced from the weights of disc." in result.err
    assert "The old model takes plain for disc (" in result.err and "finds no 'disc'" not in result.err
    before, after = (mmikl.evaluate(model, test).scores.main for model in (detector, tmp_path / "new"))
    assert list(after) == ["triangle", *KINDS] and after["triangle"] > before["triangle"] - 10
    assert min(after["plain"], after["pierced"]) > 60
    assert str(detector.path) not in (tmp_path / "new/mmikl.json").read_text() and not any(tmp_path.glob("*/start-*"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The metainfo config file")
def test_rtmpose_is_distilled_from_the_head_that_still_has_the_dropped_keypoint(stock_model, figures, tmp_path):
    from pose.test_stock_heads import STOCK, with_lively_head

    config, weights = stock_model(*STOCK["rtmpose"], with_lively_head)
    request = dict(model=config, weights=weights, labels=figures.legs, trust_boxes=True)
    with prepared(tmp_path, **request, drop=["left_knee", "right_knee"]) as step:
        assert step.labels.new == ("left_knee", "right_knee", "left_foot", "right_foot")
        batch, whole = next(step.batches()), load_network(config, weights)
        wanted = whole.head(whole.extract_feat(batch.inputs))[0][:, [*range(13), 15, 16]]
        narrow = load_network(**read_config(tmp_path / "step.py")["model"]["step"]["teacher"])
        assert (step.teacher_outputs(batch).head[0] - wanted).norm() < 1e-3 * wanted.norm()
        assert (narrow.head(narrow.extract_feat(batch.inputs))[0] - wanted).norm() > 1e-2 * wanted.norm()


@pytest.mark.parametrize(
    ("model", "words", "message"),
    [
        ("format-1/det", "--drop square", "no label 'square'"),
        ("format-1/det", "--drop disc triangle cross ring", "every label"),
        ("format-1/det", "--drop cross ring --method lock", "Choose another --method"),
        ("format-2/det", "--drop ring --ignore cross", "mmikl merge"),
    ],
)
def test_a_drop_that_does_not_fit_is_refused_and_leaves_nothing(model, words, message, shapes, command, tmp_path):
    result = command("add", STORED / model, shapes.new, "--out", tmp_path / "new", *words.split())
    assert result.status == 2 and message in result.err and not any(tmp_path.iterdir())


def test_check_and_config_plan_the_same_drop(shapes):
    options = dict(drop=["cross", "ring"], device="cpu")
    found = mmikl.check(shapes.new, STORED / "format-1/det", **options)
    assert (found.kept, found.new, found.refusal) == (("disc", "triangle"), ("cross", "ring"), None)
    assert "drop=['cross', 'ring']" in mmikl.config(STORED / "format-1/det", shapes.new, **options)
