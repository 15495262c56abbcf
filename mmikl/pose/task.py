"""Top-down keypoints as a task."""

from pathlib import Path
from typing import Any

from mmikl.core.config_text import ConfigData
from mmikl.core.console import note
from mmikl.core.model_dir import Model
from mmikl.core.point_scoring import keypoint_agreement, score_keypoints
from mmikl.methods.student import Ability
from mmikl.pose import configs, figures, presets
from mmikl.pose.drawing import draw_keypoints
from mmikl.pose.editing import EDITING
from mmikl.pose.framing import subject_classes
from mmikl.pose.inference import KeypointPredictor, predict_keypoints
from mmikl.pose.instances import regions, traits, usable_instances
from mmikl.pose.lowshot.chain import chosen_labellers, run_labellers
from mmikl.pose.onnx_export import to_onnx
from mmikl.pose.pigs import sample_pigs
from mmikl.pose.recipe import recipe
from mmikl.pose.recognition import check_recognition
from mmikl.pose.stock import stock_manifest
from mmikl.pose.widening import abilities_of
from mmikl.registry import TASKS
from mmikl.tasks.architecture import COMMON_METHODS, ArchitecturePart
from mmikl.tasks.data import DataPart, Framing, Labellers
from mmikl.tasks.evaluation import HOST_IMPORT, EvaluationPart, image_expression
from mmikl.tasks.points import check_point_measure, has_keypoints
from mmikl.tasks.task import Demo, Task

_METHODS: dict[str, list[dict[str, Any]]] = {
    "keep": [dict(type=f"mmikl.{part}") for part in ("FreezeEarly", "Widen", "Thaw", "Follow")],
    "kamp": [dict(type="mmikl.KSD"), dict(type="mmikl.KANet")],
    "lock": [dict(type="mmikl.Lock"), dict(type="mmikl.Widen")],
    "ksd": [dict(type="mmikl.KSD")],
    "lwf": [dict(type="mmikl.LwF")],
    "cpr": [dict(type="mmikl.LwF"), dict(type="mmikl.CPR")],
    "wf": [dict(type="mmikl.LwF", alpha=200.0), dict(type="mmikl.WF")],
    "sfd": [dict(type="mmikl.SFD")],
    "gbd": [dict(type="mmikl.GBD")],
    "mse": [dict(type="mmikl.MSE")],
    "pseudo": [dict(type="mmikl.PseudoKeypoints")],
    **COMMON_METHODS,
}


@TASKS.register_module()
def keypoints() -> Task:
    architecture = ArchitecturePart(
        scope="mmpose",
        methods=_METHODS,
        default_method="keep",
        check_config=configs.check_config,
        abilities=_abilities,
        stock_manifest=stock_manifest,
        preset=presets.preset,
        resized=configs.resized,
        recipe=recipe,
        filling="mmikl.FillKeypoints",
        step_config=configs.step_config,
        export_config=configs.export_config,
        describe=configs.describe,
        method_for=_method_for,
        branched_type="mmikl.BranchedPoseEstimator",
        origin=-1,  # its head already has a row for every old keypoint
    )
    data = DataPart(
        has_keypoints,
        usable_instances,
        regions,
        sample_count=lambda labels, _: sum(1 for _ in labels.instances()),
        traits=traits,
        trait_forms=dict(category=str, whole_images=bool),
        survey=check_recognition,
        labellers=Labellers(chosen_labellers, run_labellers),
    )
    scoring = score_keypoints, check_point_measure, keypoint_agreement
    evaluation = EvaluationPart(predict_keypoints, *scoring, draw_keypoints, _snippet)
    return Task(
        "pose",
        "keypoint",
        "keypoints",
        architecture,
        data,
        evaluation,
        to_onnx=to_onnx,
        demo=_demo,
        predictor=KeypointPredictor,
        editing=EDITING,
        sample_data=dict(figures=figures.sample_figures, pigs=sample_pigs),
    )


def _abilities(config: ConfigData) -> tuple[str, ...]:
    return abilities_of(config["model"]["head"])


def _method_for(name: str | None, config: ConfigData) -> str | None:
    if name not in (None, "keep", "kamp") or Ability.HEATMAPS in _abilities(config):
        return name
    if name:
        note(f"{name} needs heatmaps, so on a {config['model']['head']['type']} {name} is ksd.")
    return "ksd"


def _snippet(model: Model, framing: Framing, example: Path, converted: bool) -> list[str]:
    image = image_expression(example, converted)
    finding = ["    det_model='whole_image',"]
    if framing.detector:
        ids = [framing.detector.labels.names.index(name) for name in subject_classes(framing, model)]
        files = dict(det_model=framing.detector.config, det_weights=framing.detector.weights)
        finding = [*(f"    {key}={str(path)!r}," for key, path in files.items()), f"    det_cat_ids={ids},"]
    elif not model.manifest.traits["whole_images"]:
        finding[0] += "  # or a detector's config, with det_weights and det_cat_ids"
    return [
        HOST_IMPORT,
        "from mmpose.apis import MMPoseInferencer",
        "",
        "inferencer = MMPoseInferencer(",
        f"    pose2d={str(model.config)!r},",
        f"    pose2d_weights={str(model.weights)!r},",
        *finding,
        ")",
        f"result = next(inferencer({image}))['predictions'][0]",
    ]


def _demo(folder: Path) -> Demo:
    return Demo(
        first=figures.write_figures(folder / "upper-body.json", 300, figures.UPPER_BODY, seed=0),
        second=figures.write_figures(folder / "legs.json", 200, figures.LEGS, seed=1),
        test=figures.write_figures(folder / "test.json", 60, figures.UPPER_BODY + figures.LEGS, seed=2),
        arch="tiny",
        options=dict(epochs=8, batch_size=8, lr=5e-3, measure="PCK@0.05"),
    )
