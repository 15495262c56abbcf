"""Files of results. A place at which something would be lost or misnamed is refused before any work."""

import mmap
from collections.abc import Iterable
from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.core.model_dir import MANIFEST, REPORT, WEIGHTS
from mmikl.core.writing import write_whole
from mmikl.errors import InputError
from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.reading import read_as_stored


def check_json_path(path: Path, option: str, *inputs: AnyPath | None) -> None:
    check_result_path(path, option, "JSON", *inputs)


def check_result_path(path: Path, option: str, kind: str, *inputs: AnyPath | None) -> None:
    """For a file of that kind, which ends in its name."""
    if path.is_dir():
        raise InputError(f"{option} {path} is a folder. Name a new file.")
    check_labels_path(path, option, *inputs)
    if path.suffix.lower() not in (f".{kind.lower()}", ""):
        raise InputError(f"{option} {path} would hold {kind}. Name a new file that ends in .{kind.lower()}.")


def check_labels_path(path: Path, option: str, *inputs: AnyPath | None) -> None:
    """A file may replace an earlier one, but none of the ``inputs``, nor a file in a folder among them."""
    real = path.resolve()
    given = [Path(each) for each in inputs if each and Path(each).exists()]
    if path.is_file() and any(real.is_relative_to(each.resolve()) or real.samefile(each) for each in given):
        raise InputError(f"{option} {path} is among the inputs. Name a new file.")
    in_a_model = (real.parent / WEIGHTS).exists()
    if (real.name == MANIFEST and (real.exists() or in_a_model)) or (real.name == REPORT and in_a_model):
        raise InputError(f"{option} {path} is a part of a model, which is never touched. Name a new file.")


def check_no_own_labels(path: Path, option: str) -> None:
    """Predictions may replace earlier ones, but not labels that a person made, which have no scores."""
    if not path.is_file() or not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if any(content.find(word) >= 0 for word in (b'score"', b"score,")):  # hours of them are too many to read
            return
    try:
        read_as_stored(path, Hints())
    except InputError:
        return
    raise InputError(f"{option} {path} holds labels with no scores, which may be your own. Name a new file.")


def write_result(path: Path, text: str | Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout, which must stay what it is
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines([text] if isinstance(text, str) else text)
    else:
        write_whole(path, text)
