"""`mmikl compare`, a protocol's parts of the data, and the page on writing a method."""

import csv
import json
import re
from statistics import fmean, stdev

import pytest

import mmikl
from mmikl.core.config_text import config_text
from mmikl.pose.figures import UPPER_BODY
from mmikl.protocols.data import open_data
from mmikl.report.formats import write_table
from mmikl.report.tables import Table


@pytest.fixture
def protocol(figures):
    data = dict(
        arch="tiny", train=dict(labels=str(figures.test)), val=2, test=3, steps=[UPPER_BODY, 4], images="shared"
    )
    return dict(protocol=data, step=dict(epochs=2, input_size=64, measure="MRE (px)", device="cpu"))


@pytest.mark.slow
def test_methods_share_a_watched_first_model_and_the_tables_hold_their_means(command, protocol, tmp_path):
    (tmp_path / "protocol.py").write_text(config_text(protocol))
    out = tmp_path / "out"
    words = ["compare", "--methods", "finetune", "rw", "joint", tmp_path / "protocol.py", "--seeds", 0, 1, "--out", out]
    done = command(*words)
    assert done.status == 0, done.err
    assert {path.name for path in (out / "seed1").iterdir() if path.suffix != ".work"} == {
        "step0+RW",
        "finetune",
        "rw",
        "joint",
    }
    rows = {(row["method"], row["step"]): row for row in csv.DictReader((out / "scores.csv").read_text().splitlines())}
    finals = [json.loads((out / f"seed{seed}/rw/scores.json").read_text())["after"][1]["AAA"] for seed in (0, 1)]
    assert finals[0] != finals[1]
    assert [float(rows["rw", "1"][f"AAA {part}"]) for part in ("mean", "deviation")] == pytest.approx(
        [fmean(finals), stdev(finals)], rel=1e-4
    )
    assert rows["rw", "0"]["AAA mean"] == rows["finetune", "0"]["AAA mean"] and rows["joint", "1"]["AT mean"] == ""
    assert f"{fmean(finals):.2f} $\\pm$ {stdev(finals):.2f}" in (out / "scores.tex").read_text()
    assert r"| left\_hand | 0 |" in (out / "transfer.md").read_text()
    assert all((out / name).stat().st_size > 5000 for name in ("forgetting.png", "predictions.png", "report.html"))

    again = command(*words)
    assert again.out == done.out and again.err.count("Already trained") == 10
    fewer = command("compare", tmp_path / "protocol.py", "--methods", "finetune", "--out", out)
    assert fewer.err.count("Already trained") == 2 and not (out / "seed0/step0").exists()


@pytest.mark.slow
def test_a_sweep_chooses_on_the_validation_part_and_passes_over_divergence(protocol, tmp_path):
    result = mmikl.compare(protocol, tmp_path, methods=["mse", "finetune"], sweep=[0.001, 1, 1e60])
    (sweep,) = result.sweeps.values()
    *trained, diverged = sweep.scores
    assert sweep.scores[diverged] is None and sweep.best == min(trained, key=sweep.scores.get)
    model = result.results["mse"][0].model
    assert mmikl.info(model)["history"][-1]["settings"]["methods"] == [dict(type="mmikl.MSE", alpha=sweep.best)]
    assert sweep.scores[sweep.best] != pytest.approx(result.results["mse"][0].matrix.average(1))


def test_overwrite_restarts_an_unfinished_step_whose_options_changed(protocol, tmp_path, monkeypatch):
    def interrupt(self, runner, *args, **kwargs):
        if runner.epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mmikl.step.hooks.FiniteLossHook.after_train_iter", interrupt)
        mmikl.compare(protocol, tmp_path, methods=["joint"])
    options = dict(methods=["joint"], cfg_options={"step.lr": 1e-4})
    with pytest.raises(mmikl.InputError, match="other labels, options"):
        mmikl.compare(protocol, tmp_path, **options)
    assert mmikl.compare(protocol, tmp_path, overwrite=True, **options).report.is_file()


@pytest.mark.slow
def test_a_detection_protocol_is_compared(shapes, tmp_path):
    data = dict(
        arch="tiny", train=dict(labels=shapes.test), test=dict(labels=shapes.test), steps=[2, 2], images="shared"
    )
    result = mmikl.compare(dict(protocol=data, step=dict(epochs=1)), tmp_path, methods=["gda", "rw"])
    assert [row[:2] for row in result.tables["scores"].rows] == [["gda", "0"], ["gda", "1"], ["rw", "0"], ["rw", "1"]]
    assert "AP50" in result.tables["scores"].title


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(), "--methods"),
        (dict(methods=["kamp", "nothing"]), "Unknown method 'nothing'"),
        (dict(methods=["kamp"], seeds=[0, -1]), "--seed"),
        (dict(methods=["kamp"], sweep=[1], cfg_options={"protocol.val": None}), "validation part"),
        (dict(methods=["kamp"], cfg_options={"protocol.test": 50}), "50 of the 10"),
    ],
)
def test_faults_are_refused_before_any_training(protocol, tmp_path, options, message):
    with pytest.raises(mmikl.InputError, match=message):
        mmikl.compare(protocol, tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_held_out_images_reach_no_step(protocol):
    for train in (protocol["protocol"]["train"], [protocol["protocol"]["train"]] * 2):
        data = open_data(protocol["protocol"] | dict(train=train))
        val, test, *rest = (
            {i.name for i in each.images} for each in (data.val, data.test, data.everything, *data.parts)
        )
        assert (len(val), len(test), len(val | test)) == (2, 3, 5)
        assert all(len(part) == 5 and part.isdisjoint(val | test) for part in rest)


@pytest.mark.slow
def test_the_page_on_writing_a_method_runs_as_written(root, command, protocol, tmp_path, monkeypatch):
    page = (root / "docs/own-method.md").read_text()
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(code)
    (tmp_path / "PROTOCOL.py").write_text(config_text(protocol))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    done = command(*re.search(r"PYTHONPATH=\. mmikl (.*)", page)[1].split())
    assert done.status == 0, done.err
    (log,) = tmp_path.glob("runs/mine/seed0/ksd+features/step1.work/*/*.log")
    assert re.search(r"loss_ksd: .* loss_features: ", log.read_text())
    assert "match_features" not in (tmp_path / "runs/mine/seed0/ksd+features/step1/config.py").read_text()


def test_names_stay_text_in_every_format(tmp_path):
    names = ["=1+1", "a|b <i>", r"\input{x} & 5%", "[two\nlines]"]
    write_table(tmp_path / "t", Table("", ("label", "AT"), [(name, "-0.50") for name in names]))
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows[1] == ["'=1+1", "-0.50"] and rows[4][0] == "[two lines]"
    assert r"| a\|b \<i\> | -0.50 |" in (tmp_path / "t.md").read_text()
    assert "\\textbackslash{}input\\{x\\} \\& 5\\% & -0.50 \\\\\n{[}two lines]" in (tmp_path / "t.tex").read_text()
