"""Steps on detectors that have mask heads."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmdet.structures.mask import BitmapMasks

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import config_text, read_config, with_overrides
from mmikl.det.mask_heads import mask_logits
from mmikl.det.methods.imitate_masks import ImitateMasks
from mmikl.det.presets import preset
from mmikl.det.shapes import OLD_SHAPES, write_shapes
from mmikl.formats.coco import from_coco
from mmikl.networks.building import build_network, load_network
from mmikl.openmmlab.scope import host_scope
from mmikl.step.train import running

pytestmark = pytest.mark.slow

QUICK = dict(batch_size=2, hold_out=0, device="cpu", precision="float32")
CASCADE = "mmdet::cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py"
MASK_AP = "mask AP (COCO)"
SHOWN = (*OLD_SHAPES, "cross")


@pytest.fixture(scope="module")
def drawn(made_once):
    def draw(folder):
        write_shapes(folder / "old.json", 100, OLD_SHAPES, 0, masks=True, shown=SHOWN)
        write_shapes(folder / "new.json", 70, ("cross",), 1, masks=True, shown=SHOWN)
        write_shapes(folder / "test.json", 10, SHOWN, 2, masks=True, shown=SHOWN)
        write_shapes(folder / "few.json", 2, ("cross",), 3, masks=True, shown=("cross",))
        write_shapes(folder / "boxes.json", 2, ("cross",), 3, shown=("cross",))

    folder = made_once("masked-shapes", draw)
    return SimpleNamespace(folder=folder, **{path.stem: path for path in folder.glob("*.json")})


@pytest.fixture(scope="module")
def segmenter(drawn, trained_once):
    options = QUICK | dict(arch="tiny-masks", epochs=2, lr=3e-3)
    return trained_once("segmenter", lambda out: mmikl.train(drawn.old, out, **options))


def mask_scores(model, drawn):
    return mmikl.evaluate(model, drawn.test, measure=MASK_AP).scores


def test_the_default_learns_new_masks_and_keeps_the_old_ones_which_fine_tuning_loses(segmenter, drawn, tmp_path):
    options = QUICK | dict(lr=2e-3, epochs=2)
    kept = mmikl.add(segmenter, drawn.new, tmp_path / "keep", **options)
    tuned = mmikl.add(segmenter, drawn.new, tmp_path / "tuned", method="finetune", **options | dict(epochs=1))
    before, after, lost = (mask_scores(model, drawn) for model in (segmenter, kept, tuned))
    assert before.mean(OLD_SHAPES) > 40 and lost.mean(OLD_SHAPES) < 10
    assert after.mean(OLD_SHAPES) > before.mean(OLD_SHAPES) - 10
    # A cross covers a third of its box, so neither a filled box nor an old shape would score at all.
    assert after.main["cross"] > 8
    assert "AP50 on the old masks" in kept.manifest.history[-1].agreement.measures


def test_predictions_carry_masks_and_eval_scores_them(segmenter, drawn, command):
    found = from_coco(mmikl.predict(segmenter, drawn.folder / "images/test-000.png"), "predictions")
    assert found.images[0].instances and all(each.mask.area > 0 for _, each in found.instances())
    assert "mask AP50" in command("eval", segmenter.path, drawn.test).out


@pytest.fixture(scope="module")
def cascade(tmp_path_factory):
    """With random weights, and with a loss on decoded boxes, as the Swin and ConvNeXt models have."""
    folder, tiny, model = tmp_path_factory.mktemp("cascade"), preset("tiny-masks", None), read_config(CASCADE)["model"]
    own, giou = tiny["model"]["roi_head"], dict(reg_decoded_bbox=True, loss_bbox=dict(type="GIoULoss"))
    heads = [head | dict(in_channels=16, fc_out_channels=16, num_classes=2) for head in model["roi_head"]["bbox_head"]]
    parts = {key: own[key] for key in ("bbox_roi_extractor", "mask_roi_extractor")}
    parts |= dict(bbox_head=[*heads[:2], heads[2] | giou], mask_head=own["mask_head"] | dict(num_classes=2))
    model |= {key: tiny["model"][key] for key in ("backbone", "neck", "rpn_head")}
    model |= dict(roi_head=model["roi_head"] | parts)
    few = {"train_cfg.rpn_proposal.max_per_img": 24, "test_cfg.rpn.max_per_img": 8}
    (folder / "model.py").write_text(config_text(tiny | dict(model=with_overrides(model, few))))
    with host_scope("mmdet"):
        torch.manual_seed(0)
        network = build_network(model, "model.py")
        network.init_weights()
    meta = dict(dataset_meta=dict(classes=OLD_SHAPES))
    torch.save(dict(state_dict=network.state_dict(), meta=meta), folder / "model.pth")
    return dict(model=folder / "model.py", weights=folder / "model.pth")


@pytest.fixture(scope="module")
def grown_cascade(cascade, drawn, tmp_path_factory):
    options = QUICK | dict(epochs=1, method_options={"Rehearse.dreams": 0})
    return mmikl.add(labels=drawn.few, out=tmp_path_factory.mktemp("grown") / "new", **cascade, **options)


@pytest.fixture
def step(grown_cascade):
    with running(read_config(f"{grown_cascade.path}.work/step.py"), torch.device("cpu")) as runner:
        runner.model.init_weights()
        runner.model.step.dataloader = runner.train_dataloader
        yield runner.model.train().step


def test_every_mask_head_of_a_cascade_grows_and_keeps_its_old_masks(step, grown_cascade):
    batch, boxes = next(step.batches()), [torch.tensor([[10.0, 20, 70, 60]])] * 2
    features = step.model.features(step.model, batch)
    for stage in range(3):
        ours, theirs = (mask_logits(network, features, boxes, stage) for network in (step.model, step.teacher))
        assert torch.allclose(ours[:, :2], theirs, atol=1e-5) and torch.allclose(ours[:, 2], theirs.mean(1), atol=1e-5)
    stock = load_network(grown_cascade.path / "config.py", grown_cascade.path / "model.pth")
    assert type(stock).__name__ == "CascadeRCNN" and [head.num_classes for head in stock.roi_head.mask_head] == [3] * 3


def test_our_losses_are_the_stock_ones(step):
    model, batch = step.model, next(step.batches())
    torch.manual_seed(0)
    ours = model.task_losses(model.student_pass(batch), batch)
    for sample in batch.samples:
        bitmaps = np.stack([mask.pixels((128, 128)) for mask in sample.masks.masks]).astype(np.uint8)
        sample.gt_instances.masks = BitmapMasks(bitmaps[..., ::-1].copy() if sample.flip else bitmaps, 128, 128)
    torch.manual_seed(0)
    stock = next(kind for kind in type(model).__mro__ if kind.__module__.startswith("mmdet"))
    theirs = stock.loss(model, batch.inputs, batch.samples)
    of_masks = sum(value for key, value in theirs.items() if key.endswith("loss_mask"))
    assert ours["loss_mask"].item() == pytest.approx(of_masks.item(), rel=0.03)
    of_boxes = model.parse_losses(theirs)[0] - of_masks
    assert (model.parse_losses(ours)[0] - ours["loss_mask"]).item() == pytest.approx(of_boxes.item(), rel=1e-3)


def test_an_old_class_that_no_image_shows_is_held_and_an_empty_image_reaches_every_weight(step):
    model, batch = step.model, next(step.batches())
    step.methods[:] = [method for method in step.methods if isinstance(method, ImitateMasks)]
    assert step.losses(batch)["loss_imitate_masks"].item() == pytest.approx(0, abs=1e-6)
    bias = model.roi_head.mask_head[1].conv_logits.bias
    bias.data[0] += 2
    pushes = torch.autograd.grad(step.losses(batch)["loss_imitate_masks"], bias)[0]
    assert pushes[0] > 1e-3 and pushes[1:].abs().max() < 1e-6
    for sample in batch.samples:
        sample.gt_instances = sample.gt_instances[:0]
    model.parse_losses(step.losses(batch))[0].backward()
    assert all(each.grad is not None for each in model.roi_head.mask_head.parameters())


def test_lock_keeps_the_old_masks_bit_for_bit_and_says_what_boxes_alone_give(cascade, drawn, tmp_path, capsys):
    options = QUICK | dict(epochs=1, method="lock", method_options={"Rehearse.dreams": 0})
    locked = mmikl.add(labels=drawn.boxes, out=tmp_path / "new", **cascade, **options)
    assert "only boxes for 'cross', so their masks will be a guess" in capsys.readouterr().err
    image = drawn.folder / "images/test-000.png"
    before = mmikl.predict(cascade["model"], image, weights=cascade["weights"])["annotations"]
    after = mmikl.predict(locked, image)["annotations"]
    old, new = ([each for each in after if (each["category_id"] == 3) == kind] for kind in (False, True))
    assert before and [each["segmentation"] for each in old] == [each["segmentation"] for each in before]
    assert new and all("segmentation" in each for each in new)


def test_polygons_teach_a_class_agnostic_head_and_boxes_alone_teach_a_first_one_to_fill_them(drawn, tmp_path, capsys):
    coco = json.loads(drawn.boxes.read_text())
    coco["categories"].append(dict(id=9, name="wedge"))
    wedge = dict(id=99, image_id=coco["images"][0]["id"], category_id=9, segmentation=[[5, 5, 60, 5, 5, 60]])
    (labels := tmp_path / "mixed.json").write_text(json.dumps(coco | dict(annotations=[*coco["annotations"], wedge])))
    options = QUICK | dict(arch="tiny-masks", epochs=1, cfg_options={"model.roi_head.mask_head.class_agnostic": True})
    first = mmikl.train(labels, tmp_path / "first", images=drawn.folder, **options)
    told = capsys.readouterr().err
    assert "masks of 'wedge' are learned" in told and "only boxes for 'cross', so their masks will fill" in told
    assert len(read_checkpoint(first.path / "model.pth")["state_dict"]["roi_head.mask_head.conv_logits.bias"]) == 1
    with running(read_config(tmp_path / "first.work/step.py"), torch.device("cpu")) as runner:
        runner.model.step.dataloader = runner.train_dataloader
        (regions,) = runner.model.train().student_pass(next(runner.model.step.batches())).head.masks
    covered = regions.targets.mean((1, 2))
    assert regions.known.all() and covered[regions.labels == 0].max() == 1
    assert covered[regions.labels == 1].tolist()[0] == pytest.approx(0.5, abs=0.03)


def test_a_measure_of_masks_is_refused_before_training_a_model_that_has_none(drawn, tmp_path):
    with pytest.raises(mmikl.InputError, match="needs a model with a mask head"):
        mmikl.train(drawn.few, tmp_path / "new", arch="tiny", measure="mask AP50", **QUICK)
