"""One contract for every detector that mmikl can teach, each from one of MMDetection's own configs, made narrow."""

import math

import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torchvision.ops import box_iou

import mmikl
from mmikl.core.config_text import read_config
from mmikl.det.configs import class_count, resized
from mmikl.det.distances import feature_distance
from mmikl.det.rehearsal.dreams import prepared
from mmikl.det.rehearsal.imitation import dense_imitation, region_imitation
from mmikl.methods import Batch, Outputs
from mmikl.methods.passes import tapping
from mmikl.networks.building import load_network
from mmikl.networks.measures import flattened
from mmikl.networks.pipelines import prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.protocols.protocol import Protocol
from mmikl.step.method_specs import weights_of
from mmikl.step.train import running
from mmikl.tasks.task import all_tasks

RESNET = dict(depth=18, base_channels=8)
FPN = dict(in_channels=[8, 16, 32, 64], out_channels=8)
BOX_HEAD = dict(in_channels=8, fc_out_channels=16)
FASTER = "mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"
CASCADE = "mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py"


def two_stage(box_head):
    roi_head = dict(bbox_roi_extractor=dict(out_channels=8), bbox_head=box_head)
    rpn_head = dict(in_channels=8, feat_channels=8)
    return dict(
        backbone=RESNET, neck=FPN, rpn_head=rpn_head, roi_head=roi_head, test_cfg=dict(rpn=dict(max_per_img=50))
    )


STOCK = {
    "faster": lambda: (FASTER, two_stage(BOX_HEAD)),
    "cascade": lambda: (
        CASCADE,
        two_stage([h | BOX_HEAD for h in read_config(CASCADE)["model"]["roi_head"]["bbox_head"]]),
    ),
    "retinanet": lambda: (
        "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py",
        dict(backbone=RESNET, neck=FPN, bbox_head=dict(in_channels=8, feat_channels=8, stacked_convs=1)),
    ),
    "rtmdet": lambda: (
        "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py",
        dict(
            backbone=dict(widen_factor=0.125),
            neck=dict(in_channels=[32, 64, 128], out_channels=16),
            bbox_head=dict(in_channels=16, feat_channels=16),
        ),
    ),
    "yolox": lambda: (
        "mmdet::yolox/yolox_nano_8xb8-300e_coco.py",
        dict(
            backbone=dict(widen_factor=0.125),
            neck=dict(in_channels=[32, 64, 128], out_channels=16),
            bbox_head=dict(in_channels=16, feat_channels=16),
        ),
    ),
}
QUICK = dict(epochs=1, batch_size=4, input_size=128, hold_out=0, device="cpu", precision="float32")
SMALL_IMAGES = [dict(type="LoadImageFromFile"), dict(type="Resize", scale=(128, 128)), dict(type="PackDetInputs")]
LATENT = torch.tensor([[32.0, 32, 96, 96]])


def as_mmdet_2_saved_it(checkpoint):
    checkpoint["state_dict"] |= {"data_preprocessor.mean": torch.zeros(3, 1, 1), "ema_neck_weight": torch.zeros(1)}
    checkpoint["meta"]["CLASSES"] = tuple(f"thing {index}" for index in range(80))


@pytest.fixture(scope="module", params=STOCK)
def grown(request, stock_model, shapes, tmp_path_factory):
    config, weights = stock_model(*STOCK[request.param](), as_mmdet_2_saved_it)
    return mmikl.add(config, shapes.new, tmp_path_factory.mktemp("grown") / "new", weights=weights, **QUICK)


@pytest.fixture
def step(grown):
    with running(read_config(f"{grown.path}.work/step.py"), torch.device("cpu")) as runner:
        runner.model.init_weights()
        runner.model.step.dataloader = runner.train_dataloader
        yield runner.model.train().step


def test_the_export_reloads_as_the_stock_detector(grown, shapes):
    from mmdet.apis import inference_detector, init_detector

    assert "mmikl." not in (grown.path / "config.py").read_text()
    with host_scope("mmdet"):
        stock = init_detector(str(grown.path / "config.py"), str(grown.path / "model.pth"), device="cpu")
        stock.load_state_dict(torch.load(grown.path / "model.pth", weights_only=True)["state_dict"], strict=True)
        inference_detector(stock, str(shapes.folder / "images/test-000.png"))
    assert stock.dataset_meta["classes"][79:] == ("thing 79", *grown.manifest.labels.new)
    assert grown.manifest.history[-1].method == "keep"


def test_the_old_classes_keep_their_scores_as_the_head_grows(step):
    layer = [key for key in step.model.row_names(()) if "cls" in key][-1].rpartition(".")[0]
    old, new = (net.get_submodule(layer) for net in (step.teacher, step.model))
    if isinstance(old, torch.nn.Linear):
        inputs = torch.randn(5, old.in_features)
        assert torch.allclose(new(inputs)[:, [*range(80), 82]], old(inputs), atol=1e-6)
    else:
        inputs = torch.randn(1, old.in_channels, 4, 4)
        assert torch.allclose(new(inputs).unflatten(1, (-1, 82))[:, :, :80].flatten(1, 2), old(inputs), atol=1e-5)


def background_gradient(step, batch, latent):
    """How hard the class scores of the candidates on ``LATENT`` are pushed, in an image with no labelled box."""
    model, sample = step.model, batch.samples[0].new()
    sample.gt_instances = sample.gt_instances[:0]
    sample.ignored_instances = InstanceData(bboxes=LATENT[:latent], labels=torch.zeros(latent, dtype=torch.long))
    batch, two_stages = Batch(batch.inputs[:1], [sample]), "regions" in model.abilities
    dense = model.rpn_head if two_stages else model.bbox_head
    if two_stages:
        dense.sampler.num = 10**6  # every anchor that may be a negative is one
    with tapping(model, ["rpn_head" if two_stages else "bbox_head"]) as taps:
        outputs = model.student_pass(batch)
    scores, _, *objectness = next(iter(taps.values())).output
    scores, width = (objectness[0], 1) if objectness else (scores, dense.cls_out_channels)
    gradients = torch.autograd.grad(model.parse_losses(model.task_losses(outputs, batch))[0], scores)
    priors = torch.cat(dense.prior_generator.grid_priors([level.shape[2:] for level in scores], device="cpu"))
    pushes = torch.cat([g.permute(0, 2, 3, 1).reshape(-1, width) for g in gradients]).abs().sum(1)
    on_it = ((priors - 64).abs().amax(1) < 32) if priors.shape[1] == 2 else box_iou(priors, LATENT)[:, 0] > 0.5
    assert on_it.any() and pushes[~on_it].sum() > 0
    results = [pushes[on_it].sum()]
    if two_stages:
        proposals = [InstanceData(bboxes=LATENT + torch.tensor([[0.0], [4], [8]]))]
        results.append(model.sampled_rois(model.features(model, batch), proposals, batch).class_losses.sum())
    return results


def test_a_latent_box_gets_no_background_gradient(step):
    batch = next(step.batches())
    assert all(push > 0 for push in background_gradient(step, batch, latent=0))
    assert all(push == 0 for push in background_gradient(step, batch, latent=1))


def test_our_losses_add_up_to_the_stock_ones(step):
    model, batch = step.model, next(step.batches())
    stock = next(kind for kind in type(model).__mro__ if kind.__module__.startswith("mmdet"))
    torch.manual_seed(0)
    ours = step.task_loss(model, batch)
    torch.manual_seed(0)
    theirs = stock.loss(model, batch.inputs, batch.samples)
    assert ours.item() == pytest.approx(model.parse_losses(theirs)[0].item(), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [("rtmdet", "gda", "Projection needs a model with regions"), ("cascade", "mma", "MMA needs a model with one box")],
)
def test_a_method_that_does_not_fit_is_refused_before_training(stock_model, shapes, tmp_path, name, method, message):
    config, weights = stock_model(*STOCK[name]())
    with pytest.raises(mmikl.InputError, match=message):
        mmikl.add(config, shapes.new, tmp_path / "new", weights=weights, method=method, **QUICK)
    assert not list(tmp_path.iterdir())


def test_any_other_detector_predicts_but_is_not_taught(stock_model, shapes, tmp_path):
    narrow = dict(backbone=RESNET, neck=FPN, bbox_head=dict(in_channels=8, feat_channels=32, stacked_convs=1))
    config, weights = stock_model("mmdet::atss/atss_r50_fpn_1x_coco.py", narrow)
    assert len(mmikl.predict(config, shapes.folder / "images/test-000.png", weights=weights)["categories"]) == 80
    with pytest.raises(mmikl.InputError, match=r"is a ATSS.*register an adapter"):
        mmikl.add(config, shapes.new, tmp_path / "new", weights=weights)


def test_an_unlabelled_image_never_pushes_a_new_class_down(step):
    batch, pushes = next(step.batches()), {}
    biases = {key: rows for key, rows in step.model.row_names(step.labels.names).items() if "cls" in key}
    biases = {key: rows for key, rows in biases.items() if key.endswith("bias")}
    for unlabelled in (False, True):
        searched = batch.samples[0].searched & (not unlabelled)
        sample = batch.samples[0].new(metainfo=batch.samples[0].metainfo | dict(searched=searched))
        # YOLOX trains its classes on objects alone, so there is one, of an old class.
        sample.gt_instances = InstanceData(bboxes=LATENT, labels=torch.tensor([0]))
        loss = step.task_loss(step.model, Batch(batch.inputs[:1], [sample]))
        gradients = torch.autograd.grad(loss, [step.model.get_parameter(key) for key in biases])
        names = [row[1] if isinstance(row, tuple) else row for rows in biases.values() for row in rows]
        new = torch.tensor([name in step.labels.new for name in names])
        pushes[unlabelled] = torch.cat(gradients)[new].max().item(), torch.cat(gradients)[~new].max().item()
    assert pushes[True][0] <= 0 < min(pushes[True][1], *pushes[False])


def test_rehearsal_starts_at_nothing_for_the_old_classes_and_sees_one_of_them_drift(step):
    model, batch, old = step.model, next(step.batches()), len(step.labels.old)
    counted = (torch.arange(old + 2) < old).expand(len(batch.samples), -1)
    ours, theirs = (model.features(network, batch) for network in (model, step.teacher))
    biases = {key: rows for key, rows in model.row_names(step.labels.names).items() if "cls" in key and "bias" in key}

    def shift(names, amount):
        for key, rows in biases.items():
            chosen = [(row[1] if isinstance(row, tuple) else row) in names for row in rows]
            model.get_parameter(key).data[chosen] += amount

    def distance():
        if "regions" in model.abilities:
            return region_imitation(step, ours, theirs, batch.samples, counted).item()
        return dense_imitation(step, model.bbox_head(ours), step.teacher.bbox_head(theirs), counted).item()

    shift(step.labels.new, -30)
    assert abs(distance()) < 1e-3 and feature_distance(ours, theirs) < 1e-9
    shift(step.labels.old[:1], 5)
    assert distance() > 0.05


@pytest.mark.parametrize("name", ["cascade", "retinanet", "yolox"])
def test_a_locked_detector_gives_its_old_outputs_bit_for_bit(stock_model, shapes, tmp_path, name):
    config, weights = stock_model(*STOCK[name](), test_dataloader=dict(dataset=dict(pipeline=SMALL_IMAGES)))
    options = {key: value for key, value in QUICK.items() if key != "input_size"}
    locked = mmikl.add(config, shapes.new, tmp_path / "new", weights=weights, method="lock", **options)
    with host_scope("mmdet"):
        old, new = load_network(config, weights), load_network(locked.path / "config.py", locked.path / "model.pth")
    batch = prepared(old, 255 * torch.rand(1, 3, 128, 128))
    assert torch.equal(flattened(old._forward(*batch)), flattened(new._forward(*batch)[0]))
    assert new.counts == [80, 2]


def test_yolox_spares_the_objectness_of_what_only_an_imitated_class_explains(stock_model, shapes, tmp_path):
    config, weights = stock_model(*STOCK["yolox"]())
    mmikl.add(config, shapes.new, tmp_path / "new", weights=weights, method="finetune", **QUICK)
    with running(read_config(tmp_path / "new.work/step.py"), torch.device("cpu")) as runner:
        model, sample = runner.model, DetDataSample()
        sample.gt_instances = InstanceData(bboxes=torch.zeros(0, 4), labels=torch.zeros(0, dtype=torch.long))
        classes = torch.full((1, 82, 1, 1), -20.0)
        classes[0, 0], classes[0, 80] = 20, 0  # surely the first old class, and by half the first new one
        maps = [[each] * 3 for each in (classes, torch.zeros(1, 4, 1, 1), torch.zeros(1, 1, 1, 1))]
        batch, outputs = Batch(torch.zeros(1), [sample]), Outputs((), maps)
        assert model.task_losses(outputs, batch)["loss_obj"].item() == pytest.approx(-3 * math.log(1 / 2))
        sample.imitated = torch.arange(82) < 80
        assert model.task_losses(outputs, batch)["loss_obj"].item() == pytest.approx(-3 * math.log(3 / 4))
        classes[0, 0], sample.gt_instances = torch.nan, InstanceData(bboxes=LATENT - 40, labels=torch.tensor([80]))
        assert model.task_losses(outputs, batch)["loss_obj"].isnan()  # which ends the step with a message


def test_a_fixed_input_is_padded_to_the_largest_stride():
    config = resized(read_config("mmdet::rtmdet/rtmdet_x_p6_4xb8-300e_coco.py"), (160, 128))
    assert [step["size"] for step in prediction_pipeline(config) if step["type"] == "Pad"] == [(192, 192)]


@pytest.mark.parametrize(("name", "swept"), [("faster", "Recall.weight"), ("rtmdet", "Imitate.weight")])
def test_a_sweep_of_the_default_varies_the_part_that_the_model_uses(name, swept):
    config = read_config(STOCK[name]()[0]) | dict(protocol=dict(train={}, test=0.1, steps=[1, 1]))
    assert list(weights_of(Protocol.of(config).parts(all_tasks()["det"]), {})) == [swept]


def test_an_rpn_that_counts_its_one_class_is_not_taken_for_the_head():
    assert class_count(dict(rpn_head=dict(num_classes=1), roi_head=dict(bbox_head=[dict(num_classes=7)]))) == 7
