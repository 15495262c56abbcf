"""The moments of a method, its state, and resuming."""

import shutil

import pytest
import torch

import mmikl
from mmikl.core.checkpoint import read_checkpoint
from mmikl.methods import Method
from mmikl.registry import METHODS

MOMENTS = []


@METHODS.register_module()
class Witness(Method):
    """A method from outside the package, which notes each moment and counts updates across steps."""

    needs_teacher = False

    def __init__(self):
        self.updates = 0

    def configure(self, step):
        MOMENTS.append("configure")

    def prepare(self, step):
        MOMENTS.append("prepare")

    def targets(self, batch, teacher):
        MOMENTS.append("targets")
        return batch

    def losses(self, context):
        MOMENTS.append("losses")
        return {}

    def before_update(self, step):
        assert step.model.head.final_layer.weight.grad is not None
        MOMENTS.append("before_update")

    def after_update(self, step):
        self.updates += 1
        MOMENTS.append("after_update")

    def finish(self, step):
        step.model.head.final_layer.bias.data[-1] = 0.125
        MOMENTS.append("finish")

    def state_dict(self):
        return {"updates": self.updates}

    def load_state_dict(self, state):
        self.updates = state["updates"]


def weights(model):
    return read_checkpoint(model.path / "model.pth")["state_dict"]


def test_a_method_gets_each_moment_in_order_and_its_finish_is_exported(add_legs):
    MOMENTS.clear()
    model = add_legs(method="Witness", epochs=1, batch_size=6)
    assert ["configure", "prepare", *["targets", "losses", "before_update", "after_update"] * 2, "finish"] == MOMENTS
    assert weights(model)["head.final_layer.bias"][-1] == 0.125


def test_state_is_carried_through_a_step_that_does_not_use_it(figures, tmp_path):
    quick = dict(epochs=1, batch_size=12, hold_out=0, device="cpu")
    legs = ["left_knee", "right_knee", "left_foot", "right_foot"]
    model = None
    for index, method in enumerate(["Witness", "ksd", "Witness"]):
        options = dict(method=method, ignore=legs[:index] + legs[index + 1 :], **quick)
        if model is None:
            model = mmikl.train(figures.legs, tmp_path / "0", arch="tiny", input_size=64, **options)
        else:
            model = mmikl.add(model, figures.legs, tmp_path / str(index), **options)
    assert read_checkpoint(model.path / "method_state.pth") == {"Witness": {"updates": 2}}
    assert model.manifest.labels.steps == (("left_knee",), ("right_knee",), ("left_foot",))
    assert [record.method for record in model.manifest.history] == ["Witness", "ksd", "Witness"]


def test_stage_one_takes_its_epochs_from_the_budget(add_legs, tmp_path):
    from mmikl.core.config_text import read_config

    add_legs(method="kamp", epochs=5, batch_size=12)
    assert read_config(tmp_path / "new.work/step.py")["train_cfg"]["max_epochs"] == 4


@pytest.fixture
def interrupted(add_legs, monkeypatch):
    """Starts ``add`` and presses Ctrl-C in the middle of its second epoch."""

    def interrupt(self, runner, *args, **kwargs):
        if runner.iter == 4:
            raise KeyboardInterrupt

    def start(**options):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("mmikl.step.hooks.FiniteLossHook.after_train_iter", interrupt)
            add_legs("broken", **options)

    return start


@pytest.mark.parametrize(("method", "workers"), [("keep", 0), ("kamp", 1)])
def test_a_resumed_run_ends_with_the_same_weights(interrupted, add_legs, tmp_path, capsys, method, workers):
    options = dict(method=method, epochs=4, input_size=(64, 64), cfg_options={"train_dataloader.num_workers": workers})
    options["optimizer"] = dict(type="Adam", betas=(0.9, 0.99))
    interrupted(**options)
    assert not (tmp_path / "broken").exists()
    capsys.readouterr()
    resumed = weights(mmikl.resume(tmp_path / "broken"))
    assert "KA-Net" not in capsys.readouterr().err  # Stage I is not repeated
    unbroken = weights(add_legs(**options))
    assert all(torch.equal(tensor, resumed[key]) for key, tensor in unbroken.items())


def test_a_resume_with_other_options_is_refused_and_loses_nothing(interrupted, add_legs, tmp_path):
    interrupted(epochs=4)
    with pytest.raises(mmikl.InputError, match="other labels, options or old weights"):
        add_legs("broken", epochs=5, resume=True)
    assert mmikl.resume(tmp_path / "broken").manifest.history[-1].settings["epochs"] == 4


def test_a_step_is_the_same_wherever_it_lies_and_no_flip_changes_it(add_legs, tmp_path):
    models = [add_legs(name, method="finetune", epochs=1, flip=name != "c") for name in "abc"]
    a, b, c = (model.manifest.history[-1].fingerprint for model in models)
    assert a == b != c
    assert ["RandomFlip" in (tmp_path / f"{name}.work/step.py").read_text() for name in "ac"] == [True, False]


def test_resume_starts_afresh_where_there_is_nothing_to_resume(add_legs):
    assert add_legs(method="finetune", resume=True).manifest.labels.new[0] == "left_knee"


def test_a_resume_is_refused_once_the_old_methods_state_has_changed(grown, figures, tmp_path, monkeypatch):
    def interrupt(self, runner, *args, **kwargs):
        if runner.epoch == 1:
            raise KeyboardInterrupt

    old = shutil.copytree(grown.path, tmp_path / "old")
    options = dict(rename={name: f"{name}_2" for name in grown.manifest.labels.new}, method="ksd", epochs=2, lr=1e-3)
    monkeypatch.setattr("mmikl.step.hooks.FiniteLossHook.after_train_iter", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mmikl.add(old, figures.legs, tmp_path / "new", trust_boxes=True, **options)
    torch.save(dict(EWC={}), old / "method_state.pth")
    with pytest.raises(mmikl.InputError, match="cannot be resumed"):
        mmikl.resume(tmp_path / "new")
