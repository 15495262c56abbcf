"""Finishes a run that was stopped."""

from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.core.config_text import read_config
from mmikl.core.console import note
from mmikl.core.model_dir import MANIFEST, Manifest, work_dir
from mmikl.errors import InputError
from mmikl.step.publish import ModelDirectory
from mmikl.step.request import run_request
from mmikl.step.work_folder import REQUEST


def resume(out: AnyPath) -> ModelDirectory:
    """Finish the :func:`~mmikl.train` or :func:`~mmikl.add` that was to produce ``out``, with its own options."""
    out = Path(out).resolve()
    path = work_dir(out) / REQUEST
    if not path.is_file():
        if (out / MANIFEST).is_file():
            note(f"There is no unfinished run for {out}, and the model there is already finished.")
            return ModelDirectory(out, Manifest.read(out))
        raise InputError(f"There is no unfinished run for {out}: {path} does not exist.")
    saved = read_config(path)
    return run_request(saved["step"], out, saved["overwrite"], resume=True)
