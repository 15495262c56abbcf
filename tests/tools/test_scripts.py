"""tools/train.py, tools/test.py and tools/dist_train.sh."""

import json
import os
import runpy
import subprocess
import sys

import pytest
import torch
from children import as_two_ranks, free_port
from standins import write_mpii

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.config_text import config_text, read_config
from mmikl.pose.figures import LEGS, UPPER_BODY

SPLIT_MPII = "configs/pose/kamp_hrnet-w32_5step_mpii-256x256.py"


@pytest.fixture
def script(root, monkeypatch, capsys):
    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        monkeypatch.setenv("LOCAL_RANK", "0")
        capsys.readouterr()
        runpy.run_path(str(root / "tools" / name), run_name="__main__")
        return capsys.readouterr()

    return run


@pytest.mark.slow
def test_split_mpii_trains_hrnet_for_two_steps_and_test_scores_it(script, root, tmp_path):
    options = [
        f"protocol.root={write_mpii(tmp_path / 'mpii')}",
        "protocol.steps=[[upper_neck,left_elbow,right_wrist,right_knee,left_ankle],3]",
        *("step.epochs=2", "step.batch_size=2", "step.input_size=64", "model.backbone.init_cfg=None"),
        "protocol.val=None",
        *("step.optimizer=None", "step.lr=1e-3"),  # the paper's SGD needs the ImageNet weights
    ]
    trained = script("train.py", root / SPLIT_MPII, "--work-dir", tmp_path / "run", "--cfg-options", *options)
    assert "kamp, PCKh@0.5" in trained.out
    assert ["AAA", "AT", "MT"] in [line.split()[-3:] for line in trained.out.splitlines()]
    assert "KA-Net:" in trained.err

    model = tmp_path / "run/kamp/step1"
    assert read_config(model / "config.py")["model"]["backbone"]["type"] == "HRNet"
    assert read_checkpoint(model / "model.pth")["state_dict"]["head.final_layer.weight"].shape == (8, 32, 1, 1)
    words = [root / SPLIT_MPII, model / "model.pth", "--out", tmp_path / "scores.json", "--cfg-options", *options]
    assert script("test.py", *words).out == trained.out
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores == json.loads((tmp_path / "run/kamp/scores.json").read_text())
    assert scores["after"][1]["AT"] is not None


@pytest.fixture
def protocol(figures):
    data = dict(labels=str(figures.test))
    return dict(
        protocol=dict(arch="tiny", train=data, test=data, steps=[UPPER_BODY, 2, 2], images="shared"),
        step=dict(epochs=2, input_size=64, measure="MRE (px)", optimizer=dict(type="SGD", lr=0.1), lr_drops=[0.5]),
    )


@pytest.mark.slow
def test_methods_share_one_first_model_and_joint_has_no_transfer(protocol, tmp_path):
    def run(method):
        return mmikl.run_protocol(protocol | dict(step=protocol["step"] | dict(method=method)), tmp_path).matrix

    protocol["step"]["flip_pairs"] = [("left_foot", "right_foot")]  # the first step has neither
    frozen = run("freeze")
    stamp = (tmp_path / "step0/model.pth").stat().st_mtime_ns
    tuned, joint = run("finetune"), run("joint")
    assert (tmp_path / "step0/model.pth").stat().st_mtime_ns == stamp
    assert frozen.rows[0] == tuned.rows[0]
    assert frozen.average_transfer(2) == pytest.approx(0, abs=1e-3) != tuned.average_transfer(2)
    assert set(joint.rows[2]) == {*UPPER_BODY, *LEGS}
    assert joint.average_transfer(2) is None
    protocol["step"]["epochs"] = 1
    with pytest.raises(mmikl.InputError, match="--overwrite"):
        run("finetune")


def test_the_printed_config_trains_what_add_trains(script, command, first, grown, figures, tmp_path):
    words = ["--val", figures.test, "--epochs", 2, "--batch-size", 4, "--device", "cpu", "--precision", "float32"]
    text = command("config", first.path, figures.legs, "--method", "kamp", *words).out
    assert len(text.splitlines()) < 20
    (tmp_path / "legs.py").write_text(text)
    script("train.py", tmp_path / "legs.py", "--work-dir", tmp_path / "new")
    ours, theirs = (read_checkpoint(path / "model.pth")["state_dict"] for path in (tmp_path / "new", grown.path))
    assert all(torch.equal(tensor, theirs[key]) for key, tensor in ours.items())
    assert "mean of step 1" in script("test.py", tmp_path / "legs.py", tmp_path / "new").out


def test_a_short_step_is_tested_under_its_own_names(script, grown, figures, tmp_path):
    step = dict(labels="unused", val=str(figures.test), ignore=["neck"], rename=dict(head="skull"))
    (tmp_path / "step.py").write_text(config_text(dict(step=step)))
    rows = [
        line.split()[0] for line in script("test.py", tmp_path / "step.py", grown.path).out.splitlines() if line.strip()
    ]
    assert "pelvis" in rows and not {"head", "neck"} & set(rows)


def test_a_saved_step_runs_and_tests_as_a_plain_config(script, grown, tmp_path):
    step = f"{grown.path}.work/step.py"
    script("train.py", step, "--work-dir", tmp_path)
    # Testing must not need the old model.
    words = ["--work-dir", tmp_path, "--out", tmp_path / "s.json", "--cfg-options", "model.step.teacher.weights=gone"]
    script("test.py", step, tmp_path / "epoch_1.pth", *words)
    expected = grown.manifest.history[-1].scores.mean(measure="MRE (px)")
    assert json.loads((tmp_path / "s.json").read_text())["keypoints/MRE (px)"] == pytest.approx(expected, rel=1e-3)


def test_mmposes_own_train_script_runs_a_saved_step(grown, tmp_path):
    from mmengine.utils import get_installed_path

    host_script = f"{get_installed_path('mmpose')}/.mim/tools/train.py"
    words = [host_script, f"{grown.path}.work/step.py", "--work-dir", tmp_path]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert read_checkpoint(tmp_path / "epoch_1.pth")["mmikl_methods"]["KANet"]["triples"]


def test_mmdetections_own_train_script_runs_a_saved_step(detector, shapes, tmp_path):
    from mmengine.utils import get_installed_path

    mmikl.add(detector, shapes.new, tmp_path / "new", epochs=1, device="cpu")
    words = [
        f"{get_installed_path('mmdet')}/.mim/tools/train.py",
        tmp_path / "new.work/step.py",
        "--work-dir",
        tmp_path,
    ]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    saved = read_checkpoint(tmp_path / "epoch_1.pth")
    assert (
        len(saved["meta"]["dataset_meta"]["classes"]) == len(saved["state_dict"]["roi_head.bbox_head.fc_cls.bias"]) - 1
    )
    assert "loss_recall" in done.stdout


def test_dist_train_starts_two_processes_that_stay_identical_and_write_one_model(root, first, figures, tmp_path):
    step = dict(model=str(first.path), labels=str(figures.legs), val=str(figures.test), epochs=3, device="cpu")
    step["method"] = [dict(type=name) for name in ("KSD", "KANet", "RanksAgree")]
    (tmp_path / "step.py").write_text(config_text(dict(step=step, custom_imports=dict(imports=["rank_check"]))))
    path = os.pathsep.join([str(root), str(root / "tests")])
    environment = os.environ | dict(PYTHON=sys.executable, PYTHONPATH=path, PORT=free_port(), GLOO_SOCKET_IFNAME="lo")
    words = [root / "tools/dist_train.sh", tmp_path / "step.py", "2", "--work-dir", tmp_path / "new"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stdout.count("Scores on 10 validation images") == 1, done.stderr
    recorded = mmikl.info(tmp_path / "new")["history"][1]["scores"]["values"]["neck"]
    assert recorded == pytest.approx(mmikl.evaluate(tmp_path / "new", figures.test).scores.values["neck"], rel=1e-3)


def test_the_command_runs_the_default_as_two_ranks(first, figures, tmp_path):
    agreeing = "import rank_check, mmikl.cli, mmikl.pose.task as t; t._METHODS['keep'].append(dict(type='RanksAgree'))"
    (tmp_path / "command.py").write_text(f"{agreeing}\nmmikl.cli.main()")
    words = ["add", first.path, figures.legs, "--val", figures.test, "--out", tmp_path / "new", "--epochs", "2"]
    assert as_two_ranks([tmp_path / "command.py", *words], tmp_path).stdout.count("Scores on 10 validation images") == 1
    record = mmikl.info(tmp_path / "new")["history"][1]
    assert record["method"] == "keep" and record["settings"]["methods"][-1]["type"] == "RanksAgree"
    alone = mmikl.evaluate(tmp_path / "new", figures.test).scores.values["left_foot"]
    assert record["scores"]["values"]["left_foot"] == pytest.approx(alone, rel=1e-3)
