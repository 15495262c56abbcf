"""Detectors as ONNX files, each from one of MMDetection's own configs, made narrow.

The trained ``detector`` is the Faster R-CNN among them.
"""

import json
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from mmengine.structures import InstanceData
from pages import ROOT, commands

import mmikl
from mmikl.core.config_text import config_text, read_config, with_overrides
from mmikl.core.console import collected_notes
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, Model, StepRecord
from mmikl.det.onnx_export import dense, regions, to_onnx
from mmikl.det.onnx_export.check import mask_gap, paired
from mmikl.det.onnx_export.pixels import Preparation
from mmikl.networks.branches import branched_state, with_branch
from mmikl.networks.building import build_network, load_network
from mmikl.networks.onnx_files import run_onnx, traced
from mmikl.openmmlab.scope import host_scope

CLASSES = ["cat", 'a "dog"', "vélo"]
LOAD, PACK = dict(type="LoadImageFromFile"), dict(type="PackDetInputs")
FIT = dict(type="Resize", scale=(160, 96), keep_ratio=True)
RESNET = {"backbone.depth": 18, "backbone.base_channels": 8, "backbone.frozen_stages": -1, "backbone.norm_eval": False}
FPN = RESNET | {"neck.in_channels": [8, 16, 32, 64], "neck.out_channels": 32}
DENSE = FPN | {"bbox_head.in_channels": 32, "bbox_head.feat_channels": 32, "bbox_head.stacked_convs": 1}
CSP = {"backbone.widen_factor": 0.125, "neck.in_channels": [32, 64, 128], "neck.out_channels": 16}
CSP |= {"bbox_head.in_channels": 16, "bbox_head.feat_channels": 16}
MASKED = FPN | {"test_cfg.rpn.max_per_img": 30, "test_cfg.rcnn.max_per_img": 10}
DETR = RESNET | {"encoder.num_layers": 1, "decoder.num_layers": 2, "num_queries": 20, "test_cfg.max_per_img": 15}
FAMILIES = {
    "yolox": ("yolox/yolox_tiny_8xb8-300e_coco.py", CSP, dict(pad_to_square=True, pad_val=dict(img=(114.0,) * 3))),
    "rtmdet": ("rtmdet/rtmdet_tiny_8xb32-300e_coco.py", CSP, dict(size=(160, 160), pad_val=dict(img=114))),
    "retinanet": ("retinanet/retinanet_r50_fpn_1x_coco.py", DENSE, None),
    "fcos": ("fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py", DENSE | {"bbox_head.norm_cfg": None}, None),
    "gfl": ("gfl/gfl_r50_fpn_1x_coco.py", DENSE, None),
    "mask": ("mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py", MASKED, None),
    "cascade-mask": ("cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py", MASKED, None),
    "detr": ("detr/detr_r50_8xb2-150e_coco.py", DETR | {"neck.in_channels": [64]}, None),
    "dab": ("dab_detr/dab-detr_r50_8xb2-50e_coco.py", DETR | {"neck.in_channels": [64]}, None),
    "dino": ("dino/dino-4scale_r50_8xb2-12e_coco.py", DETR | {"neck.in_channels": [16, 32, 64]}, None),
}
REFUSED = {"tood": ("tood/tood_r50_fpn_1x_coco.py", DENSE | {"bbox_head.stacked_convs": 2}, None)}


def texture(height, width, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def narrow(part, within=False):
    """With three classes, and with the stock widths of a two-stage detector's heads cut down."""
    if isinstance(part, list):
        return [narrow(each, within) for each in part]
    if not isinstance(part, dict):
        return part
    own = {key: 32 for key in part if within and key.endswith("channels")} | dict(num_classes=len(CLASSES))
    return {key: own.get(key) or narrow(each, within or key in ("rpn_head", "roi_head")) for key, each in part.items()}


def write_model(folder, name, changes=(), steps=None):
    """Random weights, scaled so that scores and boxes vary with the image, where the hosts' own give no box."""
    base, narrowing, pad = (FAMILIES | REFUSED)[name]
    model = with_overrides(narrow(read_config(f"mmdet::{base}")["model"]), narrowing | dict(changes))
    pipeline = [LOAD, *(steps or [FIT, *([dict(type="Pad", **pad)] if pad else [])]), PACK]
    config = dict(default_scope="mmdet", model=model, test_dataloader=dict(dataset=dict(pipeline=pipeline)))
    (folder / "model.py").write_text(config_text(config))
    torch.manual_seed(0)
    with host_scope("mmdet"), torch.no_grad():
        network = build_network(model, name).train()
        for key, module in network.named_modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
            if isinstance(module, torch.nn.BatchNorm2d) and pad:  # or these deep networks blow up on other images
                module.bias += 2
            if re.search(r"(rtm|conv)_reg\.\d$|\.conv_reg$", key):  # boxes that overlap, for NMS to work on
                module.bias += 2
            if re.search(r"level_conv_reg\.\d$", key):  # YOLOX's sizes are exponential, and are not clipped
                module.weight *= 0.1
        if hasattr(network, "level_embed"):  # it is built without values
            network.level_embed.normal_()
        inputs = [torch.from_numpy(texture(128, 128, seed)).permute(2, 0, 1) for seed in range(4)]
        features = network.extract_feat(network.data_preprocessor(dict(inputs=inputs))["inputs"])
        if pad:
            network.bbox_head(features)
    meta = dict(dataset_meta=dict(classes=CLASSES))
    torch.save(dict(state_dict=network.state_dict(), meta=meta), folder / "model.pth")
    return folder / "model.py", folder / "model.pth"


@pytest.fixture
def photo(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), texture(96, 136, seed=9))  # of a size that FIT leaves as it is
    return tmp_path / "photo.png"


def assert_gives_what_predict_does(session, model, photo, **options):
    boxes, scores, labels, *_ = session.run(None, dict(image=cv2.imread(str(photo))))
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    coco = mmikl.predict(model, photo, device="cpu", **options)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert len(scores) == len(coco["annotations"]) > 0 and (np.diff(scores) <= 0).all()
    for each in coco["annotations"]:
        x, y, width, height = each["bbox"]
        near = (np.abs(boxes - [x, y, x + width, y + height]).max(1) < 0.05) & (np.abs(scores - each["score"]) < 1e-3)
        assert names[each["category_id"]] in [classes[label] for label in labels[near]]
    return {classes[label] for label in labels}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_the_file_finds_what_predict_finds(name, photo, tmp_path):
    config, weights = write_model(tmp_path, name)
    written = mmikl.export(config, weights=weights, image=photo)
    assert written.path == tmp_path / "model.onnx" and written.boxes >= 10 and written.gap < 1e-3
    session = onnxruntime.InferenceSession(written.path)
    assert_gives_what_predict_does(session, config, photo, weights=weights)
    outputs = [output.name for output in session.get_outputs()]
    assert outputs == ["boxes", "scores", "labels", *(["masks"] if "mask" in name else [])]


@pytest.mark.slow
def test_a_locked_model_gives_the_classes_of_both_branches(detector, shapes, tmp_path):
    photo, options = shapes.folder / "images/test-000.png", dict(hold_out=0, device="cpu", precision="float32")
    locked = mmikl.add(detector, shapes.new, tmp_path / "locked", method="lock", epochs=1, batch_size=4, **options)
    session = onnxruntime.InferenceSession(mmikl.export(locked, image=photo).path)
    found = assert_gives_what_predict_does(session, locked, photo)
    assert all(found.intersection(step) for step in locked.manifest.labels.steps)


@pytest.mark.slow
def test_a_branch_of_which_no_box_was_compared_is_named(tmp_path):
    config, weights = write_model(tmp_path, "retinanet")
    stock = read_config(config)
    silent = with_overrides(stock["model"], {"test_cfg.score_thr": 2})
    with host_scope("mmdet"):
        old = load_network(config, weights)
    config.write_text(config_text(stock | dict(model=with_branch(stock["model"], silent, "mmikl.BranchedDetector"))))
    torch.save(dict(state_dict=branched_state(old, old.state_dict())), weights)
    manifest = Manifest("det", LabelSpace().grow(CLASSES).grow(["x", "y", "z"]), (StepRecord("stock"),) * 2)
    with collected_notes() as notes:
        assert to_onnx(Model(config, weights, manifest), texture(96, 136)).boxes > 0
    assert re.findall("The branch for (.*) is NOT checked", "\n".join(notes)) == ["'x', 'y', 'z'"]


@pytest.mark.slow
def test_the_manuals_lines_run_the_file_without_mmikl(detector, shapes, follow, tmp_path):
    large = cv2.resize(cv2.imread(str(shapes.folder / "images/test-000.png")), (333, 301))
    cv2.imwrite(str(tmp_path / "large.jpg"), large)
    (exported,) = follow(commands("docs/onnx.md"), {"v2": detector.path, "photo.jpg": tmp_path / "large.jpg"})
    assert re.search(r"agrees with PyTorch within \S+, on \d+ boxes", exported.out)
    (lines,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/onnx.md").read_text(encoding="utf-8"), re.M | re.S)
    barred = "import sys; sys.modules.update(mmikl=None, torch=None, mmdet=None)\n"
    printed = subprocess.run([sys.executable, "-c", barred + lines], capture_output=True, text=True, check=True).stdout
    coco = mmikl.predict("v2", "photo.jpg", device="cpu")
    best = max(coco["annotations"], key=lambda each: each["score"])
    name, score, *corners = re.findall(r"[\w.]+", printed.splitlines()[0])
    x, y, width, height = best["bbox"]
    assert len(lines.splitlines()) == 10 and name == coco["categories"][best["category_id"] - 1]["name"]
    assert float(score) == pytest.approx(best["score"], abs=0.02)
    assert list(map(float, corners)) == pytest.approx([x, y, x + width, y + height], abs=1.5)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "key"), [("retinanet", "test_cfg.score_thr"), ("mask", "test_cfg.rcnn.score_thr")])
def test_a_check_that_compared_no_box_is_no_pass(name, key, photo, command, tmp_path):
    config, weights = write_model(tmp_path, name, {key: 1.0})
    done = command("export", config, "--weights", weights, "--onnx")
    assert done.status == 0 and "NOT checked" in done.out and "agrees" not in done.out
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, dict(image=cv2.imread(str(photo))))
    assert outputs[0].shape == (0, 4) and not any(map(len, outputs))
    if name == "retinanet":
        refused = command("export", config, "--weights", weights, "--onnx", tmp_path / "no.onnx", "--image", photo)
        assert refused.status == 2 and "no box was compared" in refused.err and not (tmp_path / "no.onnx").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "module", "function", "fault"),
    [
        ("retinanet", dense, "decoded", lambda right: lambda *given: right(*given) + 1),
        ("mask", regions, "_with_a_spare", lambda right: lambda rows: right(rows if rows.dim() > 1 else 2 - rows)),
    ],
    ids=["boxes a pixel off", "the masks of another class"],
)
def test_a_graph_that_differs_from_pytorch_is_not_written(name, module, function, fault, photo, tmp_path, monkeypatch):
    config, weights = write_model(tmp_path, name)
    monkeypatch.setattr(module, function, fault(getattr(module, function)))
    with pytest.raises(mmikl.InputError, match="differs from PyTorch"):
        mmikl.export(config, weights=weights, image=photo)
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(
    ("name", "changes", "steps", "message"),
    [
        ("tood", {}, None, "this TOOD as ONNX, because of its TOODHead"),
        ("retinanet", {"test_cfg.nms.type": "soft_nms"}, None, "this RetinaNet as ONNX, because of its soft_nms"),
        ("retinanet", {}, [dict(type="FixShapeResize", width=96, height=96)], "because of its FixShapeResize"),
    ],
)
def test_what_has_no_onnx_form_is_refused_by_name(name, changes, steps, message, command, tmp_path):
    config, weights = write_model(tmp_path, name, changes, steps)
    refused = command("export", config, "--weights", weights, "--onnx")
    assert refused.status == 2 and message in refused.err and not (tmp_path / "model.onnx").exists()


def test_an_image_that_cannot_be_read_is_named(photo, command, tmp_path):
    config, weights = write_model(tmp_path, "retinanet")
    shutil.copy(config, tmp_path / "text.png")
    for name, message in (("text.png", "is not an image"), ("absent.png", "no such image")):
        refused = command("export", config, "--weights", weights, "--onnx", "--image", tmp_path / name)
        assert refused.status == 2 and name in refused.err and message in refused.err


@pytest.mark.parametrize(
    ("loader", "steps", "preprocessor"),
    [
        ({}, [FIT], dict(mean=[10, 20, 30], std=[1, 2, 3], bgr_to_rgb=True, pad_size_divisor=32, pad_value=5)),
        ({}, [FIT, dict(type="Pad", pad_to_square=True, size_divisor=64, pad_val=dict(img=(1, 100, 200)))], {}),
        ({}, [dict(type="Resize", scale=(50, 70)), dict(type="Pad", size=(64, 96), pad_val=dict(img=114.0))], {}),
        (dict(color_type="grayscale"), [dict(type="Pad", size_divisor=16)], dict(mean=[9], std=[2])),
    ],
)
def test_the_graph_prepares_any_size_of_image_as_the_host_does(loader, steps, preprocessor):
    from mmdet.models import DetDataPreprocessor

    class Pixels(torch.nn.Module):
        def forward(self, image):
            return tuple(vars(prepare(image)).values())

    with host_scope("mmdet"):
        prepare = Preparation([LOAD | loader, *steps, PACK], DetDataPreprocessor(**preprocessor))
    sizes = np.random.default_rng(0).integers(8, 400, (20, 2))
    images = [texture(*size)[..., 0].copy() if loader else texture(*size) for size in sizes]
    axes = dict(image={0: "height", 1: "width"}, inputs={2: "rows", 3: "columns"}, limits={}, scale={})
    contents = traced(Pixels(), torch.from_numpy(images[0]), axes, {})
    for image, (inputs, limits, scale) in zip(images, run_onnx(contents, *images), strict=True):
        sample = prepare.transforms(dict(img=image, scale_factor=(1, 1)))
        expected = prepare.preprocessor(dict(inputs=[sample["inputs"]]))["inputs"].numpy()
        assert inputs.shape == expected.shape and np.abs(inputs - expected).max() < 1  # OpenCV rounds
        assert tuple(limits[:2]) == sample["data_samples"].img_shape[::-1]
        assert scale[:2] == pytest.approx(sample["data_samples"].scale_factor)


def test_boxes_pair_up_once_each_and_only_within_their_class():
    box = [10.0, 10, 50, 50]
    expected = InstanceData(
        bboxes=torch.tensor([box] * 3), scores=torch.full((3,), 0.5), labels=torch.tensor([0, 0, 1])
    )
    ours = np.array([box, [10, 10, 50, 50.05], box]), np.array([0.5, 0.5, 0.502]), np.array([2, 0, 1])
    assert paired(ours, expected, side=100) == [(1, 0, pytest.approx(0.0005))]


def test_a_mask_is_judged_by_how_far_it_is_on_the_wrong_side_of_the_threshold():
    probabilities, box = np.array([[0.9, 0.2], [0.6, 0.1]], np.float32), torch.tensor([1.0, 1, 3, 3])
    expected = torch.zeros(4, 4, dtype=torch.bool)
    expected[1:3, 1] = True
    assert mask_gap(probabilities, box, expected, 0.5) == 0
    expected[1, 2] = True
    assert mask_gap(probabilities, box, expected, 0.5) == pytest.approx(0.3)


@pytest.mark.slow
def test_a_keypoint_model_takes_an_image_too(grown, photo, tmp_path):
    written = mmikl.export(grown, tmp_path / "pose.onnx", image=photo)
    assert written.gap < 1e-3 and written.boxes is None and written.path.is_file()
