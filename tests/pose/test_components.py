"""Each registered part, alone in an otherwise stock config."""

import json

import pytest
import torch
from mmengine.config import Config

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.openmmlab.scope import host_scope
from mmikl.pose.figures import LEGS, UPPER_BODY
from mmikl.step.train import running

CPU = torch.device("cpu")


@pytest.fixture
def stock_config(grown, figures, tmp_path):
    """The exported config, pointed at the test figures."""
    coco = json.loads(figures.test.read_text())
    for annotation in coco["annotations"]:
        annotation["bbox"] = [0, 0, 190, 190]
    (tmp_path / "boxed.json").write_text(json.dumps(coco))
    config = Config.fromfile(grown.path / "config.py")
    for loader in (config.train_dataloader, config.test_dataloader):
        loader.dataset.update(ann_file=str(tmp_path / "boxed.json"), data_prefix=dict(img=str(figures.folder)))
    config.merge_from_dict({"work_dir": str(tmp_path), "train_cfg.max_epochs": 8, "randomness.seed": 0})
    return config


def test_the_growing_head_places_old_rows_by_name_through_load_from(stock_config, first):
    order = (LEGS[0], *reversed(UPPER_BODY), *LEGS[1:])
    stock_config.model.head.update(type="mmikl.GrowingHeatmapHead", keypoints=order, old_keypoints=UPPER_BODY)
    stock_config.load_from = str(first.path / "model.pth")
    with running(stock_config, CPU) as runner:
        runner.load_or_resume()
    old = read_checkpoint(first.path / "model.pth")["state_dict"]
    for name in ("weight", "bias"):
        assert torch.equal(getattr(runner.model.head.final_layer, name)[1:8].flip(0), old[f"head.final_layer.{name}"])


def test_the_growing_head_refuses_a_checkpoint_of_other_keypoints():
    from mmikl.pose import GrowingHeatmapHead

    with host_scope("mmpose"):
        head = GrowingHeatmapHead("abcd", "ab", in_channels=2, deconv_out_channels=None)
    with pytest.raises(ValueError, match="its labels need"):
        head.load_state_dict({"final_layer.weight": torch.zeros(3, 2, 1, 1), "final_layer.bias": torch.zeros(3)})


@pytest.mark.parametrize("loss", ["mmikl.HeatmapErrorLoss", "mmikl.SpatialDistillationLoss"])
def test_a_loss_and_the_plain_hooks_train_a_stock_model(stock_config, loss):
    stock_config.model.head.loss = dict(type=loss)
    stock_config.custom_hooks = [dict(type=f"mmikl.{name}Hook") for name in ("Reseed", "FiniteLoss", "Progress")]
    stock_config.optim_wrapper.optimizer.lr = 2e-3
    with running(stock_config, CPU) as runner:
        runner.train()
    losses = runner.message_hub.get_scalar("train/loss_kpt").data[0]
    assert losses[-1] < losses[0]


def test_the_step_hook_says_what_it_needs_of_a_stock_model(stock_config):
    stock_config.custom_hooks = [dict(type="mmikl.IncrementalStepHook")]
    with pytest.raises(mmikl.InputError, match="needs a model with a step"), running(stock_config, CPU) as runner:
        runner.train()


def test_the_metric_refuses_detected_boxes_which_have_no_true_points(stock_config, tmp_path):
    (tmp_path / "found.json").write_text(json.dumps([dict(image_id=1, category_id=1, bbox=[0, 0, 99, 99], score=1)]))
    stock_config.test_evaluator = dict(type="mmikl.KeypointMetric")
    stock_config.test_dataloader.dataset.bbox_file = str(tmp_path / "found.json")
    with pytest.raises(mmikl.InputError, match="bbox_file"), running(stock_config, CPU) as runner:
        runner.test()


def test_the_metric_scores_a_stock_model_as_eval_does(stock_config, grown, tmp_path, figures):
    stock_config.test_evaluator = dict(type="mmikl.KeypointMetric", steps=[UPPER_BODY, LEGS])
    stock_config.load_from = str(grown.path / "model.pth")
    with running(stock_config, CPU) as runner:
        metrics = runner.test()
    scores = mmikl.evaluate(grown, tmp_path / "boxed.json", images=figures.folder, device="cpu").scores
    assert metrics["keypoints/MRE (px)"] == pytest.approx(scores.mean(measure="MRE (px)"), rel=1e-4)
    assert metrics["keypoints/PCK@0.1/step 0"] == pytest.approx(scores.mean(UPPER_BODY))


def test_the_dataset_orders_a_files_keypoints_by_name_even_from_a_dumped_config(stock_config, figures):
    from mmengine.registry import DATASETS

    dataset = stock_config.train_dataloader.dataset
    dataset.metainfo.keypoint_info = dict(sorted(dataset.metainfo.keypoint_info.items(), key=lambda item: str(item[0])))
    dataset.update(type="mmikl.KeypointDataset", ann_file=str(figures.legs))
    with host_scope("mmpose"):
        sample = DATASETS.build(dataset).get_data_info(0)
    written = json.loads(figures.legs.read_text())["annotations"][0]["keypoints"]
    assert sample["keypoints_visible"].tolist() == [[0] * 7 + [1] * 4]
    assert sample["flip_indices"] == [0, 1, 3, 2, 5, 4, 6, 8, 7, 10, 9]
    assert sample["keypoints"][0, 7].tolist() == pytest.approx(written[:2])
