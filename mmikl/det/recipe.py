"""How a step on boxes trains, by what is measured of the model and of the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mmikl.det import configs
from mmikl.det.methods import Imitate, Recall, Rehearse
from mmikl.engine import measures
from mmikl.engine.recipe import SHALLOW, Recipe, Situation, is_part, rounded
from mmikl.engine.schedule import Schedule
from mmikl.methods import FreezeEarly, Lock, Whiten

_PROBED, _PROBE_SIDE = 4, 256
# A network with fewer multiplications for each pixel is slower to learn, and each of its epochs is cheap.
_SMALL, _LONGER = 10_000, 2
_HIGH_RATE, _LOCKED_RATE = 5e-4, 1e-3
_DENSE_FROZEN_SHARE = 0.2
_NARROW = 1000  # inputs to a channel
# The nearer a layer is to the outputs, the less of what the model knows passes through it.
_GAINS, _LOCKED_GAINS = dict(backbone=1.25, neck=5, bbox_head=30), dict(neck=5, bbox_head=10)


def recipe(given: Situation) -> Recipe:
    """Training time grows with the square root of the data."""
    on_gpu, images = given.device.type == "cuda", given.labels.images
    epochs = min(max(round((400 if on_gpu else 110) / math.sqrt(len(images))), 6), 100)
    if given.old is None:
        # Fresh layers have no statistics to keep. A pretrained backbone keeps its own through norm_eval.
        depth = measures.depth_of(given.network.backbone)
        schedule = Schedule(epochs, 4 if on_gpu else 2, _HIGH_RATE if depth <= SHALLOW else 1e-4, "update")
        return Recipe(schedule, given.parts, reasons=dict(lr=f"The rate fits a backbone of {depth} layers."))

    student, reasons = configs.student_of(given.base), {}
    crops = [(image, image.frame) for image in images[:: max(1, len(images) // _PROBED)][:_PROBED]]
    inputs = measures.probe_inputs(given.network, crops, (_PROBE_SIDE, _PROBE_SIDE))
    schedule = Schedule(
        epochs, 4 if on_gpu else 2, given.options.lr or 1e-4, "freeze", lr_multipliers=student.rate_factors()
    )
    if (work := measures.size_of(given.network, inputs).multiplications / _PROBE_SIDE**2) < _SMALL and not on_gpu:
        schedule = replace(schedule, epochs=min(_LONGER * epochs, 100))
        reasons["epochs"] = f"The step is long, because the model is small: {work:,.0f} multiplications for each pixel."
    reasons["batch_norm"] = "BatchNorm keeps its statistics, since a detector's batches are too small to give any."
    if not given.options.lr and not given.options.optimizer:
        lr, reasons["lr"] = given.measured_rate(inputs, given.options.batch_norm or "freeze", _HIGH_RATE)
        if given.has(Lock):
            lr, reasons["lr"] = rounded(min(3 * lr, _LOCKED_RATE)), f"{reasons['lr']} A new branch stands more."
        schedule = replace(schedule, lr=lr)
    parts = _parts(given, student.abilities, reasons)
    if any(is_part(part, Whiten) for part in parts):  # it sets the pace of the class layer with all the others'
        schedule = replace(schedule, lr_multipliers=None)
    return Recipe(schedule, parts, branches=given.has(Lock), reasons=reasons)


def _parts(given: Situation, abilities: Sequence[str], reasons: dict[str, str]) -> list[Mapping[str, Any]]:
    dense = "a dense head" in abilities
    narrow = dense and measures.fan_in(given.network.backbone) < _NARROW and not given.options.optimizer
    parts = given.without(Recall if dense else Imitate, *([] if narrow else [Whiten]))
    if any(is_part(part, Imitate) for part in parts) and "FreezeEarly" not in given.adjusted:
        # A dense head is shallow, so more of what tells new classes apart has to be learned in the backbone.
        parts = [{**part, "share": _DENSE_FROZEN_SHARE} if is_part(part, FreezeEarly) else part for part in parts]
    if narrow and given.has(Whiten):
        gains = _LOCKED_GAINS if given.has(Lock) else _GAINS
        parts = [{"gains": gains, **part} if is_part(part, Whiten) else part for part in parts]
        reasons["whitening"] = "The updates are whitened, because a network this narrow has few features to spare."
    if given.has(Rehearse) and not given.options.unlabelled:
        reasons["parts"] = "If the images lack an old class, the step also rehearses on images made from the old model."
    return parts
