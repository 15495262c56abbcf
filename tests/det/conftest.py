from contextlib import contextmanager

import pytest
import torch

import mmikl
from mmikl.core.config_text import read_config, with_overrides
from mmikl.step.train import running


@pytest.fixture(scope="session")
def grown_detector(detector, shapes, trained_once):
    options = dict(method="gda", epochs=1, batch_size=2, device="cpu", precision="float32")
    return trained_once("grown_detector", lambda out: mmikl.add(detector, shapes.new, out, val=shapes.test, **options))


@pytest.fixture
def det_runner(grown_detector, tmp_path):
    """Yields a runner for GDA's step with other methods and options, before its first iteration."""

    @contextmanager
    def start(methods, **changes):
        config = read_config(f"{grown_detector.path}.work/step.py")
        config = with_overrides(config, {"work_dir": str(tmp_path), "model.step.methods": methods, **changes})
        with running(config, torch.device("cpu")) as runner:
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            runner.model.init_weights()
            runner.model.train()
            next(hook for hook in runner.hooks if type(hook).__name__ == "IncrementalStepHook").before_train(runner)
            yield runner

    return start
