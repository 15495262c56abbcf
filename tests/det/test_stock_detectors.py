"""One contract for every detector that mmikl can teach, each from one of MMDetection's own configs, made narrow."""

import math
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.logging import MessageHub
from mmengine.structures import InstanceData
from stock_detectors import CSP, STOCK, dense, stock_config
from torchvision.ops import box_iou

import mmikl
from mmikl.core.config_text import config_text, read_config
from mmikl.core.model_dir import work_dir
from mmikl.det.branched import own_branch
from mmikl.det.configs import resized
from mmikl.det.detectors import IncrementalDetector
from mmikl.det.distances import by_place, feature_distance
from mmikl.det.passes import box_head_outputs, box_head_stages, query_pass
from mmikl.det.rehearsal.dreams import prepared
from mmikl.det.rehearsal.imitation import head_imitation
from mmikl.det.shapes import write_shapes
from mmikl.errors import SetupError
from mmikl.methods import Batch, Outputs
from mmikl.methods.passes import tapping
from mmikl.networks.building import build_network, load_network
from mmikl.networks.measures import flattened
from mmikl.networks.pipelines import prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.openmmlab.stand_ins import stand_ins
from mmikl.protocols.protocol import Protocol
from mmikl.registry import MODELS
from mmikl.step.export import export
from mmikl.step.method_specs import weights_of
from mmikl.step.request import open_request, plan_request
from mmikl.step.train import train_step
from mmikl.tasks.model_loading import task_of_config
from mmikl.tasks.task import all_tasks

pytestmark = pytest.mark.slow

QUICK = dict(epochs=1, batch_size=2, hold_out=0, lr=1e-4, device="cpu", precision="float32")
LATENT = torch.tensor([[32.0, 32, 96, 96]])
OLD, NEW = 80, 80  # how many classes the stock model has, and the index of the first step's


def as_mmdet_2_saved_it(checkpoint):
    """A head starts with all but equal scores, so each class gets a bias of its own to be told by."""
    for key, tensor in checkpoint["state_dict"].items():
        if key.endswith("bias") and "head" in key and len(tensor) >= OLD:
            tensor += 0.3 * torch.randn_like(tensor)
    checkpoint["state_dict"] |= {"data_preprocessor.mean": torch.zeros(3, 1, 1), "ema_neck_weight": torch.zeros(1)}
    checkpoint["meta"]["CLASSES"] = tuple(f"thing {index}" for index in range(OLD))


@pytest.fixture(scope="module")
def lessons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lessons")
    return [write_shapes(folder / f"{name}.json", 2, (name,), seed=1) for name in ("cross", "ring")]


def saved(folder, config):
    """The config's file, and random weights for it in the model zoo's file format."""
    (folder / "stock.py").write_text(config_text(config))
    with host_scope("mmdet"):
        torch.manual_seed(0)
        network = build_network(config["model"], "The config")
        network.init_weights()
    as_mmdet_2_saved_it(checkpoint := dict(state_dict=network.state_dict(), meta={}))
    torch.save(checkpoint, folder / "stock.pth", _use_new_zipfile_serialization=False)
    return dict(model=folder / "stock.py", weights=folder / "stock.pth")


def taught(labels, out, **request):
    """A step as `add` plans, trains and exports it. Its scores and report would take as long again."""
    start, options = open_request(request | QUICK)
    plan = plan_request(start, labels, options, work_dir(out))
    out.mkdir()
    plan.work.mkdir()
    export(plan, trained := train_step(plan), out).manifest.write(out)
    return SimpleNamespace(path=out, plan=plan, losses=trained.losses)


def student(plan):
    model = build_network(plan.config["model"], "The step")
    model.take_over(model.step.teacher)
    return model


@pytest.fixture(scope="module", params=STOCK)
def grown(request, lessons, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grown")
    return taught(lessons[0], folder / "new", **saved(folder, stock_config(request.param, side=64)))


@pytest.fixture(scope="module")
def started(grown):
    with host_scope("mmdet"):
        return student(grown.plan)


@pytest.fixture
def step(started):
    """As it is before its first iteration."""
    state = deepcopy(started.state_dict())
    with host_scope("mmdet"):
        MessageHub.get_current_instance().update_info("epoch", 0)  # TOOD asks for it
        yield started.train().step
    started.load_state_dict(state)


def drawn(model, *images):
    """A batch of noise. Each image is given as the classes that it has at ``LATENT``, and more of its metainfo."""
    batch = prepared(model, 255 * torch.rand(len(images), 3, 128, 128, generator=torch.Generator().manual_seed(0)))
    for sample, (labels, metainfo) in zip(batch.samples, images, strict=True):
        sample.set_metainfo(metainfo)
        sample.gt_instances = InstanceData(bboxes=LATENT[: len(labels)], labels=torch.tensor(labels, dtype=torch.long))
    return batch


def class_biases(step):
    """Each bias that scores the classes, with the name of the class of each of its rows."""
    rows = step.model.row_names(step.labels.names)
    keys = (key for key in rows if key.endswith("bias") and ("cls" in key))
    return {step.model.get_parameter(k): [row[1] if isinstance(row, tuple) else row for row in rows[k]] for k in keys}


def test_the_contract_covers_every_registered_family():
    MODELS.import_from_location()
    students = {name for name, kind in MODELS.module_dict.items() if issubclass(kind, IncrementalDetector)}
    assert students == {f"Incremental{name.partition(':')[0]}" for name in STOCK}


def test_the_export_loads_strictly_into_the_stock_detector(grown, lessons):
    from mmdet.apis import inference_detector, init_detector

    assert "mmikl." not in (grown.path / "config.py").read_text()
    with host_scope("mmdet"):
        detector = init_detector(str(grown.path / "config.py"), str(grown.path / "model.pth"), device="cpu")
        detector.load_state_dict(torch.load(grown.path / "model.pth", weights_only=True)["state_dict"], strict=True)
        inference_detector(detector, str(lessons[0].parent / "images/cross-000.png"))
    assert type(detector).__module__.startswith("mmdet") and detector.dataset_meta["classes"][79:] == (
        "thing 79",
        "cross",
    )
    assert grown.plan.record.method == ("gm-pseudo" if type(detector).__name__ == "SingleStageDetector" else "keep")


def old_outputs(network, batch, classes):
    """What the stock code gives for the old classes, the background and the boxes, read as its predictions read it."""
    features, softmax_rows = network.extract_feat(batch.inputs), [*range(OLD), -1]
    if stages := box_head_stages(network):
        outputs = [box_head_outputs(network, features, [LATENT], *stage) for stage in stages]
        return [[logits[:, softmax_rows], deltas[:, :OLD]] for logits, deltas in outputs]
    scores, *others = network._forward(*batch)
    width = getattr(network.bbox_head, "cls_out_channels", classes)
    scores = scores if isinstance(scores, torch.Tensor) else by_place(scores, width)
    return [scores[..., softmax_rows if width > classes else softmax_rows[:-1]], *others]


@torch.no_grad()
def test_the_old_outputs_are_unchanged_after_growing(step):
    batch = drawn(step.model, ([], {}))
    ours, theirs = old_outputs(step.model.eval(), batch, OLD + 1), old_outputs(step.teacher, batch, OLD)
    torch.testing.assert_close(flattened(ours), flattened(theirs), atol=1e-4, rtol=1e-4)


def test_a_second_step_with_lock_gives_the_old_outputs_bit_for_bit(grown, lessons, tmp_path):
    """Each family's first step has made dreams, which are most of its cost. Here one family of each kind does."""
    as_it_is = grown.plan.base["model"]["type"] in ("FasterRCNN", "FCOS", "DETR") or grown.plan.record.method != "keep"
    options = {} if as_it_is else {"Rehearse.dreams": 0}
    locked = taught(lessons[1], tmp_path / "new", model=grown.path, method="lock", method_options=options)
    with host_scope("mmdet"), torch.no_grad():
        old, new = (load_network(each.path / "config.py", each.path / "model.pth") for each in (grown, locked))
        batch = drawn(old, ([], {}))
        before, after = (each.predict(batch.inputs, [batch.samples[0].new()])[0].pred_instances for each in (old, new))
        assert torch.equal(before.scores.sort().values, after.scores[after.labels <= NEW].sort().values)
        assert torch.equal(flattened(old._forward(*batch)), flattened(new._forward(*batch)[0]))
    assert new.counts == [OLD + 1, 1]


def test_our_losses_add_up_to_the_stock_ones(step):
    model, batch = step.model, drawn(step.model, ([NEW], {}), ([0], {}))
    kind = next(kind for kind in type(model).__mro__ if kind.__module__.startswith("mmdet"))
    torch.manual_seed(0)
    ours = step.task_loss(model, batch)
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:  # the stock loss would ask for masks
        if getattr(model, "with_mask", False):
            patch.setattr(type(model.roi_head), "with_mask", False)
        theirs = kind.loss(model, batch.inputs, batch.samples)
    assert ours.item() == pytest.approx(model.parse_losses(theirs)[0].item(), rel=1e-3)


def pushes_down(step, batch):
    """How hard the task's loss lowers each class's scores."""
    torch.manual_seed(0)
    biases, pushes = class_biases(step), dict.fromkeys(step.labels.names, 0.0)
    gradients = torch.autograd.grad(step.task_loss(step.model, batch), list(biases), allow_unused=True)
    for names, gradient in zip(biases.values(), gradients, strict=True):
        for name, push in zip(names, gradient.tolist() if gradient is not None else [0] * len(names), strict=True):
            pushes |= {name: pushes[name] + push} if name in pushes else {}
    return list(pushes.values())


def test_a_class_is_pushed_down_only_in_the_images_that_were_searched_for_it(step):
    """YOLOX and SSD train their classes only beside an object, so each image has one."""
    searched, unsearched = (([0], dict(searched=np.arange(OLD + 1) < count)) for count in (OLD + 1, OLD))
    pairs = (unsearched, unsearched), (unsearched, searched), (searched, unsearched), (searched, searched)
    never, second, first, both = (pushes_down(step, drawn(step.model, *pair)) for pair in pairs)
    assert never[NEW] <= 0 < min(never[1], both[NEW])
    assert never[NEW] < min(first[NEW], second[NEW]) and max(first[NEW], second[NEW]) < both[NEW]


def background_gradient(step, latent):
    """How hard the first class's scores of the candidates on ``LATENT`` are pushed, where no box is labelled."""
    model, batch = step.model, drawn(step.model, ([], {}))
    batch.samples[0].ignored_instances = InstanceData(bboxes=LATENT[:latent], labels=torch.zeros(latent).long())
    name = "rpn_head" if "regions" in model.abilities else "bbox_head"
    head = model.get_submodule(name)
    if "regions" in model.abilities:
        head.sampler.num = 10**6  # every anchor that may be a negative is one
    with tapping(model, [name]) as taps:
        loss = step.task_loss(model, batch)
    scores, boxes, *others = taps[name].output
    if "object queries" in model.abilities:
        pushes, on_it = (
            torch.autograd.grad(loss, scores)[0][:, 0, :, 0],
            (boxes[:, 0, :, :2] - 0.5).abs().amax(2) < 0.25,
        )
        # Under a softmax the class shares the background's pull. Only a push away from it would punish the query.
        assert on_it.any()
        return [pushes[on_it].clamp(min=0).sum()]
    scores, width = (others[0], 1) if type(head).__name__ == "YOLOXHead" else (scores, head.cls_out_channels)
    pushes = by_place(torch.autograd.grad(loss, scores), width)[0, :, 0].abs()
    priors = torch.cat(head.prior_generator.grid_priors([level.shape[2:] for level in scores], device="cpu"))
    if getattr(model, "assigner", True) and priors.shape[1] == 4:
        on_it = box_iou(priors, LATENT)[:, 0] > 0.5
    else:
        on_it = (priors.view(len(priors), -1, 2).mean(1) - 64).abs().amax(1) < 32
    assert on_it.any() and pushes[~on_it].sum() > 0
    results = [pushes[on_it].sum()]
    if "regions" in model.abilities:
        proposals = [InstanceData(bboxes=LATENT + torch.tensor([[0.0], [4], [8]]))]
        results.append(model.sampled_rois(model.features(model, batch), proposals, batch).class_losses.sum())
    return results


def test_a_latent_box_gets_no_background_gradient(step):
    if not step.model.abilities:  # SSD takes negatives only beside an object, and all of this image is latent
        batch = drawn(step.model, ([0], {}))
        assert pushes_down(step, batch)[1] > 0
        batch.samples[0].ignored_instances = InstanceData(
            bboxes=torch.tensor([[0.0, 0, 128, 128]]), labels=torch.tensor([1])
        )
        assert pushes_down(step, batch)[1] <= 0
        return
    assert all(push > 0 for push in background_gradient(step, latent=0))
    assert all(push == 0 for push in background_gradient(step, latent=1))


def test_rehearsal_starts_at_nothing_for_the_old_classes_and_sees_one_of_them_drift(step):
    if not step.model.abilities:
        pytest.skip("a detector that is known only to predict does not rehearse")
    model, batch = step.model, drawn(step.model, ([], {}))
    counted = (torch.arange(OLD + 1) < OLD)[None]
    ours, theirs = (model.features(network, batch) for network in (model, step.teacher))

    def shift(shifted, amount):
        for bias, names in class_biases(step).items():
            bias.data[[name in shifted for name in names]] += amount

    shift(step.labels.new, -30)
    assert abs(head_imitation(step, ours, theirs, batch.samples, counted)) < 5e-3
    assert feature_distance(ours, theirs) < 1e-9
    shift(step.labels.old[:1], 5)
    assert head_imitation(step, ours, theirs, batch.samples, counted) > 0.05


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("RTMDet", "gda", "Projection needs a model with regions"),
        ("CascadeRCNN", "mma", "MMA needs a model with one box"),
    ],
)
def test_a_method_that_does_not_fit_is_refused_before_training(lessons, tmp_path, name, method, message):
    with pytest.raises(mmikl.InputError, match=message):
        mmikl.add(labels=lessons[0], out=tmp_path / "new", method=method, **saved(tmp_path, stock_config(name)))
    assert not list(tmp_path.glob("new*"))


def test_any_other_detector_predicts_but_is_not_taught(lessons, tmp_path):
    narrow = dict(neck=dict(in_channels=[40, 16, 8], out_channels=[8] * 3), bbox_head=dict(in_channels=[8] * 3))
    config = stock_config("yolo/yolov3_mobilenetv2_8xb24-320-300e_coco", backbone=dict(widen_factor=0.125), **narrow)
    files, image = saved(tmp_path, config), lessons[0].parent / "images/cross-000.png"
    assert len(mmikl.predict(files["model"], image, weights=files["weights"])["categories"]) == OLD
    with pytest.raises(mmikl.InputError, match=r"has a YOLOV3Head.*register an adapter"):
        mmikl.add(labels=lessons[0], out=tmp_path / "new", **files)


def test_a_head_that_needs_more_than_boxes_is_refused_before_training(lessons, tmp_path):
    files = saved(tmp_path, stock_config("rtmdet/rtmdet-ins_tiny_8xb32-300e_coco", **CSP))
    with pytest.raises(mmikl.InputError, match="RTMDetInsSepBNHead does not train on boxes alone"):
        mmikl.add(labels=lessons[0], out=tmp_path / "new", **files)
    assert not list(tmp_path.glob("new*"))


def test_a_layer_that_needs_a_compiled_op_is_refused_before_training(lessons, tmp_path):
    if "mmcv._ext" not in stand_ins():
        pytest.skip("the full mmcv has every op")
    files = saved(tmp_path, stock_config("guided_anchoring/ga-retinanet_r50_fpn_1x_coco", **dense()))
    with pytest.raises(SetupError, match="compiled op MaskedConv2d"):
        mmikl.add(labels=lessons[0], out=tmp_path / "new", **files)
    assert not list(tmp_path.glob("new*"))


def test_images_with_fewer_places_than_queries_are_refused_and_no_collage_is_that_small(lessons, tmp_path):
    """The four levels have 1,360 places at 256 pixels, and so 100 at 69.4."""
    files = saved(tmp_path, stock_config("DINO", side=96, num_queries=100))
    with pytest.raises(mmikl.InputError, match=r"picks 100 queries.*at least 70"):
        mmikl.add(labels=lessons[0], out=tmp_path / "new", input_size=64, **files)
    photos = write_shapes(tmp_path / "photos/none.json", 2, ("disc",), seed=2).parent / "images"
    step = taught(lessons[0], tmp_path / "new", unlabelled=photos, method_options={"Rehearse.share": 0.1}, **files)
    assert "loss_rehearse" in step.losses


def test_images_that_are_too_small_for_the_backbone_are_refused(lessons, tmp_path):
    """Its last stage mirrors two cells at each edge, so it needs three: 96 pixels."""
    switchable = dict(sac=dict(type="SAC"), stage_with_sac=(False, False, False, True), conv_cfg=dict(type="ConvAWS"))
    backbone = dict(type="DetectoRS_ResNet", depth=50, **switchable)
    config = stock_config("FasterRCNN", side=64, backbone=backbone, neck=dict(in_channels=[32, 64, 128, 256]))
    with pytest.raises(mmikl.InputError, match=r"run out of cells.*64x64.*at least 128"):
        mmikl.add(labels=lessons[0], out=tmp_path / "new", **saved(tmp_path, config))


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("dsdl/openimagesv6", "from a petrel store.*Remove backend_args"),
        ("strong_baselines/mask-rcnn_r50_fpn_rpn-2conv_4conv1fc_syncbn-all_lsj-100e_coco", "MMSyncBN.*type='BN'"),
    ],
)
def test_a_config_that_was_written_for_a_cluster_is_refused_with_its_way_out(file, message):
    with pytest.raises(mmikl.InputError, match=message):
        task_of_config(read_config(f"mmdet::{file}.py"), "The config")


def built(name, labels):
    """A student with no weights worth the name, whose teacher is never asked for."""
    model, step = stock_config(name)["model"], dict(labels=labels, teacher=dict(config="", weights=""))
    return build_network(model | dict(type=f"mmikl.Incremental{model['type']}", step=step), name)


def test_yolox_spares_the_objectness_of_what_only_an_imitated_class_explains():
    with host_scope("mmdet"):
        model, sample = built("YOLOX", [["old"], ["new"]]), DetDataSample()
        sample.gt_instances = InstanceData(bboxes=torch.zeros(0, 4), labels=torch.zeros(0, dtype=torch.long))
        classes = torch.tensor([20.0, 0]).view(1, 2, 1, 1)  # surely the old class, and by half the new one
        maps = [[each] * 3 for each in (classes, torch.zeros(1, 4, 1, 1), torch.zeros(1, 1, 1, 1))]
        batch, outputs = Batch(torch.zeros(1), [sample]), Outputs((), maps)
        assert model.task_losses(outputs, batch)["loss_obj"].item() == pytest.approx(-3 * math.log(1 / 2))
        sample.imitated = torch.tensor([True, False])
        assert model.task_losses(outputs, batch)["loss_obj"].item() == pytest.approx(-3 * math.log(3 / 4))
        classes[0, 0], sample.gt_instances = torch.nan, InstanceData(bboxes=LATENT - 40, labels=torch.tensor([1]))
        assert model.task_losses(outputs, batch)["loss_obj"].isnan()  # which ends the step with a message


def test_a_query_on_an_unlabelled_old_object_pays_nothing_while_the_class_is_imitated():
    with host_scope("mmdet"):
        model = built("DETR", [["old"], ["new"]])
        model.bbox_head.fc_cls.weight.data.zero_()
        model.bbox_head.fc_cls.bias.data = torch.tensor([0.7, 0.1, 0.2]).log()
        batch = drawn(model, ([], {}))
        batch.samples[0].imitated = torch.tensor([False, False])
        # Both layers take the weighted mean over their queries, all of which are background.
        assert step_loss(model, batch) == pytest.approx(-2 * math.log(0.2), rel=1e-4)
        batch.samples[0].imitated = torch.tensor([True, False])
        assert step_loss(model, batch) == pytest.approx(-2 * math.log(0.9), rel=1e-4)


def step_loss(model, batch):
    return model.task_losses(model.student_pass(batch), batch)["loss_cls"].item()


def test_the_encoder_of_deformable_detr_takes_no_unknown_object_for_background():
    with host_scope("mmdet"):
        model = built("DeformableDETR:two", [["old"], ["new"]])
        batch = drawn(model, ([1], {}), ([1], {}))
        batch.samples[0].imitated, batch.samples[1].imitated = torch.tensor([[True, False], [False, False]])
        inside_and_outside = torch.tensor([[0.5, 0.5, 0.1, 0.1], [0.1, 0.1, 0.1, 0.1]]).expand(2, 2, 4)
        logits = model.known_proposals(torch.ones(2, 2, 2), inside_and_outside, batch)
        assert (logits[..., 0] == 1).tolist() == [[True, False], [True, True]]


def test_a_locked_dino_picks_the_queries_that_its_branch_will(lessons, tmp_path):
    start, options = open_request(saved(tmp_path, stock_config("DINO")) | QUICK | dict(method="lock"))
    plan = plan_request(start, lessons[0], options, tmp_path / "work")
    with host_scope("mmdet"), torch.no_grad():
        model = student(plan).eval()
        config, weights = own_branch(plan.base["model"], plan.config["model"], model.state_dict())
        (branch := build_network(config, "The branch").eval()).load_state_dict(weights)
        batch = drawn(model, ([], {}))
        ours, (logits, boxes) = (
            query_pass(model, model.extract_feat(batch.inputs), batch.samples),
            branch._forward(*batch),
        )
    torch.testing.assert_close((ours.logits[..., OLD:], ours.boxes), (logits, boxes), atol=1e-3, rtol=0)


def test_a_fixed_input_is_padded_to_the_largest_stride():
    config = resized(read_config("mmdet::rtmdet/rtmdet_x_p6_4xb8-300e_coco.py"), (160, 128))
    assert [step["size"] for step in prediction_pipeline(config) if step["type"] == "Pad"] == [(192, 192)]


@pytest.mark.parametrize(
    ("name", "swept"), [("FasterRCNN", "Recall.weight"), ("RTMDet", "Imitate.weight"), ("DETR", "Imitate.weight")]
)
def test_a_sweep_of_the_default_varies_the_part_that_the_model_uses(name, swept):
    config = stock_config(name) | dict(protocol=dict(train={}, test=0.1, steps=[1, 1]))
    assert list(weights_of(Protocol.of(config).parts(all_tasks()["det"]), {})) == [swept]
