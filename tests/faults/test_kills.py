"""`add` is killed outright at chosen moments. tests/stress.py does the same at random ones."""

import shutil
import signal

import pytest
from stress import QUICK, same_weights, status_of_add

KAMP = QUICK | dict(method="kamp", overwrite=True)


@pytest.fixture(scope="module")
def unbroken(first, figures, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "model"
    assert status_of_add(first.path, figures.legs, out, **KAMP) == 0
    return out


@pytest.mark.parametrize(
    ("die_in", "at_call", "standing"),
    [
        pytest.param("torch.Tensor:backward", 2, "old", id="in Stage I"),
        pytest.param("mmikl.step.hooks.FiniteLossHook:after_train_iter", 5, "old", id="in an epoch"),
        pytest.param("mmengine.runner.Runner:save_checkpoint", 2, "old", id="as it saves"),
        pytest.param("mmikl.step.export:save_tensors", 1, "old", id="as it exports"),
        pytest.param("pathlib.Path:rename", 1, None, id="between the two models"),
        pytest.param("pathlib.Path:rename", 2, "new", id="before it tidies up"),
    ],
)
def test_a_killed_run_loses_no_model_and_resumes_to_the_same_weights(
    first, figures, unbroken, tmp_path, die_in, at_call, standing
):
    out = shutil.copytree(first.path, tmp_path / "new")
    assert status_of_add(first.path, figures.legs, out, die_in, at_call, **KAMP) == -signal.SIGKILL
    if standing:
        assert same_weights(out, first.path if standing == "old" else unbroken)
    else:
        assert same_weights(tmp_path / "new.work/replaced", first.path)
    assert status_of_add(first.path, figures.legs, out, resume=True, **KAMP) == 0
    assert same_weights(out, unbroken)
    assert not list((tmp_path / "new.work").rglob("*.pth"))
