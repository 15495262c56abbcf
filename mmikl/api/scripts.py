"""What ``tools/train.py`` and ``tools/test.py`` do with each kind of config.

A config with ``protocol`` is a protocol, one with ``step`` is a short step, and any other is plain MMEngine.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmikl.api.run_protocol import run_protocol
from mmikl.core import model_dir
from mmikl.core.checkpoint import SAVE_ANEW, load_weights, read_checkpoint
from mmikl.core.config_text import ConfigData, read_config, with_overrides
from mmikl.core.console import note
from mmikl.core.label_files import open_validation
from mmikl.errors import InputError
from mmikl.networks.building import without_pretraining
from mmikl.openmmlab.devices import check_amp, choose_device
from mmikl.openmmlab.ranks import join_processes
from mmikl.protocols.runs import score_on_protocol
from mmikl.report.evaluation import Evaluation
from mmikl.report.score_tables import score_table, step_tables
from mmikl.report.tables import Table, transfer_table
from mmikl.step.hooks import bare_model
from mmikl.step.request import run_request
from mmikl.step.sources import training_role
from mmikl.step.train import running
from mmikl.tasks.model_loading import open_framing, open_model
from mmikl.tasks.options import StepOptions
from mmikl.tasks.scoring import score_model
from mmikl.tasks.task import task_of

_OWN_SECTIONS = ("protocol", "step", "first_step", "variants")


def with_cfg_options(config: ConfigData, overrides: Mapping[str, Any]) -> ConfigData:
    """The config with ``--cfg-options``. Where mmikl builds the steps' configs, other sections' options go to those."""
    if not any(section in config for section in _OWN_SECTIONS):
        return with_overrides(config, overrides)

    def is_own(key: str) -> bool:
        inherited = "protocol" in config and "model" in config and key.startswith("model.")
        return key.partition(".")[0] in _OWN_SECTIONS or (inherited and not key.startswith("model.step"))

    config = with_overrides(config, {key: value for key, value in overrides.items() if is_own(key)})
    passed_on = {key: value for key, value in overrides.items() if not is_own(key)}
    step = config.get("step", {})
    return config | dict(step=step | dict(cfg_options=step.get("cfg_options", {}) | passed_on))


def train_config(
    path: Path,
    overrides: Mapping[str, Any],
    work_dir: Path | None,
    resume: bool | Path,
    overwrite: bool,
    amp: bool,
    auto_scale_lr: bool,
    launcher: str,
) -> list[Table]:
    """Train, and return the tables to print. ``resume`` may be the checkpoint of a plain config."""
    config = with_cfg_options(read_config(path), overrides)
    out = work_dir or Path(config.get("work_dir") or Path("work_dirs", path.stem))
    device = choose_device(config.get("step", {}).get("device"))
    join_processes(device, launcher)
    if "step" not in config:
        check_amp(amp, device)
        _train_plain(config, out, resume, amp, auto_scale_lr)
        return [Table(f"The checkpoints and the log are in {out}.", (), ())]
    if isinstance(resume, Path):
        raise InputError("Steps find their own checkpoints in the work folder. Pass --resume with no file.")
    if amp:
        config["step"]["amp"] = True
    if auto_scale_lr:
        scaling = config["step"]["cfg_options"]
        if "auto_scale_lr.base_batch_size" not in scaling:
            raise InputError(
                "--auto-scale-lr needs --cfg-options auto_scale_lr.base_batch_size=N, the batch for step.lr."
            )
        scaling["auto_scale_lr.enable"] = True
    if "protocol" in config:
        result = run_protocol(config, out, overwrite=overwrite, resume=resume)
        return [transfer_table(result.method, result.matrix)]
    return step_tables(run_request(config["step"], out, overwrite, resume).manifest, brief=True)


def _train_plain(plain: ConfigData, out: Path, resume: bool | Path, amp: bool, auto_scale_lr: bool) -> None:
    config = Config(plain | dict(work_dir=str(out)))
    if resume:
        config.merge_from_dict(dict(resume=True, load_from=str(resume) if isinstance(resume, Path) else None))
    if amp:
        config.optim_wrapper.type = "AmpOptimWrapper"
        config.optim_wrapper.optimizer.pop("fused", None)
    if auto_scale_lr:
        config.merge_from_dict({"auto_scale_lr.enable": True})
    with running(config, choose_device(None)) as runner:
        runner.train()


def test_config(
    path: Path, checkpoint: Path, overrides: Mapping[str, Any], work_dir: Path | None, launcher: str
) -> tuple[Table, dict[str, Any]]:
    """Score a model directory or a checkpoint on the config's test data. Returns a table, and the same as data."""
    config = with_cfg_options(read_config(path), overrides)
    if "step" not in config:
        weights = checkpoint / model_dir.WEIGHTS if checkpoint.is_dir() else checkpoint
        metrics = _test_plain(config, path, weights, work_dir or Path("work_dirs", path.stem), launcher)
        rows = [(key, f"{value:.4f}") for key, value in metrics.items()]
        return Table(str(checkpoint), ("metric", "value"), rows), metrics
    if any(key.startswith("model.") for key in overrides):
        note("A model directory is scored as its own config.py defines it, so options under model. have no effect.")
    folder = checkpoint.parent if checkpoint.name == model_dir.WEIGHTS else checkpoint
    if not folder.is_dir():
        raise InputError(
            f"{checkpoint} is not a model directory or its {model_dir.WEIGHTS}. "
            "A checkpoint from a work folder is tested with the step.py beside it."
        )
    if "protocol" in config:
        result = score_on_protocol(config, folder)
        return transfer_table(result.method, result.matrix), result.to_json()
    step = config["step"]
    if "val" not in step:
        raise InputError(f"{path} names no labels to test on. Add --cfg-options step.val=FILE.")
    model = open_model(folder)
    options = StepOptions.of({key: value for key, value in step.items() if key in StepOptions.__dataclass_fields__})
    framing = open_framing(options, choose_device(options.device))
    val = open_validation(
        step["val"], options.val_images, options, training_role(step.get("labels", ()), model, options)
    )
    truth = task_of(model).data.usable(val, model, framing)
    scored = Evaluation(model.labels, score_model(model, truth, options.measure, options.device))
    return score_table(str(folder), scored.scores, scored.labels), scored.to_json()


def _test_plain(plain: ConfigData, path: Path, weights: Path, out: Path, launcher: str) -> dict[str, float]:
    if not plain.get("test_dataloader"):
        raise InputError(f"{path} has no test_dataloader.")
    device = choose_device(None)
    join_processes(device, launcher)
    config = plain | dict(model=without_pretraining(plain["model"]), work_dir=str(out), load_from=None, resume=False)
    with running(config, device) as runner:
        load_weights(bare_model(runner), read_checkpoint(weights, remedy=SAVE_ANEW), f"{weights} does not fit {path}")
        return {key: float(value) for key, value in runner.test().items()}
