"""The loss scaler, standard output, downloads and several processes."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from mmengine.logging import print_log
from mmengine.runner import CheckpointLoader

from mmikl import InputError
from mmikl.cli.exits import reporting_errors
from mmikl.methods import Method
from mmikl.openmmlab.scope import host_scope
from mmikl.openmmlab.stand_ins import stand_ins
from mmikl.step.hooks import IncrementalStepHook

PAGE = "<!DOCTYPE html><html>Please log in.</html>"


@pytest.mark.skipif(torch.__version__ < "2.4", reason="no loss scaler or fused optimiser for a CPU")
@pytest.mark.parametrize("fused", [False, True])
def test_methods_see_unscaled_gradients_and_no_step_that_overflowed(fused):
    weight, seen = torch.nn.Parameter(torch.zeros(1)), []

    class Penalty(Method):
        def before_update(self, step):
            seen.append(weight.grad.item())
            weight.grad += 3

        def after_update(self, step):
            seen.append(weight.item())

    optimizer, scaler = torch.optim.SGD([weight], lr=1, fused=fused), torch.amp.GradScaler("cpu", init_scale=1024)
    model = SimpleNamespace(step=SimpleNamespace(methods=[Penalty()], epochs=1))
    wrapper = SimpleNamespace(optimizer=optimizer)
    IncrementalStepHook().before_train(SimpleNamespace(model=model, train_dataloader=[], optim_wrapper=wrapper, iter=0))
    for gradient in (2, torch.inf, 4):
        optimizer.zero_grad()
        scaler.scale(gradient * weight.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert seen == [2, -5, 4, -12]


def test_ones_own_print_gets_through_and_the_hosts_lines_do_not(capsys):
    with host_scope("mmpose"), host_scope("mmdet"):
        print_log("the host's print")
        print_log("the host's log", "current")
        print("mine")
    assert capsys.readouterr().out == "mine\n"


def test_the_stand_ins_do_not_pass_for_a_compiled_mmcv():
    import mmcv.ops  # noqa: F401
    from mmengine.utils.dl_utils import mmcv_full_available

    assert mmcv_full_available() == ("mmcv._ext" not in stand_ins())


def test_a_page_that_came_in_place_of_weights_is_not_kept(tmp_path, monkeypatch):
    (tmp_path / "blob").write_text(PAGE)
    (tmp_path / "model.safetensors").symlink_to(tmp_path / "blob")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: str(tmp_path / "model.safetensors"))
    monkeypatch.setattr("torch.hub.download_url_to_file", lambda url, path, **_: Path(path).write_text(PAGE))
    for source in ("hf://owner/name", "https://example.invalid/a.pth"):
        with host_scope("mmengine"), pytest.raises(InputError, match="is no file of weights"):
            CheckpointLoader.load_checkpoint(source)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


def test_a_later_process_tells_of_a_fault_only_if_it_outlives_the_first(monkeypatch, capsys):
    said_before_waiting = []
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setattr("time.sleep", lambda seconds: said_before_waiting.append(capsys.readouterr().err))
    with pytest.raises(SystemExit, match="2"), reporting_errors():
        raise InputError("A bad image.")
    assert (said_before_waiting, capsys.readouterr().err) == ([""], "Error in process 1: A bad image.\n")
