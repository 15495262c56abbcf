"""Digests that say whether two steps, or two sets of labels, are the same, wherever their files lie."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmikl.annotations.records import Labels
from mmikl.formats.coco import to_coco

# What these name is digested by content, or depends only on the machine.
_PLACES = ("ann_file", "method_state", "num_workers", "teacher", "work_dir")


def labels_digest(labels: Labels) -> str:
    return _digest(json.dumps(to_coco(labels)).encode())


def step_digest(config: dict[str, Any], labels: Iterable[Labels | None], old_weights: Path | None) -> str:
    return _digest(
        json.dumps(_placeless(config), default=str).encode(),
        *(labels_digest(each).encode() for each in labels if each),
        old_weights.read_bytes() if old_weights else b"",
    )


def _placeless(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _placeless(item) for key, item in value.items() if key not in _PLACES}
    return [_placeless(item) for item in value] if isinstance(value, list | tuple) else value


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]
