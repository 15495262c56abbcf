"""Configs and checkpoints as people have them, which are not the model zoo's."""

import sys
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mmengine.registry import TRANSFORMS

from mmikl import InputError
from mmikl.annotations.records import ImageRecord
from mmikl.core.config_text import own_imports, read_config
from mmikl.networks.building import build_network
from mmikl.networks.pipelines import able_to_load, prediction_dataset, prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.pose.framing import subject_classes
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import task_of_config

CODEC = dict(type="MSRAHeatmap", input_size=(64, 64), heatmap_size=(16, 16), sigma=1)
STEPS = [
    dict(type="LoadImage"),
    dict(type="GetBBoxCenterScale"),
    dict(type="TopdownAffine", input_size=(64, 64)),
    dict(type="PackPoseInputs"),
]
POINTS = {0: dict(name="tip", id=0, swap="top"), 1: dict(name="top", id=1, swap="tip"), 2: dict(name="end", id=2)}


def pose_config(*more, metainfo=None):
    head = dict(type="HeatmapHead", in_channels=8, out_channels=3, decoder=CODEC)
    dataset = dict(type="CocoDataset", metainfo=metainfo, pipeline=[STEPS[0], *more, *STEPS[1:]])
    return dict(
        default_scope="mmpose", model=dict(type="TopdownPoseEstimator", head=head), val_dataloader=dict(dataset=dataset)
    )


def manifest(config, meta=None, source="config.py"):
    return task_of_config(config, source).architecture.stock_manifest(
        config, dict(meta=dict(dataset_meta=meta)), source
    )


def test_validation_stands_in_for_testing_and_augmentation_is_left_out(capsys):
    config = pose_config(dict(type="RandomFlip"), dict(type="PhotometricDistortion")) | dict(test_dataloader=None)
    config["val_dataloader"] = [
        dict(dataset=dict(type="ConcatDataset", datasets=[config["val_dataloader"]["dataset"]]))
    ]
    before = deepcopy(config)
    assert task_of_config(config, "c.py").name == "pose" and prediction_pipeline(config) == STEPS and config == before
    assert "leaving 'RandomFlip', 'PhotometricDistortion' out" in capsys.readouterr().err


def test_ones_own_transform_must_be_registered_and_not_random(monkeypatch):
    class Shade:
        def __init__(self, spread):
            self.spread = spread

        def __call__(self, results):
            return results | dict(img=results["img"] + np.random.uniform(1, 1 + self.spread))

    with pytest.raises(InputError, match=r"Shade, which is not registered.*custom_imports"):
        task_of_config(pose_config(dict(type="Shade", spread=0)), "c.py")
    monkeypatch.setitem(TRANSFORMS.module_dict, "Shade", Shade)
    assert task_of_config(pose_config(dict(type="Shade", spread=0)), "c.py").name == "pose"
    with pytest.raises(InputError, match="Shade in its test pipeline is random"):
        task_of_config(pose_config(dict(type="Shade", spread=9)), "c.py")


@pytest.mark.parametrize(
    "config",
    [
        dict(model={}, data=dict(test={}), test_pipeline=[dict(type="LoadImageFromFile")]),
        dict(model={}, lr_config=dict(policy="step")),
        dict(model=dict(keypoint_head={})),
        dict(model=dict(test_cfg=dict(rpn=dict(nms_thr=0.7)))),
        pose_config(dict(type="Collect")),
        pose_config(dict(type="Resize", img_scale=(64, 64))),
    ],
)
def test_an_older_releases_config_is_called_so(config):
    with pytest.raises(InputError, match="for an older release"):
        task_of_config(config, "c.py")


def test_with_both_loaders_off_the_loose_test_pipeline_is_used(capsys):
    trained = dict(dataset=dict(type="MpiiDataset", pipeline=[dict(type="RandomFlip")]))
    config = pose_config() | dict(val_dataloader=None, train_dataloader=trained, test_pipeline=STEPS)
    assert task_of_config(config, "c.py").name == "pose" and "by its test_pipeline" in capsys.readouterr().err
    assert prediction_dataset(config) == dict(type="MpiiDataset", pipeline=STEPS)
    frame = ImageRecord("a.mp4", Path("a.mp4"), video_frame=0)
    assert prediction_pipeline(able_to_load(config, [frame])) == [dict(type="mmikl.LoadPixels"), *STEPS[1:]]


def test_a_stock_transform_with_wrong_arguments_is_refused_by_name():
    with pytest.raises(InputError, match=r"GetBBoxCenterScale in its test pipeline cannot be built.*margin"):
        task_of_config(pose_config(dict(type="GetBBoxCenterScale", margin=2)), "c.py")


@pytest.mark.parametrize(
    ("part", "way_out"),
    [
        (dict(type="OwnNet"), "OwnNet, which is not registered.*custom_imports"),
        (dict(type="mmcls.VisionTransformer"), r"Write mmpretrain\.VisionTransformer"),
        pytest.param(
            dict(type="mmpretrain.VisionTransformer"),
            "pip install mmpretrain",
            marks=pytest.mark.skipif(find_spec("mmpretrain") is not None, reason="MMPretrain is installed"),
        ),
    ],
)
def test_an_unknown_part_of_the_model_gets_its_way_out(part, way_out):
    with host_scope("mmpose"), pytest.raises(InputError, match=way_out):
        build_network(dict(type="TopdownPoseEstimator", backbone=part), "c.py")


def test_a_missing_custom_module_is_located_or_left_out_if_optional(tmp_path):
    (tmp_path / "my_data.py").touch()
    (path := tmp_path / "c.py").write_text("custom_imports = dict(imports='my_data')")
    with pytest.raises(InputError, match=f"needs the module 'my_data'.*PYTHONPATH={tmp_path} "):
        read_config(path)
    path.write_text("custom_imports = dict(imports=['my_data', 'json'], allow_failed_imports=True)")
    assert own_imports(read_config(path))["custom_imports"]["imports"] == ["json"] and "my_data" not in sys.modules


PURE_BASE = """
from mmcv.ops import RoIAlign, nms
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets.transforms import Resize
from mmdet.models import FasterRCNN
from mmpose.models import HRNet
from torch.nn import SyncBatchNorm
from own_parts import Neck
model = dict(type=FasterRCNN, parts=[dict(type=each) for each in (HRNet, SyncBatchNorm, RoIAlign, nms, Neck)])
steps = [dict(type=LoadImageFromFile), dict(type=Resize)]
"""
PURE = """
from mmengine.config import read_base
with read_base():
    from .base import *
model.update(depth=2)
"""


def test_a_pure_python_config_gets_registered_names_and_its_hosts_scope(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in dict(base=PURE_BASE, pure=PURE, own_parts="class Neck: ...").items():
        (tmp_path / f"{name}.py").write_text(text)
    parts = [dict(type=name) for name in ("mmpose.HRNet", "SyncBN", "RoIAlign", "nms", "own_parts.Neck")]
    assert read_config(tmp_path / "pure.py") == dict(
        model=dict(type="FasterRCNN", parts=parts, depth=2),
        steps=[dict(type="LoadImageFromFile"), dict(type="Resize")],
        default_scope="mmdet",
        custom_imports=dict(imports=["own_parts"]),
    )


def test_a_stock_base_gives_no_warning(recwarn):
    read_config("mmdet::retinanet/retinanet_r18_fpn_1x_coco.py")
    assert not [each for each in recwarn if "pkg_resources" in str(each.message)]


@pytest.mark.parametrize("names", [("cart",), ("cart", "pallet")])
def test_cocos_names_in_the_weights_give_way_to_those_that_fit_the_head(names):
    dataset = dict(type="CocoDataset", pipeline=[dict(type="Resize", scale=(64, 64))])
    config = dict(default_scope="mmdet", model=dict(num_classes=len(names)), val_dataloader=dict(dataset=dataset))
    stored = dict(classes=[f"coco {number}" for number in range(80)])
    assert manifest(config | dict(metainfo=dict(classes=names)), stored).labels.names == names


@pytest.mark.parametrize("key", [lambda p: p["name"], lambda p: p["id"] + 1, lambda p: str(p["id"])])
def test_keypoint_info_under_any_keys(key):
    info = dict(
        keypoint_info={key(POINTS[n]): POINTS[n] for n in (2, 0, 1)}, skeleton_info={0: dict(link=("top", "end"))}
    )
    labels = manifest(pose_config(metainfo=info)).labels
    assert (labels.names, labels.flip_pairs, labels.skeleton) == (
        ("tip", "top", "end"),
        (("tip", "top"),),
        (("top", "end"),),
    )


def test_a_metainfo_file_is_sought_above_the_config(tmp_path):
    config, source = pose_config(metainfo=dict(from_file="own_tools.py")), str(tmp_path / "configs/c.py")
    with pytest.raises(InputError, match=r"own_tools\.py, which is missing"):
        manifest(config, source=source)
    (tmp_path / "own_tools.py").write_text(f"dataset_info = dict(keypoint_info={POINTS})")
    assert manifest(config, source=source).labels.names == ("tip", "top", "end")


def test_a_model_of_several_species_takes_the_detectors_boxes_of_those_that_are_labelled():
    from mmpose.datasets.datasets.utils import parse_pose_metainfo

    info = dict(dataset_name="", keypoint_info=POINTS, skeleton_info={}, joint_weights=[], sigmas=[])
    meta = parse_pose_metainfo(info) | dict(CLASSES=[dict(name=name) for name in ("cat", "dog", "horse")])
    model = SimpleNamespace(manifest=manifest(pose_config(), meta))
    framing = Framing(SimpleNamespace(labels=SimpleNamespace(names=("car", "cat", "dog", "horse"))))
    assert subject_classes(framing, model, ["Horse", "dog"]) == ["dog", "horse"]
