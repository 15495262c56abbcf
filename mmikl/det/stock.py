"""The classes of a detector that was trained outside mmikl."""

from collections.abc import Mapping
from typing import Any

from mmdet.registry import DATASETS

from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.det import configs
from mmikl.engine.task import ConfigData
from mmikl.errors import InputError


def stock_manifest(config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
    meta, dataset = checkpoint.get("meta") or {}, config["test_dataloader"]["dataset"]
    inner = meta["dataset_meta"] if isinstance(meta.get("dataset_meta"), dict) else {}
    stored = {str(key).lower(): value for key, value in (meta | inner).items()}
    of_type = getattr(DATASETS.get(str(dataset.get("type"))), "METAINFO", {})
    names = stored.get("classes") or dataset.get("metainfo", {}).get("classes") or of_type.get("classes") or ()
    names = list(map(str, names if isinstance(names, list | tuple) else [names]))
    outputs = configs.class_count(config["model"]) or len(names)
    if outputs == 1 != len(names):  # such as MMPose's hand detector, whose config keeps COCO's data set
        note(f"{source} has one class and does not name it, so it is called 'object'.")
        names = ["object"]
    if outputs != len(names):
        raise InputError(
            f"{source} has a head for {outputs} classes, but its weights or dataset name {len(names)}. "
            "Pass the config that these weights were trained with."
        )
    return Manifest("det", LabelSpace().grow(names), (StepRecord("stock"),))
