"""Refuses a user's config that cannot work, with the cause, before the hosts fail on it."""

from contextlib import suppress
from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS

from mmikl.core.console import note
from mmikl.errors import InputError, first_line, listing
from mmikl.networks.pipelines import prediction_dataset, prediction_pipeline
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import type_name

_OLDER_TRANSFORMS = ("Collect", "DefaultFormatBundle", "TopDownAffine", "NormalizeTensor")
_USUAL_TRANSFORMS = {
    *("LoadImage", "LoadImageFromFile", "LoadPixels", "LoadAnnotations", "PackDetInputs", "PackPoseInputs"),
    *("GetBBoxCenterScale", "TopdownAffine", "Resize", "Pad"),
}
_RANDOM_SIZES = ("RandomResize", "RandomChoiceResize", "RandomChoice", "RandomShortestSize")
_TRIALS = 24


def refuse_older_config(config: dict[str, Any], source: str) -> None:
    model, pipeline = config.get("model"), str(prediction_dataset(config).get("pipeline"))
    signs = {
        "'data' in place of test_dataloader": isinstance(config.get("data"), dict) and not prediction_dataset(config),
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
    dropped = [type_name(step) for step in prediction_dataset(config).get("pipeline") or () if step not in kept]
    if sizes := [name for name in dropped if name in _RANDOM_SIZES]:
        raise InputError(f"{source}: its test pipeline has {sizes[0]}, which is random. Put a Resize in its place.")
    if dropped:
        note(f"{source}: leaving {listing(dropped)} out of its test pipeline, since that is for training.")
    for step in (step for step in kept if type_name(step) not in _USUAL_TRANSFORMS):
        with host_scope(config["default_scope"]):
            if _is_random(_transform(step, source)):
                raise InputError(
                    f"{source}: {step['type']} in its test pipeline is random, so equal images would get different "
                    "results. Take it out of that pipeline."
                )


def _transform(step: dict[str, Any], source: str) -> Any:
    try:
        return TRANSFORMS.build(step)
    except Exception as error:  # it may be the user's own code
        if isinstance(error, KeyError) and "registry" in str(error):
            raise InputError(
                f"{source}: its test pipeline has {step.get('type')}, which is not registered. Name the module that "
                "registers it in the config: custom_imports = dict(imports=['MODULE'])."
            ) from error
        raise InputError(
            f"{source}: {step.get('type')} in its test pipeline cannot be built ({first_line(error)})."
        ) from error


def _is_random(transform: Any) -> bool:
    """Judged on an image alone. One that needs more than that passes."""
    pixels = np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)
    with suppress(Exception):
        trials = (transform(dict(img=pixels.copy(), img_shape=(32, 32), ori_shape=(32, 32))) for _ in range(_TRIALS))
        return len({np.asarray(results["img"]).tobytes() for results in trials}) > 1
    return False
