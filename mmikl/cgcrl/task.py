"""Landmark agents as a task."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, ClassVar

import numpy as np
import torch

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.cgcrl.drawing import draw_landmarks
from mmikl.cgcrl.instances import usable_instances, with_views
from mmikl.core.config_text import own_imports, with_overrides
from mmikl.core.console import note, track
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.errors import InputError, listing
from mmikl.networks.building import load_network
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import TASKS
from mmikl.tasks.options import StepOptions
from mmikl.tasks.points import PointTask, noting_empty
from mmikl.tasks.recipe import Recipe, Situation
from mmikl.tasks.schedule import Schedule
from mmikl.tasks.task import ConfigData, Framing, Model

_METHODS: dict[str, list[dict[str, Any]]] = {
    "cgcrl": [dict(type="mmikl.SelfLabels"), dict(type="mmikl.PatchEpisodes")],
    "cgcrl-labels": [dict(type="mmikl.SelfLabels")],
    "cgcrl-episodes": [dict(type="mmikl.PatchEpisodes")],
    "cgcrl-paste": [dict(type="mmikl.PatchPaste")],
    "finetune": [],
}
_PARTS = dict(environment="mmikl.LandmarkEnvironment", network="mmikl.CgMtQ", library="mmikl.PromptLibrary")
_TRAINING_KEYS = ("memory", "agents", "discount", "double")
_FIXED_BY_PROMPTS = ("zoom", "spacing", "library", "network", "environment")
_SIDE = 256
_EPOCH = 12_800
_INSTANCES_AT_ONCE = 8
_SMALLEST, _LARGEST = 0.25, 1.5


@TASKS.register_module()
class AgentTask(PointTask):
    """Its traits are ``category``, and the first images' median longer ``side`` in pixels and their ``spacing``."""

    name = "cgcrl"
    scope = "mmikl"
    noun = "landmark"
    nouns = "landmarks"
    methods = _METHODS
    default_method = "cgcrl"
    on_request = True
    trait_forms: ClassVar = dict(category=str, side=float, spacing=float | None)

    def check_config(self, config: ConfigData, source: str) -> None:
        if str(config["model"].get("type")).removeprefix("mmikl.") != "LandmarkAgent":
            raise InputError(f"{source} has default_scope = 'mmikl', so its model must be a mmikl.LandmarkAgent.")

    def abilities(self, config: ConfigData) -> tuple[str, ...]:
        return ()

    def method_for(self, name: str | None, config: ConfigData) -> str:
        return name or self.default_method

    def stock_manifest(self, config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
        raise InputError(f"{source} is a landmark agent's config. Pass its model directory, without --weights.")

    def usable(self, labels: Labels, model: Model | None, framing: Framing | None = None) -> Labels:
        _refuse_detector(framing)
        labels = usable_instances(labels)
        return _of_familiar_size(labels, model) if model else labels

    def sample_count(self, labels: Labels) -> int:
        return _EPOCH

    def traits(self, labels: Labels, old: Model | None) -> dict[str, Any]:
        if old:
            return old.manifest.traits
        spacings = [image.spacing for image in labels.images if image.spacing]
        spacing = median(spacings) if spacings else None
        side = median(_side(image, spacing) for image in labels.images)
        return dict(category=next(labels.instances())[1].category, side=side, spacing=spacing)

    def preset(self, name: str | None, labels: Labels, device: torch.device) -> ConfigData:
        if name not in (None, self.name):
            raise InputError(f"A landmark agent has no preset {name!r}. Leave out --arch, or name an agent's config.")
        return dict(default_scope=self.scope, model=dict(type="mmikl.LandmarkAgent"))

    def resized(self, config: ConfigData, size: tuple[int, int], trained: bool) -> ConfigData:
        if trained and max(size) != config.get("working_side", _SIDE):
            raise InputError("An agent's prompts are of one scale, so it keeps its own. Drop --input-size.")
        return config | dict(working_side=max(size))

    def recipe(self, given: Situation) -> Recipe:
        return Recipe(Schedule(epochs=100 if given.device.type == "cuda" else 30, batch_size=128, lr=2e-3), given.parts)

    def step_config(
        self,
        base: ConfigData,
        manifest: Manifest,
        step: ConfigData,
        train: Path,
        val: Path | None,
        options: StepOptions,
    ) -> ConfigData:
        traits, given = manifest.traits, base.get("training", {}) | base["model"]
        model = dict(zoom=base.get("working_side", _SIDE) / traits["side"], spacing=traits["spacing"]) | given
        model |= {key: dict(type=kind) | given.get(key, {}) for key, kind in _PARTS.items()}
        model |= dict(
            type="mmikl.IncrementalLandmarkAgent",
            landmarks=list(manifest.labels.names),
            memory=dict(type="mmikl.ReplayMemory") | given.get("memory", {}),
            step=step | dict(precision="float32"),
        )
        config = own_imports(base) | dict(
            model=model,
            train_dataloader=dict(dataset=dict(type="mmikl.LandmarkDataset", ann_file=str(train), length=_EPOCH)),
            custom_hooks=[dict(type="mmikl.EpisodeHook")],
        )
        _check_model(model, with_overrides(config, options.cfg_options)["model"], bool(manifest.labels.old))
        if val:
            config["test_dataloader"] = dict(dataset=dict(type="mmikl.LandmarkDataset", ann_file=str(val)))
            config["test_evaluator"] = dict(
                type="mmikl.LandmarkMetric", measure=options.measure, steps=manifest.labels.steps
            )
        return config

    def export_config(self, base: ConfigData, trained: ConfigData, manifest: Manifest) -> ConfigData:
        model = {key: value for key, value in trained["model"].items() if key not in ("step", *_TRAINING_KEYS)}
        return own_imports(base) | dict(
            default_scope=self.scope,
            working_side=base.get("working_side", _SIDE),
            model=model | dict(type="mmikl.LandmarkAgent"),
            training={key: value for key, value in trained["model"].items() if key in _TRAINING_KEYS},
        )

    def describe(self, base: ConfigData, config: ConfigData, manifest: Manifest) -> list[str]:
        moves = config["train_dataloader"]["dataset"]["length"]
        return [
            f"One agent, on images scaled by {config['model']['zoom']:.3g}. An epoch replays {moves:,} moves.",
            "The model keeps patches of its training images as prompts. Share it only as you would share those.",
        ]

    def regions(self, model: Model, images: Labels, boxes: Labels | None, framing: Framing) -> Labels:
        _refuse_detector(framing)
        listed = {image.path: image for image in with_views(boxes).images} if boxes else {}

        def framed(image: ImageRecord) -> ImageRecord:
            own = listed.get(image.path, image) if boxes else replace(image, instances=(Instance("", image.frame),))
            return replace(
                image, spacing=image.spacing or own.spacing, instances=tuple(i for i in own.instances if not i.crowd)
            )

        regions = replace(images, images=tuple(map(framed, images.images)))
        return _of_familiar_size(noting_empty(regions), model)

    def predict(self, model: Model, labels: Labels, device: torch.device) -> Labels:
        with host_scope(self.scope):
            agent: Any = load_network(model.config, model.weights, model.trusted).to(device)
        pairs, category = list(labels.instances()), model.manifest.traits["category"]
        starts = range(0, len(pairs), _INSTANCES_AT_ONCE)
        batches = [
            agent.predict(pairs[at : at + _INSTANCES_AT_ONCE]) for at in track(starts, "Predicting", len(starts))
        ]
        found = (replace(instance, category=category) for batch in batches for instance in batch)
        images = labels.with_instances(found).images
        return Labels(labels.source, images, (category,), model.labels.names, model.labels.skeleton)

    def draw(self, image: ImageRecord, labels: LabelSpace, threshold: float) -> np.ndarray:
        return draw_landmarks(image, labels, threshold)

    def snippet(self, model: Model, framing: Framing, example: Path, converted: bool) -> list[str]:
        return ["import mmikl", "", f"result = mmikl.predict({str(model.config.parent)!r}, {str(example)!r})"]

    def to_onnx(self, model: Model) -> tuple[bytes, float]:
        raise InputError("A landmark agent walks in a loop of mmikl's, so it has no ONNX form. Use `mmikl predict`.")


def _check_model(planned: ConfigData, changed: ConfigData, trained: bool) -> None:
    """Refuse ``--cfg-options`` that the old weights and prompts do not fit."""

    def fixed(value: Any) -> str:
        free = ("moves", "budget")
        return json.dumps({k: v for k, v in value.items() if k not in free} if isinstance(value, dict) else value)

    if changed.get("combine", "best") not in ("best", "median"):
        raise InputError(f"model.combine is {changed['combine']!r}. Use best or median.")
    if trained and (keys := [key for key in _FIXED_BY_PROMPTS if fixed(planned[key]) != fixed(changed[key])]):
        raise InputError(f"The first subtask has fixed the agent's {listing(keys)}. Leave that out of --cfg-options.")


def _refuse_detector(framing: Framing | None) -> None:
    if framing and framing.detector:
        raise InputError("A landmark agent works at one scale and takes no --detector. Give it images, or boxes.")


def _side(image: ImageRecord, spacing: float | None) -> float:
    """The longer side in pixels of that spacing: the image's, or where it shows several subjects, their boxes'."""
    boxes = [each.box for each in image.instances if each.box] if len(image.instances) > 1 else [image.frame]
    return median(max(box[2:]) for box in boxes) * (image.spacing / spacing if image.spacing and spacing else 1)


def _of_familiar_size(labels: Labels, model: Model) -> Labels:
    """An image may be a part of the anatomy, so its size cannot set its scale. A very different one is suspect."""
    side, spacing = model.manifest.traits["side"], model.manifest.traits["spacing"]
    if odd := sum(not _SMALLEST < _side(image, spacing) / side < _LARGEST for image in labels.images):
        note(
            f"{odd} images are far from the {side:.0f} pixels that the agent first learned on. "
            "It does not adapt to another resolution: scale them to match, or pass --spacing."
        )
    return labels
