"""Has MMEngine read ``load_from``, ``init_cfg`` and resumed checkpoints with the reader that runs no code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from mmengine.runner import checkpoint as host

from mmikl.core.checkpoint import SAVE_ANEW, DamagedCheckpoint, read_checkpoint
from mmikl.errors import InputError, first_line
from mmikl.openmmlab.hub import not_weights


def load_from_file(filename: str, map_location: Any = None) -> dict[str, Any]:
    content = read_checkpoint(Path(filename).expanduser(), remedy=SAVE_ANEW)
    (content.get("meta") or {}).pop("config", None)  # a resume would run this text, to look for gpu_ids
    return content


def _load_url(url: str, model_dir: str | None = None, map_location: Any = None, progress: bool = False) -> Any:
    """The file is kept where PyTorch would keep it."""
    path = Path(model_dir or Path(torch.hub.get_dir(), "checkpoints"), Path(urlparse(url).path).name)
    if fresh := not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), progress=progress)
        except OSError as error:
            raise InputError(f"Cannot download {url} ({first_line(error)}). Copy that file to {path}.") from error
    try:
        return load_from_file(str(path))
    except DamagedCheckpoint as error:
        with path.open("rb") as file:
            is_page = file.read(200).lstrip().startswith(b"<")
        if not (fresh or is_page):  # the user may have put it there
            raise
        path.unlink()
        raise InputError(f"{not_weights(url)} Try again, or copy the file to {path}.") from error


@contextmanager
def loading_safely() -> Iterator[None]:
    """By itself, MMEngine unpickles a download freely, and before PyTorch 2.6 a local file too."""
    loader = host.CheckpointLoader
    saved = loader._schemes[""], host.load_url
    loader._schemes[""], host.load_url = load_from_file, _load_url
    try:
        yield
    finally:
        loader._schemes[""], host.load_url = saved
