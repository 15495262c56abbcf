import json
import re

import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.config_text import read_config, with_overrides
from mmikl.det.scoring import MEASURES, confusions, score_boxes
from mmikl.formats.coco import from_coco
from mmikl.openmmlab.scope import host_scope
from mmikl.protocols.data import groups_of
from mmikl.protocols.protocol import Protocol
from mmikl.step.train import running


@pytest.mark.slow
def test_the_demo_shows_that_fine_tuning_forgets_and_the_default_does_not(tmp_path):
    scores = mmikl.demo("det", tmp_path, device="cpu").scores
    old, new = ("disc", "triangle"), ("cross", "ring")
    assert scores["first model"].mean(old) > 85
    assert scores["finetune"].mean(old) < 40 and scores["finetune"].mean(new) > 85
    assert scores["keep"].mean(old) > scores["first model"].mean(old) - 5 and scores["keep"].mean(new) > 85


def test_mmdetection_loads_the_export_strictly_and_predicts_the_same(grown_detector, shapes):
    from mmdet.apis import inference_detector, init_detector

    folder, image = grown_detector.path, shapes.folder / "images/test-000.png"
    with host_scope("mmdet"):
        stock = init_detector(str(folder / "config.py"), str(folder / "model.pth"), device="cpu")
        stock.load_state_dict(torch.load(folder / "model.pth", weights_only=True)["state_dict"], strict=True)
        theirs = inference_detector(stock, str(image)).pred_instances
    ours = mmikl.predict(folder, image, device="cpu")["annotations"]
    assert stock.dataset_meta["classes"] == ("disc", "triangle", "cross", "ring")
    assert "mmikl." not in (folder / "config.py").read_text()
    assert ours and [a["category_id"] - 1 for a in ours] == theirs.labels.tolist()
    assert np.allclose([a["bbox"][:2] for a in ours], theirs.bboxes[:, :2], atol=1e-3)
    assert mmikl.info(folder / "config.py", weights=folder / "model.pth")["labels"]["steps"] == (
        stock.dataset_meta["classes"],
    )


def test_our_coco_ap_agrees_with_mmdetections(grown_detector, shapes, tmp_path):
    changes = {
        "test_dataloader.dataset.ann_file": str(shapes.test),
        "test_dataloader.dataset.data_prefix.img": str(shapes.folder),
        "test_evaluator.ann_file": str(shapes.test),
        "load_from": str(grown_detector.path / "model.pth"),
        "work_dir": str(tmp_path),
    }
    with running(
        with_overrides(read_config(grown_detector.path / "config.py"), changes), torch.device("cpu")
    ) as runner:
        theirs = 100 * runner.test()["coco/bbox_mAP"]
    assert theirs > 0
    assert mmikl.evaluate(grown_detector, shapes.test, measure="AP (COCO)").scores.mean() == pytest.approx(
        theirs, abs=0.06
    )


def scene(*boxes):
    annotations = [dict(image_id=1, category_id=name, bbox=[x, 0, 10, 10], **more) for name, x, more in boxes]
    coco = dict(
        images=[dict(id=1, file_name="a")], categories=[dict(id=n, name=n) for n in "ab"], annotations=annotations
    )
    return from_coco(coco, "scene")


def scored(labels, *scores):
    from dataclasses import replace

    (image,) = labels.images
    instances = tuple(replace(i, score=score) for i, score in zip(image.instances, scores, strict=True))
    return replace(labels, images=(replace(image, instances=instances),))


def test_average_precision_on_a_worked_example():
    """A hit, one on a crowd, a miss and a hit: precision 1 up to recall 1/2, and 2/3 after."""
    truth = scene(("a", 0, {}), ("a", 20, {}), ("a", 40, dict(iscrowd=1)))
    found = scored(scene(("a", 0, {}), ("a", 40, {}), ("a", 60, {}), ("a", 20, {})), 0.9, 0.8, 0.7, 0.6)
    expected = [100 * 5 / 6, 100 * (6 + 5 * 2 / 3) / 11, 100 * (51 + 50 * 2 / 3) / 101]
    assert [score_boxes(truth, found, measure).main for measure in MEASURES] == [
        pytest.approx({"a": e}) for e in expected
    ]


def test_a_detection_on_a_new_object_is_a_confusion_and_no_sighting():
    found = scored(scene(("a", 0, {}), ("a", 20, {})), 0.9, 0.1)
    assert confusions(scene(("b", 0, {}), ("b", 20, {})), found) == ({"b": {"a": 1, None: 1}}, set())


def test_add_reports_confusions_and_bad_boxes_and_keeps_negatives(command, detector, shapes, tmp_path):
    coco = json.loads(shapes.new.read_text())
    coco["annotations"] = [annotation for annotation in coco["annotations"] if annotation["image_id"] != 1]
    for annotation, box in zip(coco["annotations"], ([5, 5, 0, 9], [500, 5, 9, 9], [120, 5, 20, 20]), strict=False):
        annotation["bbox"] = box
    (tmp_path / "new.json").write_text(json.dumps(coco))
    words = ["--images", shapes.folder, "--out", tmp_path / "new", "--epochs", 1, "--method", "mma"]
    result = command("add", detector.path, tmp_path / "new.json", *words)
    assert result.status == 0
    for text in ("leaving out 2 boxes", "clipping 1 box that reaches", "8 training"):
        assert text in result.err
    assert re.search("The old model (takes ring for|does not mistake .*'ring')", result.err)


def test_faults_are_refused_before_training(command, detector, first, shapes, tmp_path):
    retina = "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py"
    for message, words in {
        "already has 'disc', 'triangle'": [detector.path, shapes.test],
        "has a head for 80 classes": [retina, shapes.new, "--weights", detector.path / "model.pth"],
        "For classes there are: keep, gda": [detector.path, shapes.new, "--method", "kamp"],
        "has no labelled keypoints": [first.path, shapes.new],
    }.items():
        result = command("add", *words, "--out", tmp_path / "new")
        assert (result.status, message in result.err) == (2, True), result.err
        assert not list(tmp_path.iterdir())


def test_keypoints_and_boxes_alternate_in_one_process(detector, first, shapes, figures):
    jobs = [(detector, shapes.test), (first, figures.test)] * 2
    scores = [mmikl.evaluate(model, labels).scores for model, labels in jobs]
    assert scores[:2] == scores[2:]
    assert [each.measure for each in scores[:2]] == ["AP50", "PCK@0.1"]


def test_every_shipped_protocol_cuts_all_its_classes_in_order(root):
    paths = sorted((root / "configs/det").glob("*.py"))
    assert len(paths) == 12
    for path in paths:
        names = [f"{index:02}" for index in range(80 if "coco" in path.name else 20)]
        groups = groups_of(Protocol.of(read_config(path)).settings, names)
        assert [name for group in groups for name in group] == names
        assert f"_{len(groups[0])}-{len(groups[1])}_" in path.name


@pytest.mark.slow
def test_the_voc_protocol_trains_the_stock_detector_on_stand_in_files(root, tmp_path):
    from standins import write_voc

    changes = {
        "protocol.root": str(write_voc(tmp_path / "voc")),
        "protocol.steps": [1, 1],
        "protocol.images": "disjoint",
        "step.input_size": 64,
        "step.epochs": 1,
        "first_step.epochs": 1,
        "model.backbone.init_cfg": None,
        "model.train_cfg.rcnn.sampler.num": 8,
        "model.test_cfg.rpn.max_per_img": 8,
    }
    config = with_overrides(read_config(root / "configs/det/gda-rpn-split_r50-fpn_10-10_voc07.py"), changes)
    result = mmikl.run_protocol(config, tmp_path / "run")
    assert (result.matrix.measure, list(result.matrix.rows[1])) == ("AP50 (VOC07)", ["bird", "cat"])
    assert result.model == tmp_path / "run/gda-rpn-split/step1"


def test_two_processes_stay_identical_under_the_projection(two_processes, detector, shapes):
    step = dict(model=str(detector.path), labels=str(shapes.new), epochs=1, batch_size=1, device="cpu")
    step["cfg_options"] = {"optim_wrapper.accumulative_counts": 2, "optim_wrapper.clip_grad": dict(max_norm=1)}
    assert two_processes(step, ["GMPseudo", "Projection"]).stderr.count("GM-Pseudo, from") == 1
