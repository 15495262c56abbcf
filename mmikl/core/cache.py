"""Keeps images that are slow to make, in the user's cache folder and within a bound."""

import io
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from mmikl.core.console import note
from mmikl.core.writing import write_whole
from mmikl.errors import InputError

_MEGABYTES = 500
_PREFIX = "dreams-"


def cache_folder() -> Path:
    return Path(os.environ.get("MMIKL_CACHE") or user_cache_path("mmikl")).expanduser()


def cache_bound() -> int:
    """In bytes. At 0 the cache is off."""
    text = os.environ.get("MMIKL_CACHE_MB") or str(_MEGABYTES)
    if not text.strip().isdecimal():
        raise InputError(f"MMIKL_CACHE_MB is {text!r}. Set it to a whole number of megabytes, or to 0 for no cache.")
    return int(text) * 10**6


def _path(key: str) -> Path:
    return cache_folder() / f"{_PREFIX}{key}.npz"


def recall(key: str) -> np.ndarray | None:
    """The images that are kept under ``key``, unless they are missing or damaged."""
    if not cache_bound():
        return None
    try:
        with np.load(_path(key)) as stored:
            images = stored["images"]
    except Exception:  # a damaged archive can raise nearly anything
        return None
    with suppress(OSError):
        _path(key).touch()
    return images


def keep(key: str, images: np.ndarray) -> None:
    """Then remove what has gone unused for longest, until the bound holds. Nothing else in the folder is touched."""
    if not (room := cache_bound()):
        return
    np.savez(buffer := io.BytesIO(), images=images)
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(_path(key), buffer.getvalue())
        files = [(path.stat(), path) for path in cache_folder().glob(f"{_PREFIX}*.npz")]
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            if (room := room - status.st_size) < 0:
                path.unlink(missing_ok=True)
    except OSError as error:
        note(f"The images cannot be kept in {cache_folder()} ({error.strerror}). MMIKL_CACHE names another folder.")
