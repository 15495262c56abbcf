"""Draws the tutorials' data."""

from dataclasses import dataclass
from pathlib import Path

from mmikl.annotations.options import AnyPath
from mmikl.errors import InputError
from mmikl.tasks.task import all_tasks


@dataclass(frozen=True)
class DrawnData:
    """``files`` says what each label file and each folder of videos in ``path`` holds."""

    path: Path
    files: dict[str, str]


def sample_data(name: str, out: AnyPath | None = None) -> DrawnData:
    """Draw the images and label files of a tutorial. Downloads nothing.

    Args:
        name: figures, shapes, workers or pigs.
        out: A new or empty folder. By default it is called ``name``.
    """
    known = {each: draw for task in all_tasks().values() for each, draw in task.sample_data.items()}
    if name not in known:
        raise InputError(f"There is no sample data {name!r}. There are: {', '.join(known)}.")
    folder = Path(name if out is None else out)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and nothing in it is replaced. Name a new or empty folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    return DrawnData(folder, known[name](folder))
