"""How a step on boxes trains, by what is measured of the model and of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.console import note
from mmikl.core.splits import sample_of
from mmikl.det import configs
from mmikl.det.methods import FillBoxes, Imitate, Recall, Rehearse
from mmikl.errors import InputError, first_line
from mmikl.methods import FreezeEarly, Lock, Whiten
from mmikl.methods.student import Ability
from mmikl.networks import measures
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import METHODS, type_name
from mmikl.tasks.data import StepData
from mmikl.tasks.recipe import SHALLOW, Parts, Recipe, Situation, is_part, rounded
from mmikl.tasks.schedule import Schedule

_PROBED, _PROBE_SIDE = 4, 256
_LOW_RATE, _HIGH_RATE, _LOCKED_RATE, _ROW_RATE = 1e-4, 5e-4, 1e-3, 6e-3
_NARROW, _SMALL = 1000, 15e6  # inputs to a channel of the backbone, and its weights
_DENSE_FROZEN_SHARE, _REPLAY_FROZEN_SHARE, _TWO_STAGE_REHEARSAL = 0.2, 0.33, 0.3
# Whiten's gains where the old classes are nearly all of the classes, and where the new ones are. The nearer a layer
# is to the outputs, the less of what the model knows passes through it.
_GAINS = dict(backbone=(0.65, 1.25), neck=(1.25, 5), bbox_head=(2.1, 30))
# Above this rate the gains shrink. Three times the branch's gains made a real YOLOX diverge.
_FASTEST_WHITENED = 3e-4
_LOCKED_GAINS = dict(neck=(1.3, 1.3), bbox_head=(2.5, 4))
_LONGER = 1.4
# More would only lengthen each epoch, and thin out the new labels in it.
_MOST_UNLABELLED_PER_LABELLED = 3
_MOST_IN_MEMORY = 400


def recipe(given: Situation) -> Recipe:
    with host_scope("mmdet"):
        configs.check_network(given.base, given.network)
    on_gpu, images = given.device.type == "cuda", given.data.train.images
    epochs = given.epochs(len(images), on_cpu=110, on_gpu=400, fewest=6, most=100)
    if given.old is None:
        # Fresh layers have no statistics to keep. A pretrained backbone keeps its own through norm_eval.
        depth = measures.depth_of(given.network.backbone)
        schedule = Schedule(epochs, 4 if on_gpu else 2, _HIGH_RATE if depth <= SHALLOW else _LOW_RATE, "update")
        return Recipe(schedule, given.parts, reasons=dict(lr=f"The learning rate fits a backbone of {depth} layers."))

    student = configs.student_of(given.base)
    reasons = dict(batch_norm="BatchNorm keeps its statistics, since a detector's batches are too small to give any.")
    lr = given.options.lr or (_LOW_RATE if given.options.optimizer else _measured_rate(given, reasons))
    schedule = Schedule(epochs, 4 if on_gpu else 2, lr, "freeze", lr_multipliers=student.rate_factors())
    one_stage = Ability.ONE_STAGE in student.abilities
    narrow = Ability.DENSE_HEAD in student.abilities and is_narrow(given.network.backbone)
    parts = given.without(
        *unused_parts(student.abilities), *([] if narrow and not given.options.optimizer else [Whiten])
    )
    imitates = any(is_part(part, Imitate) for part in parts)
    if imitates and Ability.DENSE_HEAD in student.abilities and "FreezeEarly" not in given.adjusted:
        # A dense head is shallow, so more of what tells new classes apart has to be learned in the backbone.
        parts = _freezing(parts, _DENSE_FROZEN_SHARE)
    two_stage = Ability.REGIONS in student.abilities
    if two_stage and given.has(FreezeEarly) and "FreezeEarly" not in given.adjusted and _has_old_data(given):
        parts = _freezing(parts, _REPLAY_FROZEN_SHARE)
        reasons["frozen"] = "More of the backbone trains, because the label files have many images of the old classes."
    if not one_stage and not given.has(Lock):  # Recall holds the box head already, and more would cost the new classes
        parts = [
            {**part, "weight": part.get("weight", _TWO_STAGE_REHEARSAL)} if is_part(part, Rehearse) else part
            for part in parts
        ]
    if narrow and not on_gpu:
        schedule = replace(schedule, epochs=min(round(epochs * _LONGER * 2 ** _novelty(given)), 100))
        reasons["epochs"] = (
            "The step is long, because a narrow network learns slowly, above all if it knew few classes."
        )
    if any(is_part(part, Whiten) for part in parts):
        schedule, parts = replace(schedule, lr_multipliers=None), _with_gains(given, parts, lr)
        reasons["whitening"] = "The updates are whitened, because a narrow network has few features to spare."
    if any(is_part(part, Rehearse) for part in parts) and not given.data.photos:
        reasons["parts"] = "If the images lack old classes, the step also rehearses on images made from the old model."
    joining, photos = _unlabelled_shares(given.data, parts)
    return Recipe(schedule, parts, branches=given.has(Lock), reasons=reasons, joining=joining, photos=photos)


def _freezing(parts: Parts, share: float) -> list[Mapping[str, Any]]:
    return [{**part, "share": share} if is_part(part, FreezeEarly) else part for part in parts]


def _has_old_data(given: Situation) -> bool:
    """Whether every old class is boxed, in images that are many beside those that the old model learned from."""
    old, train = set(given.data.space.old), given.data.train
    showing = sum(any(each.category in old for each in image.instances) for image in train.images)
    return old <= set(train.labelled_names) and given.rivalled_by(showing)


def is_narrow(backbone: nn.Module) -> bool:
    """A ResNet-50's bottlenecks give its channels few inputs too, but it has features to spare."""
    return measures.fan_in(backbone) < _NARROW and sum(each.numel() for each in backbone.parameters()) < _SMALL


def _unlabelled_shares(data: StepData, parts: Parts) -> tuple[tuple[ImageRecord, ...], tuple[ImageRecord, ...]]:
    """Of the unlabelled images, those that join each epoch, and those that methods draw from."""
    if not data.photos:
        return (), ()
    own = [part for part in parts if getattr(METHODS.get(type_name(part)), "task", None) == "det"]
    own = [part for part in own if not is_part(part, FillBoxes)]
    if all(is_part(part, Imitate) for part in own):
        raise InputError("This method would take --unlabelled images for background. Leave out one of the two.")
    joins, every = not all(is_part(part, (Imitate, Rehearse)) for part in own), Labels("", data.photos)
    photos, labelled = sample_of(every, _MOST_IN_MEMORY).images, len(data.train.images) + len(data.held_out)
    taken = sample_of(every, _MOST_UNLABELLED_PER_LABELLED * labelled).images if joins else photos
    if len(taken) < len(data.photos):
        note(f"Taking {len(taken)} of the {len(data.photos)} unlabelled images, evenly spread.")
    return taken if joins else (), photos


def unused_parts(abilities: Sequence[str]) -> tuple[type, ...]:
    """Those of `keep` and `lock` that are meant for other kinds of detector."""
    if Ability.ONE_STAGE in abilities:
        return (Recall,)
    return (Imitate,) if Ability.REGIONS in abilities else (Imitate, Rehearse)


def _measured_rate(given: Situation, reasons: dict[str, str]) -> float:
    images = given.data.train.images
    crops = [(image, image.frame) for image in images[:: max(1, len(images) // _PROBED)][:_PROBED]]
    inputs = measures.probe_inputs(given.network, crops, (_PROBE_SIDE, _PROBE_SIDE))
    try:
        lr, reasons["lr"] = given.measured_rate(inputs, given.options.batch_norm or "freeze", _HIGH_RATE)
    except RuntimeError as error:  # some of mmcv's ops run on a GPU alone
        lr = _LOW_RATE
        reasons["lr"] = f"The learning rate is a cautious guess: measuring it failed ({first_line(error)})."
    if lr > (highest := configs.student_of(given.base).highest_rate or lr):
        lr, reasons["lr"] = highest, "The learning rate is the one at which such a transformer is trained."
    if given.has(Lock):
        lr, reasons["lr"] = rounded(min(3 * lr, _LOCKED_RATE)), f"{reasons['lr']} A new branch can take a higher one."
    return lr


def _novelty(given: Situation) -> float:
    """The new classes' share of all. A head's features keep little more than what tells its own classes apart."""
    known = configs.class_count(given.base["model"]) or 1
    return len(given.data.space.new) / (known + len(given.data.space.new))


def _with_gains(given: Situation, parts: Sequence[Mapping[str, Any]], lr: float) -> list[Mapping[str, Any]]:
    """A rate that the user has given moves every layer, the class layer too."""
    ends, fastest = (_LOCKED_GAINS, _LOCKED_RATE) if given.has(Lock) else (_GAINS, _FASTEST_WHITENED)
    brake, rows = (1, _ROW_RATE / fastest) if given.options.lr else (min(1, fastest / lr), _ROW_RATE / lr)
    gains = {name: round(brake * low * (high / low) ** _novelty(given), 2) for name, (low, high) in ends.items()}
    chosen = dict(gains=gains, row_gain=rounded(rows))
    return [{"type": part["type"], **chosen, **part} if is_part(part, Whiten) else part for part in parts]
