"""Small drawn data and tiny trained models, shared by the whole run."""

import gc
import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from children import as_two_ranks
from filelock import FileLock
from hypothesis import settings

import mmikl
from mmikl.cli import main
from mmikl.core.config_text import config_text, read_config
from mmikl.core.model_dir import Manifest, work_dir

if "PYTEST_XDIST_WORKER" in os.environ:  # before PyTorch loads: each worker has one core
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

QUICK = dict(epochs=2, batch_size=4, device="cpu", precision="float32")
FROZEN_MODULES = pytest.StashKey[int]()


@pytest.hookimpl(tryfirst=True)  # before -m reads the marks
def pytest_collection_modifyitems(config, items):
    """Sorts the tests into tiers. Whatever needs a trained model or a GPU is slow."""
    if "tools" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("tools")])
        items[:] = [item for item in items if not item.get_closest_marker("tools")]
    for item in items:
        if "trained_once" in item.fixturenames or item.get_closest_marker("gpu"):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs CUDA")


def pytest_runtest_teardown(item):
    """Hides what has been imported from the garbage collector, which would spend a fifth of a short step on it."""
    if len(sys.modules) > item.config.stash.get(FROZEN_MODULES, 0) + 100:
        item.config.stash[FROZEN_MODULES] = len(sys.modules)
        gc.collect()
        gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The user's cache is neither read nor written."""
    os.environ["MMIKL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives the folder of that name, after ``make(folder)`` has filled it once for all workers.

    Set MMIKL_TEST_FOLDER to keep these folders from run to run.
    """
    own = tmp_path_factory.getbasetemp()
    common = Path(os.environ.get("MMIKL_TEST_FOLDER") or (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own))

    def once(name, make):
        folder, done = common / name, common / f"{name}.done"
        with FileLock(common / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return once


@pytest.fixture(scope="session")
def trained_once(made_once):
    """The model that ``train(out)`` makes, once for all workers."""

    def once(name, train):
        from mmikl.step.publish import ModelDirectory

        folder = made_once(name, lambda folder: (folder / "snippet").write_text(train(folder / name).snippet))
        return ModelDirectory(folder / name, Manifest.read(folder / name), (folder / "snippet").read_text())

    return once


@pytest.fixture(scope="session")
def figures(made_once):
    """COCO files of drawn figures: ``upper`` and ``legs`` label one group each, ``test`` both."""

    def draw(folder):
        from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures

        write_figures(folder / "upper.json", 96, UPPER_BODY, seed=0)
        write_figures(folder / "legs.json", 12, LEGS, seed=1)
        write_figures(folder / "test.json", 10, UPPER_BODY + LEGS, seed=2)

    folder = made_once("figures", draw)
    return SimpleNamespace(folder=folder, **{name: folder / f"{name}.json" for name in ("upper", "legs", "test")})


@pytest.fixture(scope="session")
def first(figures, trained_once):
    """A model that has really learned the upper body, if roughly."""
    options = QUICK | dict(arch="tiny", input_size=64, epochs=8, batch_size=8, lr=5e-3)
    return trained_once("first", lambda out: mmikl.train(figures.upper, out, **options))


@pytest.fixture(scope="session")
def grown(first, figures, trained_once):
    """That model after a few iterations of KAMP on the legs."""
    options = QUICK | dict(val=figures.test, method="kamp")
    return trained_once("grown", lambda out: mmikl.add(first, figures.legs, out, **options))


@pytest.fixture
def add_legs(first, figures, tmp_path):
    def add(name="new", **options):
        return mmikl.add(first, figures.legs, tmp_path / name, **QUICK | options)

    return add


@pytest.fixture
def started(grown, tmp_path):
    """Yields the KAMP step of ``grown``, with changes to its config, as it is before the first iteration."""

    import torch
    from mmengine.config import Config

    from mmikl.step.train import running

    @contextmanager
    def start(**changes):
        config = Config.fromfile(work_dir(grown.path) / "step.py")
        config.merge_from_dict({"work_dir": str(tmp_path)} | {f"model.step.{k}": v for k, v in changes.items()})
        with running(config, torch.device("cpu")) as runner:
            runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
            runner.model.init_weights()
            next(hook for hook in runner.hooks if type(hook).__name__ == "IncrementalStepHook").before_train(runner)
            yield runner.model.step

    return start


@pytest.fixture
def edited_legs(figures, tmp_path):
    """Makes a private copy of the legs' file and images, with the file's contents changed by a function."""

    def edit(change=lambda coco: None):
        coco = json.loads(figures.legs.read_text())
        (tmp_path / "images").mkdir(exist_ok=True)
        for image in coco["images"]:
            shutil.copy(figures.folder / image["file_name"], tmp_path / image["file_name"])
        change(coco)
        (tmp_path / "legs.json").write_text(json.dumps(coco))
        return tmp_path / "legs.json"

    return edit


@pytest.fixture
def command(capsys):
    """Runs ``mmikl`` in this process."""

    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def follow(command, tmp_path, monkeypatch):
    """Runs the ``mmikl`` and ``cd`` commands among ``lines``, beside ``files``. Those that train get ``brief`` too."""
    monkeypatch.chdir(tmp_path)

    def run(lines, files=None, brief=(), statuses=(0,)):
        for name, source in (files or {}).items():
            (shutil.copytree if source.is_dir() else shutil.copy)(source, name)
        results = []
        for program, *words in lines:
            if program == "cd":
                monkeypatch.chdir(*words)
            elif program == "mmikl":
                words, target = (words[:-2], words[-1]) if ">" in words else (words, None)
                results.append(command(*words, *brief if words[0] in ("train", "add", "config") else ()))
                assert results[-1].status in statuses, (words, results[-1].out, results[-1].err)
                if target:
                    Path(target).write_text(results[-1].out)
        return results

    return run


@pytest.fixture(scope="session")
def shapes(made_once):
    """COCO files of drawn shapes: ``old`` and ``new`` box one group each, ``test`` both."""

    def draw(folder):
        from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes

        write_shapes(folder / "old.json", 120, OLD_SHAPES, seed=0)
        write_shapes(folder / "new.json", 8, NEW_SHAPES, seed=1)
        write_shapes(folder / "test.json", 8, OLD_SHAPES + NEW_SHAPES, seed=2)

    folder = made_once("shapes", draw)
    return SimpleNamespace(folder=folder, **{name: folder / f"{name}.json" for name in ("old", "new", "test")})


@pytest.fixture(scope="session")
def detector(shapes, trained_once):
    """A detector that has roughly learned the old shapes."""
    options = QUICK | dict(arch="tiny", epochs=4, batch_size=2, lr=2e-3, hold_out=0)
    return trained_once("detector", lambda out: mmikl.train(shapes.old, out, **options))


@pytest.fixture(scope="session")
def stock_model(tmp_path_factory):
    """Makes a config on top of a host's own, and random weights for it in the model zoo's file format."""

    def make(base, model, change=lambda checkpoint: None, **more):
        import torch
        from mmengine.config import ConfigDict
        from mmengine.registry import MODELS

        from mmikl.networks.building import without_pretraining
        from mmikl.openmmlab.scope import host_scope

        folder = tmp_path_factory.mktemp("stock")
        (folder / "model.py").write_text(config_text(dict(_base_=[base], model=model, **more)))
        with host_scope(base.partition("::")[0]):
            torch.manual_seed(0)
            network = MODELS.build(ConfigDict(without_pretraining(read_config(folder / "model.py")["model"])))
            network.init_weights()
        checkpoint = dict(state_dict=network.state_dict(), meta={})
        change(checkpoint)
        torch.save(checkpoint, folder / "model.pth", _use_new_zipfile_serialization=False)
        return folder / "model.py", folder / "model.pth"

    return make


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture
def two_processes(root, tmp_path):
    """Trains a short step into ``tmp_path / 'new'`` with two gloo ranks, which must end with equal weights."""

    def run(step, methods):
        step = step | dict(method=[dict(type=name) for name in (*methods, "RanksAgree")])
        (tmp_path / "step.py").write_text(config_text(dict(step=step, custom_imports=dict(imports=["rank_check"]))))
        words = [root / "tools/train.py", tmp_path / "step.py", "--launcher", "pytorch", "--work-dir", tmp_path / "new"]
        return as_two_ranks(words, tmp_path)

    return run
