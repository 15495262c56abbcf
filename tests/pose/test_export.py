import json

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope

import mmikl
from mmikl.openmmlab.scope import host_scope

RESNET = "mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py"


def assert_mmpose_agrees(model, image, box, tmp_path):
    from mmpose.apis import inference_topdown, init_model

    boxes = dict(
        images=[dict(id=1, file_name=image.name)],
        categories=[dict(id=1, name="any", keypoints=[])],
        annotations=[dict(image_id=1, category_id=1, bbox=box, keypoints=[])],
    )
    (tmp_path / "boxes.json").write_text(json.dumps(boxes))
    ours = mmikl.predict(model, image, boxes=tmp_path / "boxes.json", device="cpu")
    with host_scope("mmpose"):
        stock = init_model(str(model.path / "config.py"), str(model.path / "model.pth"), device="cpu")
        stock.load_state_dict(torch.load(model.path / "model.pth", weights_only=True)["state_dict"], strict=True)
        theirs = inference_topdown(stock, str(image), [box], "xywh")[0].pred_instances
    assert list(stock.dataset_meta["keypoint_name2id"]) == ours["categories"][0]["keypoints"]
    assert np.allclose(np.reshape(ours["annotations"][0]["keypoints"], (-1, 3))[:, :2], theirs.keypoints[0], atol=1e-3)
    assert np.allclose(ours["annotations"][0]["keypoint_scores"], theirs.keypoint_scores[0], atol=1e-6)
    return stock


def test_mmpose_loads_the_export_strictly_and_predicts_the_same(grown, figures, tmp_path):
    stock = assert_mmpose_agrees(grown, figures.folder / "images/test-000.png", [5, 10, 170, 180], tmp_path)
    assert all(not type(module).__module__.startswith("mmikl") for module in stock.modules())
    assert "mmikl." not in (grown.path / "config.py").read_text()
    assert "custom_imports" not in stock.cfg


def test_mmposes_own_runner_tests_the_export(grown, figures, tmp_path):
    from mmikl.step.train import running

    coco = mmikl.predict(grown, figures.folder, boxes=figures.test)
    for annotation in coco["annotations"]:  # as the truth, so that a roughly trained model must score in full
        annotation["area"] = 60**2
    (tmp_path / "test.json").write_text(json.dumps(coco))
    config = Config.fromfile(grown.path / "config.py")
    config.test_dataloader.dataset.update(
        ann_file=str(tmp_path / "test.json"), data_prefix=dict(img=str(figures.folder))
    )
    config.merge_from_dict(dict(work_dir=str(tmp_path), load_from=str(grown.path / "model.pth")))
    with running(config, torch.device("cpu")) as runner:
        assert runner.test()["coco/AP .5"] == pytest.approx(1)


@pytest.fixture(scope="module")
def body17(stock_model):
    narrow = dict(
        backbone=dict(depth=18, stem_channels=8, base_channels=8), test_cfg=dict(output_keypoint_indices=[0, 1, 2])
    )
    return stock_model(RESNET, narrow | dict(head=dict(in_channels=64, deconv_out_channels=(8, 8, 8))))


@pytest.mark.filterwarnings("ignore:The metainfo config file")
@pytest.mark.parametrize(
    ("ignore", "flip_test"), [(["left_knee", "right_knee"], True), (["left_knee", "right_knee", "right_foot"], False)]
)
def test_a_stock_model_grows_and_keeps_its_flip_test_only_for_whole_pairs(body17, figures, tmp_path, ignore, flip_test):
    config, weights = body17
    options = dict(weights=weights, ignore=ignore, epochs=1, input_size=(64, 96), device="cpu")
    model = mmikl.add(config, figures.legs, tmp_path / "new", method="ksd", **options)
    stock = assert_mmpose_agrees(model, figures.folder / "images/test-000.png", [5, 10, 170, 180], tmp_path)
    assert model.manifest.labels.names[16:18] == ("right_ankle", "left_foot")
    assert stock.dataset_meta["flip_indices"][15:] == ([16, 15, 18, 17] if flip_test else [16, 15, 17])
    assert stock.dataset_meta["sigmas"][0] == pytest.approx(0.026)
    assert (stock.test_cfg["flip_test"], stock.cfg.codec.heatmap_size) == (flip_test, (16, 24))
    assert ("RandomFlip" in (tmp_path / "new.work/step.py").read_text()) == flip_test


def test_the_default_scope_is_left_as_it_was_found(add_legs):
    with host_scope("mmdet"):
        add_legs(method="finetune", epochs=1)
        assert DefaultScope.get_current_instance().scope_name == "mmdet"
