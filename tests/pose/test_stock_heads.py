"""One contract for every head that mmikl can grow, each from one of MMPose's own configs with a narrow backbone."""

import json
from collections import OrderedDict

import numpy as np
import pytest
import torch

import mmikl
from mmikl.core.config_text import read_config
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import HEAD_ADAPTERS
from mmikl.step.train import running

pytestmark = pytest.mark.filterwarnings("ignore:The metainfo config file")

BODY = "mmpose::body_2d_keypoint/"
HEATMAP = BODY + "topdown_heatmap/coco/td-hm_{}-210e_coco-256x{}.py"
RESNET = dict(_delete_=True, type="ResNet", depth=18, stem_channels=8, base_channels=8)
DECONVS = dict(in_channels=64, deconv_out_channels=(8, 8, 8))
CSPNEXT = dict(widen_factor=0.125, deepen_factor=0.1)
STOCK = {
    "resnet": (HEATMAP.format("res50_8xb64", 192), dict(backbone=RESNET, head=DECONVS)),
    "vitpose": (
        HEATMAP.format("ViTPose-small-simple_8xb64", 192),
        dict(backbone=RESNET | dict(out_indices=(2,)), head=dict(in_channels=32)),
    ),
    "vipnas": (
        HEATMAP.format("vipnas-res50_8xb64", 192),
        dict(backbone=RESNET, head=DECONVS | dict(deconv_num_groups=(2, 2, 2))),
    ),
    "hourglass": (
        HEATMAP.format("hourglass52_8xb32", 256),
        dict(
            backbone=RESNET | dict(num_stages=1, strides=(1,), dilations=(1,), out_indices=(0,)),
            neck=dict(type="FeatureMapProcessor", select_index=(0, 0)),
            head=dict(in_channels=8, num_stages=2),
        ),
    ),
    "rsn": (
        HEATMAP.format("2xrsn50_8xb32", 192),
        dict(
            backbone=dict(unit_channels=8, num_blocks=[1, 1, 1, 1], num_steps=2),
            head=dict(unit_channels=8),
        ),
    ),
    "simcc": (BODY + "simcc/coco/simcc_res50_8xb64-210e_coco-256x192.py", dict(backbone=RESNET, head=DECONVS)),
    "rtmpose": (
        BODY + "rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py",
        dict(backbone=CSPNEXT, head=dict(in_channels=128, gau_cfg=dict(use_rel_bias=True))),
    ),
    "rtmw": (
        "mmpose::wholebody_2d_keypoint/rtmpose/cocktail14/rtmw-m_8xb1024-270e_cocktail14-256x192.py",
        dict(
            backbone=CSPNEXT,
            neck=dict(in_channels=[32, 64, 128], num_csp_blocks=1),
            head=dict(in_channels=128, final_layer_kernel_size=1),
        ),
    ),
    "regression": (
        BODY + "topdown_regression/coco/td-reg_res50_8xb64-210e_coco-256x192.py",
        dict(backbone=RESNET, head=dict(in_channels=64)),
    ),
    "rle": (
        BODY + "topdown_regression/coco/td-reg_res50_rle-8xb64-210e_coco-256x192.py",
        dict(backbone=RESNET, head=dict(in_channels=64)),
    ),
    "dsnt": (
        BODY + "integral_regression/coco/ipr_res50_dsnt-8xb64-210e_coco-256x256.py",
        dict(backbone=RESNET, head=DECONVS),
    ),
    "integral": (
        BODY + "integral_regression/coco/ipr_res50_8xb64-210e_coco-256x256.py",
        dict(backbone=RESNET, head=DECONVS | dict(type="IntegralRegressionHead")),
    ),
}
NEW = ("left_foot", "right_foot")
QUICK = dict(ignore=["left_knee", "right_knee"], epochs=1, batch_size=2, hold_out=0, device="cpu", trust_boxes=True)


@pytest.fixture(scope="module")
def feet(tmp_path_factory):
    from mmikl.pose.figures import LEGS, write_figures

    return write_figures(tmp_path_factory.mktemp("feet") / "feet.json", 2, LEGS, seed=0)


def old_part(outputs, count):
    return [tensor[:, :count] for tensor in (outputs if isinstance(outputs, tuple) else [outputs])]


def with_lively_head(checkpoint):
    """The hosts initialise a head so that its outputs are all but zero, and any two heads would pass for equal.

    So is CSPNeXt. With no features, the flip test would give a point and its mirror image exactly the same score.
    """
    for key, tensor in checkpoint["state_dict"].items():
        faint = key.startswith(("head.", "backbone.stem.", "backbone.stage"))
        if faint and key.endswith("weight") and tensor.dim() > 1 and "flow_model" not in key:
            torch.nn.init.kaiming_normal_(tensor)


@pytest.mark.parametrize("name", STOCK)
@pytest.mark.slow
def test_a_stock_head_grows_trains_exports_and_reloads(name, stock_model, feet, tmp_path):
    from mmpose.apis import inference_topdown, init_model

    config, weights = stock_model(*STOCK[name], with_lively_head)
    grown = mmikl.add(config, feet, tmp_path / "new", weights=weights, precision="float32", **QUICK)
    old_count = len(grown.manifest.labels.old)
    assert grown.manifest.labels.new == NEW

    step_config = read_config(tmp_path / "new.work/step.py")
    step_config["model"]["step"]["methods"] = [dict(type="KSD")]
    with running(step_config, torch.device("cpu")) as runner:
        model, step = runner.model, runner.model.step
        model.init_weights()
        step.dataloader = runner.train_dataloader
        batch = next(step.batches())
        student, teacher = model.eval().student_pass(batch).head, step.teacher_outputs(batch).head
        for ours, theirs in zip(old_part(student, old_count), old_part(teacher, old_count), strict=True):
            between_keypoints = (theirs - theirs.roll(1, 1)).abs().max()
            assert between_keypoints > 1e-4
            if "independent outputs" in model.abilities:
                assert (ours - theirs).abs().max() < 1e-3 * between_keypoints
        assert ("heatmaps" in model.abilities) == (grown.manifest.history[-1].method == "keep")

        key, rows = next(iter(model.row_names(step.labels.names).items()))
        labelled = torch.autograd.grad(step.task_loss(model, batch), model.get_parameter(key))[0]
        learning = {row[0] for row, gradient in zip(rows, labelled, strict=True) if gradient.any()}
        assert learning == set(NEW) if "independent outputs" in model.abilities else learning >= set(NEW)
        before = step.losses(batch)["loss_ksd"]
        for parameter in model.head.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        assert step.losses(batch)["loss_ksd"] > before + 1e-6

    image = feet.parent / "images/feet-000.png"
    ours = mmikl.predict(grown, image, device="cpu")["annotations"][0]
    assert "mmikl." not in (grown.path / "config.py").read_text()
    with host_scope("mmpose"):
        stock = init_model(str(grown.path / "config.py"), device="cpu")
        stock.load_state_dict(torch.load(grown.path / "model.pth", weights_only=True)["state_dict"], strict=True)
        theirs = inference_topdown(stock, str(image))[0].pred_instances
    assert theirs.keypoints.shape == (1, old_count + 2, 2)
    assert np.allclose(ours["keypoint_scores"], theirs.keypoint_scores[0], atol=1e-5)
    assert np.allclose(np.reshape(ours["keypoints"], (-1, 3))[:, :2], theirs.keypoints[0], rtol=1e-3, atol=0.05)
    assert mmikl.export(grown).gap < 1e-3


def test_the_contract_covers_every_registered_head():
    HEAD_ADAPTERS.import_from_location()
    covered = {(read_config(base)["model"]["head"] | model["head"])["type"] for base, model in STOCK.values()}
    assert covered == set(HEAD_ADAPTERS.module_dict)


def test_the_onnx_file_gives_pytorchs_heatmaps_and_names_its_keypoints(grown, command, tmp_path):
    import onnxruntime

    from mmikl.networks.building import load_network

    assert command("export", grown.path, "--onnx", tmp_path / "body.onnx").status == 0
    session, crops = onnxruntime.InferenceSession(tmp_path / "body.onnx"), torch.randn(5, 3, 64, 64)
    with host_scope("mmpose"):
        expected = load_network(grown.path / "config.py", grown.path / "model.pth")(crops, None)
    assert np.abs(session.run(["heatmaps"], dict(input=crops.numpy()))[0] - expected.numpy()).max() < 1e-3
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["keypoints"])) == grown.manifest.labels.names
    assert command("export", grown.path, "--onnx", grown.path / "model.pth").status == 2


def test_a_checkpoint_of_mmpose_0_x_loads(stock_model, feet, tmp_path):
    def older(checkpoint):
        state = checkpoint["state_dict"].items()
        renamed = ((key.replace("head.", "keypoint_head."), value) for key, value in state if "num_batches" not in key)
        checkpoint |= dict(state_dict=OrderedDict(renamed), meta=dict(mmpose_version="0.29.0"))

    image = feet.parent / "images/feet-000.png"
    found = [
        mmikl.predict(config, image, weights=weights)
        for config, weights in (stock_model(*STOCK["resnet"]), stock_model(*STOCK["resnet"], older))
    ]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rtmpose", dict(method="lwf"), "LwF needs a model with heatmaps.*register an adapter"),
        ("rtmpose", dict(method="freeze"), "Freeze needs a model with independent outputs"),
        ("regression", dict(method=[dict(type="KANet")]), "KANet needs a model with heatmaps"),
        ("simcc", dict(input_size=128), "SimCCHead only takes its own input size, 192x256"),
    ],
)
def test_what_does_not_fit_a_head_is_refused_before_training(stock_model, feet, tmp_path, name, options, message):
    config, weights = stock_model(*STOCK[name])
    with pytest.raises(mmikl.InputError, match=message):
        mmikl.add(config, feet, tmp_path / "new", weights=weights, **QUICK, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arch", "message"),
    [
        (HEATMAP.format("cpm_8xb64", 192), "CPMHead has no final layer"),
        (HEATMAP.format("hrnet-w32_udp-regress-8xb64", 192), "HeatmapHead gives offsets"),
        (BODY + "dekr/coco/dekr_hrnet-w32_8xb10-140e_coco-512x512.py", "BottomupPoseEstimator"),
    ],
)
def test_another_model_is_refused_by_name(feet, tmp_path, arch, message):
    with pytest.raises(mmikl.InputError, match=f"{message}.*register"):
        mmikl.train(feet, tmp_path / "new", arch=arch)
