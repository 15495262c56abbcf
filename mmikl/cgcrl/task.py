"""Landmark agents as a task."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mmikl.annotations.records import Labels
from mmikl.cgcrl import configs, images
from mmikl.cgcrl.drawing import draw_landmarks
from mmikl.cgcrl.editing import EDITING
from mmikl.cgcrl.inference import LandmarkPredictor
from mmikl.core.console import track
from mmikl.core.model_dir import Model
from mmikl.core.point_scoring import keypoint_agreement, score_keypoints
from mmikl.networks.building import load_network
from mmikl.openmmlab.scope import host_scope
from mmikl.registry import TASKS
from mmikl.tasks.architecture import ArchitecturePart
from mmikl.tasks.data import DataPart, Framing
from mmikl.tasks.evaluation import EvaluationPart
from mmikl.tasks.points import check_point_measure, has_keypoints
from mmikl.tasks.task import Task

_METHODS: dict[str, list[dict[str, Any]]] = {
    "cgcrl": [dict(type="mmikl.SelfLabels"), dict(type="mmikl.PatchEpisodes")],
    "cgcrl-labels": [dict(type="mmikl.SelfLabels")],
    "cgcrl-episodes": [dict(type="mmikl.PatchEpisodes")],
    "cgcrl-paste": [dict(type="mmikl.PatchPaste")],
    "finetune": [],
}
_INSTANCES_AT_ONCE = 8


@TASKS.register_module()
def landmark_agents() -> Task:
    architecture = ArchitecturePart(
        scope=configs.SCOPE,
        methods=_METHODS,
        default_method="cgcrl",
        check_config=configs.check_config,
        abilities=lambda config: (),
        stock_manifest=configs.stock_manifest,
        preset=configs.preset,
        resized=configs.resized,
        recipe=configs.recipe,
        step_config=configs.step_config,
        export_config=configs.export_config,
        describe=configs.describe,
    )
    forms = dict(category=str, side=float, spacing=float | None)
    data = DataPart(has_keypoints, images.usable, images.regions, lambda _, own: own["length"], images.traits, forms)
    scoring = score_keypoints, check_point_measure, keypoint_agreement
    evaluation = EvaluationPart(_predict, *scoring, draw_landmarks, _snippet)
    return Task(
        "cgcrl",
        "landmark",
        "landmarks",
        architecture,
        data,
        evaluation,
        _METHODS.keys() - {"finetune"},
        predictor=LandmarkPredictor,
        editing=EDITING,
    )


def _predict(model: Model, labels: Labels, device: torch.device) -> Labels:
    with host_scope(configs.SCOPE):
        agent: Any = load_network(model.config, model.weights, model.trusted).to(device)
    pairs, category = list(labels.instances()), model.manifest.traits["category"]
    starts = range(0, len(pairs), _INSTANCES_AT_ONCE)
    batches = [agent.predict(pairs[at : at + _INSTANCES_AT_ONCE]) for at in track(starts, "Predicting", len(starts))]
    found = (replace(instance, category=category) for batch in batches for instance in batch)
    images = labels.with_instances(found).images
    return Labels(labels.source, images, (category,), model.labels.names, model.labels.skeleton)


def _snippet(model: Model, framing: Framing, example: Path, converted: bool) -> list[str]:
    return ["import mmikl", "", f"result = mmikl.predict({str(model.config.parent)!r}, {str(example)!r})"]
