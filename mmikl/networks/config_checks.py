"""Refuses a user's config that cannot work, with the cause, before the hosts fail on it."""

import re
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS

from mmikl.core.console import note
from mmikl.errors import InputError, first_line, listing
from mmikl.networks.pipelines import datasets_of, prediction_dataset, prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import type_name

_OLDER_TRANSFORMS = ("Collect", "DefaultFormatBundle", "TopDownAffine", "NormalizeTensor")
_USUAL_TRANSFORMS = {
    *("LoadImage", "LoadImageFromFile", "LoadPixels", "LoadAnnotations", "PackDetInputs", "PackPoseInputs"),
    *("GetBBoxCenterScale", "TopdownAffine", "Resize", "Pad"),
}
_RANDOM_SIZES = ("RandomResize", "RandomChoiceResize", "RandomChoice", "RandomShortestSize")
_TRIALS = 24
_OLDER_SECTIONS = ("data", "lr_config", "optimizer_config", "total_epochs")
_UNKNOWN_TYPE = re.compile(r"([\w.]+) is not in the \S+ registry")


def refuse_older_config(config: dict[str, Any], source: str) -> None:
    model, pipeline = config.get("model"), str(prediction_dataset(config).get("pipeline"))
    sections = () if any(datasets_of(config, "test", "val", "train")) else _OLDER_SECTIONS
    proposing = (model.get("test_cfg") or {}).get("rpn") or {} if isinstance(model, dict) else {}
    signs = {
        **{f"{name!r} and no test_dataloader": name in config for name in sections},
        "'nms_thr' in place of 'nms'": "nms_thr" in proposing and "nms" not in proposing,
        "'img_scale' in place of 'scale'": any(
            type_name(step) == "Resize" and "img_scale" in step for step in prediction_pipeline(config)
        ),
        "a 'keypoint_head'": isinstance(model, dict) and "keypoint_head" in model,
        **{f"the transform {name}": f"'{name}'" in pipeline for name in _OLDER_TRANSFORMS},
    }
    if sign := next((sign for sign, present in signs.items() if present), None):
        raise InputError(
            f"{source} has {sign}, so it is for an older release: MMDetection 2.x or MMPose 0.x. Rewrite it for "
            "MMDetection 3 or MMPose 1, as their migration guides show, or start from the stock config of its model."
        )


def check_test_pipeline(config: dict[str, Any], source: str) -> None:
    """Every transform must be known, and give the same pixels each time."""
    kept = prediction_pipeline(config)
    backend = ((kept[0] if kept else {}).get("backend_args") or {}).get("backend", "local")
    if backend not in ("local", "disk"):
        raise InputError(f"{source} loads its images from a {backend} store, and not from files. Remove backend_args.")
    if kept and not any(dataset.get("pipeline") for dataset in datasets_of(config, "test", "val")):
        note(f"{source} has no test_dataloader or val_dataloader, so images are prepared by its test_pipeline.")
    dropped = [type_name(step) for step in prediction_dataset(config).get("pipeline") or () if step not in kept]
    if sizes := [name for name in dropped if name in _RANDOM_SIZES]:
        raise InputError(f"{source}: its test pipeline has {sizes[0]}, which is random. Put a Resize in its place.")
    if dropped:
        note(f"{source}: leaving {listing(dropped)} out of its test pipeline, since that is for training.")
    with host_scope(config["default_scope"]):
        for step in kept:
            transform = _transform(step, source)
            if type_name(step) not in _USUAL_TRANSFORMS and _is_random(transform):
                raise InputError(
                    f"{source}: {step['type']} in its test pipeline is random, so equal images would get different "
                    "results. Take it out of that pipeline."
                )


def unregistered(error: Exception) -> str | None:
    """The rest of a message, from its verb on, if a registry raised this error for a type that it lacks."""
    if not isinstance(error, KeyError) or not (found := _UNKNOWN_TYPE.search(str(error))):
        return None
    name = found[1]
    library, _, own = name.partition(".")
    if library == "mmcls":
        return f"has {name}, and MMClassification is now MMPretrain. Write mmpretrain.{own}, and install mmpretrain."
    if library == "mmpretrain":
        try:
            import_module(library)
        except ImportError as cause:  # the registry has swallowed it
            return f"has {name}, and MMPretrain cannot be imported ({first_line(cause)}). Run: pip install mmpretrain"
    return (
        f"has {name}, which is not registered. Name the module that registers it in the config: "
        "custom_imports = dict(imports=['MODULE'])."
    )


def _transform(step: dict[str, Any], source: str) -> Any:
    try:
        return TRANSFORMS.build(step)
    except Exception as error:  # it may be the user's own code
        if fault := unregistered(error):
            raise InputError(f"{source}: its test pipeline {fault}") from error
        raise InputError(
            f"{source}: {step.get('type')} in its test pipeline cannot be built ({first_line(error)}). "
            "Correct its arguments."
        ) from error


def _is_random(transform: Any) -> bool:
    """Judged on an image alone. One that needs more than that passes."""
    pixels = np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)
    with suppress(Exception):
        trials = (transform(dict(img=pixels.copy(), img_shape=(32, 32), ori_shape=(32, 32))) for _ in range(_TRIALS))
        return len({np.asarray(results["img"]).tobytes() for results in trials}) > 1
    return False
