"""Digests that say whether two steps, or two sets of labels, are the same, wherever their files lie."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from mmikl.annotations.records import Labels
from mmikl.core.config_text import with_each_dict
from mmikl.core.model_dir import Model
from mmikl.formats.coco import to_coco

# What these name is digested by content, or depends only on the machine.
_PLACES = ("ann_file", "method_state", "num_workers", "teacher", "work_dir")


def labels_digest(labels: Labels) -> str:
    return _digest(json.dumps(to_coco(labels)).encode())


def step_digest(config: dict[str, Any], labels: Iterable[Labels | None], old: Model | None) -> str:
    """What the methods kept of the step before shapes this one as the old weights do."""
    placeless = with_each_dict(config, lambda part: {key: part[key] for key in part if key not in _PLACES})
    return _digest(
        json.dumps(placeless, default=str).encode(),
        *(labels_digest(each).encode() for each in labels if each),
        *(file.read_bytes() for file in ((old.weights, old.method_state) if old else ()) if file),
    )


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]
