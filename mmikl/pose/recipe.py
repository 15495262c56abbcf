"""How a step on keypoints trains, by what is measured of the model and of the data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from mmikl.errors import InputError
from mmikl.methods import Lock
from mmikl.networks import measures
from mmikl.pose.adapters import adapter_for
from mmikl.pose.configs import flips
from mmikl.pose.methods import Thaw, Widen
from mmikl.pose.mirroring import one_sided
from mmikl.pose.widening import can_widen
from mmikl.tasks.recipe import SHALLOW, Recipe, Situation, is_part, rounded
from mmikl.tasks.schedule import Schedule

_PROBED = 4
_MOST_BATCH_NOISE = 0.5
# With fewer multiplications than this for each layer, a batch takes as long as a larger one.
_WORTH_A_CALL = 3e6
_HIGH_RATE, _NEW_LAYERS_RATE, _NEW_HEAD_RATE = 2e-3, 3e-3, 1e-3
_SURE = 0.3


def recipe(given: Situation) -> Recipe:
    samples, on_gpu = sum(1 for _ in given.data.train.instances()), given.device.type == "cuda"
    epochs = given.epochs(samples, on_cpu=260, on_gpu=1200, fewest=10, most=200)
    batch_size = 4 if samples < 500 else 32 if on_gpu and samples >= 5000 else 8
    head = adapter_for(given.base["model"]["head"])
    if given.old is None:
        depth = measures.depth_of(given.network.backbone)
        lr = _HIGH_RATE if depth <= SHALLOW else 5e-4  # the latter is MMPose's own
        schedule = Schedule(epochs, batch_size, lr, lr_multipliers={"head.": head.rate_factors[0]})
        return Recipe(schedule, given.parts, reasons=dict(lr=f"The learning rate fits a backbone of {depth} layers."))

    reasons: dict[str, str] = {}
    inputs, rival = _probe(given), given.rivalled_by(len(given.data.train.images))
    parts, flip = _parts(given, rival, reasons), _may_flip(given, reasons)
    widens = any(is_part(part, Widen) for part in parts)
    size = measures.size_of(given.network, inputs)
    busy = min(2 ** math.ceil(math.log2(_WORTH_A_CALL * size.layers / size.multiplications)), 16, samples // 20)
    if busy > batch_size:
        batch_size = busy
        reasons["batch_size"] = f"The batch is large, because the model's {size.layers} layers are small."
    batch_norm = given.options.batch_norm or _batch_norm(given, inputs, rival, reasons)
    factor = head.rate_factors[1]
    if given.has(Lock) and widens:
        lr, factor = _NEW_LAYERS_RATE, 1
    elif given.options.lr or given.options.optimizer:
        lr = given.options.lr or 2e-4
    else:
        lr, reasons["lr"] = given.measured_rate(inputs, batch_norm, _HIGH_RATE)
        least = _NEW_LAYERS_RATE if widens else _NEW_HEAD_RATE if given.has(Lock) else 0
        factor = rounded(max(factor, least / lr))
    schedule = Schedule(epochs, batch_size, lr, batch_norm, lr_multipliers={"head.": factor})
    return Recipe(schedule, parts, flip, given.has(Lock) and _branches(given, widens, flip, reasons), reasons)


def _probe(given: Situation) -> Tensor:
    crops = [(image, each.box or image.frame) for image, each in given.data.train.instances()]
    size = tuple(given.base["model"]["head"]["decoder"]["input_size"])
    return measures.probe_inputs(given.network, crops[:: max(1, len(crops) // _PROBED)][:_PROBED], size)


def _parts(given: Situation, rival: bool, reasons: dict[str, str]) -> Sequence[Mapping[str, Any]]:
    if not can_widen(given.base["model"]["head"]) or not given.data.space.new:
        return given.without(Widen, Thaw)
    if not given.has(Thaw) or "Thaw" in given.adjusted:
        return given.parts
    if given.data.refined:
        return given.without(Widen, Thaw)
    if rival:
        reasons["parts"] = (
            f"The backbone trains from the start, because {len(given.data.train.images)} images are many compared "
            f"with the {given.images_behind} that the old model learned from."
        )
        return given.without(Widen, Thaw)
    reasons["parts"] = (
        "New layers in the head learn first. The backbone trains only if they fall short, because the old model has "
        "seen far more than these images."
    )
    return given.parts


def _batch_norm(given: Situation, inputs: Tensor, rival: bool, reasons: dict[str, str]) -> str:
    if given.has(Lock):
        return "freeze"
    if not rival:
        reasons["batch_norm"] = "BatchNorm keeps its statistics, which come from far more images."
        return "freeze"
    assert given.old is not None
    if any(record.settings.get("batch_norm") == "update" for record in given.old.manifest.history[-1:]):
        reasons["batch_norm"] = "BatchNorm updates its statistics, as it did in the old model's last step."
        return "update"
    noise = measures.batch_noise(given.network, inputs)
    verb = "updates" if noise <= _MOST_BATCH_NOISE else "keeps"
    reasons["batch_norm"] = (
        f"BatchNorm {verb} its statistics: using one batch's changes the old outputs by {noise:.0%}."
    )
    return "update" if verb == "updates" else "freeze"


def _names_flip(given: Situation) -> bool:
    return given.options.flip and flips(given.data.space, given.data.refined)


def _may_flip(given: Situation, reasons: dict[str, str]) -> bool:
    """Keypoints that have no pair among them are taken to lie on the midline, unless the old model shows otherwise."""
    assert given.old is not None
    new = list(given.data.space.new)
    if not new or not _names_flip(given) or not given.data.space.partners.keys().isdisjoint(new):
        return True
    sure = (adapter_for(given.base["model"]["head"]).confidence_floor or 0) + _SURE
    sided = one_sided(given.old, given.data.train, new, sure, given.device)
    for name, side in list(sided.items())[:1]:
        reasons["mirror"] = f"{name!r} keeps to the side of {side!r}, so it has no place in a mirrored image."
    return not sided


def _branches(given: Situation, widens: bool, flip: bool, reasons: dict[str, str]) -> bool:
    assert given.old is not None
    old, model = given.old.labels, given.base["model"]
    if any(set(pair) <= set(old.names) for pair in set(given.data.space.flip_pairs) - set(old.flip_pairs)):
        raise InputError("--flip-pairs joins two old keypoints, which would move them under lock. Leave that pair out.")
    if given.old.manifest.branched:
        return True
    if not widens:
        reasons["branch"] = (
            f"A {model['head']['type']} cannot be widened, so the new keypoints get a head of their own."
        )
    elif (model.get("test_cfg") or {}).get("flip_test") and not (flip and _names_flip(given)):
        reasons["branch"] = "The old keypoints need the flip test and the new ones cannot take it, so each has a head."
    return "branch" in reasons
