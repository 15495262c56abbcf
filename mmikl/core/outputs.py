"""Refuses, before any work, a place for results at which something would be lost or misnamed."""

from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.core.model_dir import MANIFEST, WEIGHTS
from mmikl.errors import InputError


def check_json_path(path: Path, option: str, *inputs: AnyPath | None) -> None:
    """A JSON file may replace an earlier one, but none of the ``inputs``, and no file in one that is a folder."""
    real = path.resolve()
    given = [Path(each) for each in inputs if each and Path(each).exists()]
    if path.is_dir() or (path.exists() and any(real.is_relative_to(e.resolve()) or real.samefile(e) for e in given)):
        raise InputError(f"{option} {path} is a folder, or is among the inputs. Name a new file.")
    if real.name == MANIFEST and (real.exists() or (real.parent / WEIGHTS).exists()):
        raise InputError(f"{option} {path} is a part of a model, which is never touched. Name a new file.")
    if path.suffix.lower() not in (".json", ""):
        raise InputError(f"{option} {path} would hold JSON. Name a new file that ends in .json.")
