"""The keypoints of a model that was trained outside mmikl."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mmengine.config import Config
from mmpose.apis.inference import dataset_meta_from_config

from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.engine.task import ConfigData
from mmikl.errors import InputError
from mmikl.pose.adapters import adapter_for
from mmikl.pose.metainfo import from_dataset_meta


def stock_manifest(config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
    meta = (checkpoint.get("meta") or {}).get("dataset_meta")
    for split in ("train", "test"):
        with suppress(AssertionError, KeyError):  # the host does not know the dataset's type
            meta = meta or dataset_meta_from_config(Config(config), split)
    if not isinstance(meta, dict) or "keypoint_id2name" not in meta:
        raise InputError(f"Neither {source} nor its weights name the keypoints. Give its dataset a metainfo.")
    try:
        labels, head = from_dataset_meta(meta), config["model"]["head"]
        usual = "person" if {"left_wrist", "left_ankle"} <= set(labels.names) else "object"
        category = str((meta.get("CLASSES") or [{}])[0].get("name", usual))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The dataset_meta of {source} or its weights is damaged ({error!r}).") from error
    outputs = adapter_for(head).keypoint_count
    if outputs != len(labels.names):
        raise InputError(
            f"{source} has a head for {outputs} keypoints, but its weights or dataset name {len(labels.names)}. "
            "Pass the config that these weights were trained with."
        )
    return Manifest("pose", labels, (StepRecord("stock"),), dict(category=category, whole_images=False))
