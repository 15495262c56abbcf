"""My class beside COCO's eighty: a stock YOLOX, photos that show none of its classes, `lock`, a verdict and ONNX."""

import json
import shlex

import cv2
import numpy as np
import pytest

import mmikl

STORY = """
mmikl add yolox.py parts/ --weights yolox.pth --method lock --out v2/
mmikl eval v2/ street.json --against yolox.py --against-weights yolox.pth --max-drop 2
mmikl export v2/ --onnx
"""
SIDE = 96


def street(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def write_yolox(folder):
    """MMDetection's own config, made narrow, with random weights whose scores and boxes vary with the image."""
    import torch

    from mmikl.core.config_text import config_text, read_config
    from mmikl.networks.building import build_network
    from mmikl.openmmlab.scope import host_scope

    model = dict(backbone=dict(widen_factor=0.125), neck=dict(in_channels=[32, 64, 128], out_channels=16))
    model |= dict(bbox_head=dict(in_channels=16, feat_channels=16), test_cfg=dict(score_thr=0.3))
    for part in ("backbone", "neck", "bbox_head"):  # BatchNorm with made-up statistics would blow up
        model[part]["norm_cfg"] = dict(_delete_=True, type="GN", num_groups=4)
    resize, pad = dict(type="Resize", scale=(SIDE, SIDE), keep_ratio=True), dict(type="Pad", pad_to_square=True)
    pipeline = [dict(type="LoadImageFromFile"), resize, pad, dict(type="PackDetInputs")]
    config = dict(_base_=["mmdet::yolox/yolox_tiny_8xb8-300e_coco.py"], model=model)
    (folder / "yolox.py").write_text(config_text(config | dict(test_dataloader=dict(dataset=dict(pipeline=pipeline)))))
    torch.manual_seed(0)
    with host_scope("mmdet"), torch.no_grad():
        network = build_network(read_config(folder / "yolox.py")["model"], "yolox.py")
        for layer in network.bbox_head.multi_level_conv_reg:  # the sizes are exponential
            layer.weight *= 0.1
    torch.save(dict(state_dict=network.state_dict(), meta={}), folder / "yolox.pth")


@pytest.mark.slow
def test_the_story(command, tmp_path, monkeypatch):
    import onnxruntime

    monkeypatch.chdir(tmp_path)
    write_yolox(tmp_path)
    for name in ("parts/images", "parts/labels", "street"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "parts/classes.txt").write_text("gasket\n")
    for index in range(8):
        x = 24 + 6 * index
        cv2.imwrite(f"parts/images/{index}.png", cv2.circle(street(index), (x, 48), 14, (0, 0, 0), 4))
        (tmp_path / f"parts/labels/{index}.txt").write_text(f"0 {x / SIDE} 0.5 {32 / SIDE} {32 / SIDE}\n")
    for index in range(3):
        cv2.imwrite(f"street/{index}.png", street(20 + index))
    # With the old model's own boxes for labels, any change in it would show as a drop.
    before = mmikl.predict("yolox.py", "street", weights="yolox.pth", save="street.json")

    add, evaluate, export = (shlex.split(line)[1:] for line in STORY.strip().splitlines())
    added = command(*add, "--epochs", 1, "--method-options", "Rehearse.dreams=0")
    assert added.status == 0, added.err
    scored = command(*evaluate, "--json", "scores.json")
    assert scored.status == 0, scored.err
    old = [row for row in json.loads((tmp_path / "scores.json").read_text())["steps"][0]["labels"].values()]
    changes = [row["change"] for row in old if row.get("change") is not None]
    assert len(changes) > 1 and not any(changes)
    after = mmikl.predict("v2", "street")
    assert [each["name"] for each in after["categories"]][::80] == ["person", "gasket"]
    kept = [each["bbox"] for each in after["annotations"] if each["category_id"] <= 80]
    assert kept == [each["bbox"] for each in before["annotations"]] != []

    exported = command(*export)
    assert exported.status == 0 and "agrees with PyTorch" in exported.out, exported.err
    session = onnxruntime.InferenceSession("v2/model.onnx")
    assert len(json.loads(session.get_modelmeta().custom_metadata_map["classes"])) == 81
    boxes, *_ = session.run(None, dict(image=cv2.imread("street/0.png")))
    assert len(boxes) == sum(each["image_id"] == 1 for each in after["annotations"])
