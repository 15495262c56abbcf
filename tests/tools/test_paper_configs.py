"""KAMP's protocols and ablations, on stand-in files in each data set's published layout."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest
from standins import write_atrw, write_chest, write_head2023, write_mpii

import mmikl
from mmikl.core.config_text import read_config, with_overrides
from mmikl.formats.mpii import KEYPOINTS
from mmikl.pose.lowshot.chain import chosen_labellers
from mmikl.pose.methods.templates import TEMPLATES
from mmikl.pose.task import keypoints
from mmikl.protocols.data import groups_of
from mmikl.protocols.protocol import Protocol
from mmikl.step.method_specs import method_configs
from mmikl.step.student import build_methods

FOLDER = Path(__file__).parents[2] / "configs/pose"
QUICK = {"step.epochs": 2, "step.batch_size": 2, "step.input_size": 64, "model.backbone.init_cfg": None}
TINY = {"protocol.arch": "tiny", "protocol.val": 1, "protocol.test": 1, "protocol.images": "shared"}


@pytest.mark.parametrize("path", sorted(FOLDER.rglob("*.py")), ids=lambda path: path.stem)
def test_every_config_cuts_its_keypoints_and_builds_its_methods(path):
    protocol = Protocol.of(read_config(path))
    template = TEMPLATES[protocol.step.method_options["KANet"]["template"]]
    learned = [name for group in groups_of(protocol.settings, list(template)) for name in group]
    assert len(set(learned)) == (9 if "one-keypoint" in path.stem else len(template))
    assert "mpii" not in path.stem or set(template) == set(KEYPOINTS)
    assert protocol.settings.get("shots") == (int(shots[1]) if (shots := re.search(r"(\d+)shot", path.stem)) else None)
    assert not shots or chosen_labellers(protocol.first_step, True)[0]["epochs"] == 100
    built = []
    for each in [protocol.with_method(name) for name in protocol.variants] or [protocol]:
        built.append(method_configs(keypoints(), read_config(path), False, each.step)[1])
        assert build_methods(built[-1], "pose", ["heatmaps"], True)
    assert len(set(map(str, built))) == len(built)


@pytest.fixture
def head2023(tmp_path, monkeypatch, root):
    monkeypatch.setattr(sys, "argv", ["convert_head2023.py", str(write_head2023(tmp_path / "data"))])
    runpy.run_path(str(root / "tools/convert_head2023.py"), run_name="__main__")
    return tmp_path / "data"


def test_head_2023_is_unpacked_without_its_padding(head2023):
    coco = json.loads((head2023 / "labels.json").read_text())
    assert [(i["width"], i["height"], i["pixel_spacing"]) for i in coco["images"][:2]] == [
        (90, 100, 0.1),
        (100, 90, 0.125),
    ]
    assert coco["categories"][0]["keypoints"] == [str(number) for number in range(1, 39)]
    assert coco["annotations"][1]["keypoints"][:3] == [22, 11, 2]


@pytest.mark.parametrize(
    ("name", "measure"),
    [("4step_atrw-256x256", "PCK@0.05"), ("5step_head2023-512x512", "MRE (mm)"), ("2step_chest-512x512", "MRE (px)")],
)
@pytest.mark.slow
def test_each_data_set_trains_two_steps(name, measure, request, tmp_path):
    write = write_atrw if "atrw" in name else write_chest if "chest" in name else None
    data = write(tmp_path / "data") if write else request.getfixturevalue("head2023")
    config = with_overrides(read_config(FOLDER / f"kamp_hrnet-w32_{name}.py"), QUICK | TINY | {"protocol.root": data})
    del config["protocol"]["steps"][2:]
    matrix = mmikl.run_protocol(config, tmp_path / "run").matrix
    assert matrix.measure == measure and matrix.average_transfer(1) is not None


@pytest.mark.slow
def test_rsn_trains_on_mpii(tmp_path):
    changes = {"protocol.root": write_mpii(tmp_path / "data"), "protocol.val": None, "protocol.steps": [5, 3]}
    narrow = {
        "model.backbone.num_blocks": [1, 1, 1, 1],
        "model.backbone.unit_channels": 8,
        "model.head.unit_channels": 8,
    }
    config = with_overrides(
        read_config(FOLDER / "kamp_rsn50_5step_mpii-256x256.py"), QUICK | changes | {"step.lr": 1e-5}
    )
    config["protocol"]["arch"] = with_overrides(read_config(config["protocol"]["arch"]), narrow)
    model = mmikl.run_protocol(config, tmp_path / "run").model
    head = read_config(model / "config.py")["model"]["head"]
    assert (head["type"], head["out_channels"], tuple(head["out_shape"])) == ("MSPNHead", 8, (16, 16))


def test_the_ablation_with_true_labels_gives_them_to_the_step(tmp_path):
    changes = (
        QUICK | TINY | {"protocol.root": write_mpii(tmp_path / "data"), "protocol.test": 2, "protocol.steps": [5, 3]}
    )
    config = with_overrides(
        read_config(FOLDER / "ablations/stage-one_mpii.py"), changes | {"step.method": "true-labels"}
    )
    assert mmikl.run_protocol(config, tmp_path / "run").model == tmp_path / "run/true-labels/step1"
    assert len(read_config(tmp_path / "run/true-labels/step1.work/step.py")["model"]["step"]["refined"]) == 5
