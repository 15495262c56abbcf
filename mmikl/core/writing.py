"""Writes a file so that a kill, a full disk or a power cut leaves the old one or the new one, and never a part."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def write_whole(path: Path, content: str | bytes | Iterable[str]) -> None:
    partial = path.with_name(f"{path.name}.part")
    try:
        with partial.open("wb") as file:
            parts = [content] if isinstance(content, str | bytes) else content
            file.writelines(part.encode() if isinstance(part, str) else part for part in parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_tensors(path: Path, content: Any) -> None:
    """``torch.save`` by itself reports a full disk as an error of its own, which does not say so."""
    import torch

    torch.save(content, buffer := io.BytesIO())
    write_whole(path, buffer.getvalue())
