"""The keypoints of a model that was trained outside mmikl."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import mmpose.datasets
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.registry import DATASETS

from mmikl.core.config_text import ConfigData, read_config
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.errors import InputError, listing
from mmikl.networks.pipelines import datasets_of
from mmikl.pose.adapters import adapter_for
from mmikl.pose.metainfo import from_dataset_meta


def stock_manifest(config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
    """The first list of keypoints that is as long as the head: the weights', or else one of the config's."""
    stored = (checkpoint.get("meta") or {}).get("dataset_meta")
    outputs = adapter_for(config["model"]["head"]).keypoint_count
    misfits: list[LabelSpace] = []
    try:
        for meta in _descriptions(stored, config, source):
            labels = from_dataset_meta(meta)
            if len(labels.names) == outputs:
                if misfits:
                    note(f"{source}: taking the names that fit its head, and not {listing(misfits[0].names, 3)}.")
                traits = dict(category=_category(meta, labels), whole_images=False)
                return Manifest("pose", labels, (StepRecord("stock"),), traits)
            misfits.append(labels)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The metainfo of {source}, or its weights' dataset_meta, is damaged ({error!r}). Check that keypoint_info "
            "gives each keypoint a name, and that every swap and link uses those names."
        ) from error
    if not misfits:
        raise InputError(f"Neither {source} nor its weights name the keypoints. Give its dataset a metainfo.")
    raise InputError(
        f"{source} has a head for {outputs} keypoints, but its weights or dataset name {len(misfits[0].names)}. "
        "Pass the config that these weights were trained with."
    )


def _descriptions(stored: Any, config: ConfigData, source: str) -> Iterator[Mapping[str, Any]]:
    """In MMPose's parsed form. The config's files are only read if the weights do not serve."""
    if isinstance(stored, dict) and "keypoint_id2name" in stored:
        yield stored
    datasets = list(datasets_of(config, "train", "test", "val"))
    given = [dataset.get("metainfo") for dataset in datasets]
    usual = (getattr(DATASETS.get(str(dataset.get("type"))), "METAINFO", None) for dataset in datasets)
    for metainfo in filter(None, given if any(given) else usual):
        yield _parsed(metainfo, source)


def _parsed(metainfo: Mapping[str, Any], source: str) -> Mapping[str, Any]:
    if name := metainfo.get("from_file"):
        # MMPose looks from the working folder, which was the top of the config's project, and then among its own.
        own = Path(mmpose.__file__).parent / ".mim/configs/_base_/datasets" / Path(name).name
        places = (Path(name), *(folder / name for folder in Path(source).absolute().parents), own)
        file = next((place for place in places if place.is_file()), None)
        if file is None:
            raise InputError(
                f"{source} takes its keypoints' names from the metainfo file {name}, which is missing, and its weights "
                "do not give them. Restore that file, or correct from_file."
            )
        metainfo = read_config(file)["dataset_info"]
    keypoints = metainfo["keypoint_info"]
    if not all(str(key).isdecimal() for key in keypoints):  # keyed by name, so the ids give the channels
        keypoints = {
            entry.get("id", place): {"name": key} | entry for place, (key, entry) in enumerate(keypoints.items())
        }
    optional = dict(dataset_name="", skeleton_info={}, joint_weights=[], sigmas=[])
    return parse_pose_metainfo({**optional, **metainfo, "keypoint_info": keypoints})


def _category(meta: Mapping[str, Any], labels: LabelSpace) -> str:
    """What is posed. A model of several species has no one name for it."""
    listed = meta.get("CLASSES") or []
    posed = [each for each in listed if each.get("keypoints")] or listed
    usual = "person" if {"left_wrist", "left_ankle"} <= set(labels.names) else "object"
    return str(posed[0].get("name", usual)) if len(posed) == 1 else usual
