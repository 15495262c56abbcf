"""The classes of a detector that was trained outside mmikl."""

from collections.abc import Mapping
from typing import Any

from mmdet.registry import DATASETS

from mmikl.core.config_text import ConfigData
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.det import configs
from mmikl.errors import InputError, listing
from mmikl.networks.pipelines import datasets_of, prediction_dataset


def stock_manifest(config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
    """The first list of names that is as long as the head: the weights', the config's or its dataset type's."""
    meta, datasets = checkpoint.get("meta") or {}, list(datasets_of(config, "test", "val", "train"))
    stored = _classes(meta.get("dataset_meta")) or _classes(meta)
    own = map(_classes, (*(dataset.get("metainfo") for dataset in datasets), config.get("metainfo"), config))
    usual = _classes(getattr(DATASETS.get(str(prediction_dataset(config).get("type"))), "METAINFO", None))
    # Weights that were trained without a metainfo carry the names of the dataset type, whatever they learned.
    lists = [names for names in ((*own, stored) if stored == usual else (stored, *own)) if names] or [usual]
    outputs = configs.class_count(config["model"]) or len(lists[0])
    # Fewer names than outputs are the user's own, with rows to spare, and the dataset type's would misname them.
    spare = len(lists[0]) < outputs
    fitting = [names for names in (lists if spare else [*lists, usual]) if len(names) == outputs]
    if not fitting and outputs == 1:  # such as MMPose's hand detector, whose config keeps COCO's data set
        note(f"{source} has one class and does not name it, so it is called 'object'.")
        return Manifest("det", LabelSpace().grow(["object"]), (StepRecord("stock"),))
    if not fitting:
        raise InputError(
            f"{source} has a head for {outputs} classes, but its weights or dataset name {len(lists[0])}. "
            "Pass the config that these weights were trained with, and list the classes in its metainfo."
        )
    if other := next((names for names in lists if names != fitting[0] and (names is stored or names in fitting)), None):
        note(f"{source} and its weights differ in their classes. Taking {listing(fitting[0])}, not {listing(other)}.")
    return Manifest("det", LabelSpace().grow(fitting[0]), (StepRecord("stock"),))


def _classes(holder: Any) -> list[str]:
    """Older releases wrote the key in capitals, and one class is often given without a list round it."""
    names = (holder.get("classes") or holder.get("CLASSES") or ()) if isinstance(holder, Mapping) else ()
    return list(map(str, names if isinstance(names, list | tuple) else [names]))
