"""Top-down keypoints as a task."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from mmikl.annotations.records import ImageRecord, Instance, Labels
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.core.scores import Scores
from mmikl.labelling.job import Labelled, Labelling
from mmikl.pose import configs, figures, presets
from mmikl.pose.drawing import draw_keypoints
from mmikl.pose.framing import detected, subject_classes
from mmikl.pose.inference import predict_keypoints
from mmikl.pose.instances import fills_images, usable_instances, with_boxes
from mmikl.pose.lowshot.chain import chosen_labellers, run_labellers
from mmikl.pose.methods.association_scores import association_scores
from mmikl.pose.onnx_export import to_onnx
from mmikl.pose.recipe import recipe
from mmikl.pose.recognition import check_recognition
from mmikl.pose.stock import stock_manifest
from mmikl.pose.widening import abilities_of
from mmikl.registry import TASKS
from mmikl.tasks.options import StepOptions
from mmikl.tasks.points import PointTask, noting_empty
from mmikl.tasks.recipe import Recipe, Situation
from mmikl.tasks.task import COMMON_METHODS, HOST_IMPORT, ConfigData, Demo, Framing, Model, image_expression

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
class PoseTask(PointTask):
    """Its traits are ``category``, the name of what is posed, and ``whole_images``, as opposed to crops."""

    name = "pose"
    trait_forms: ClassVar = dict(category=str, whole_images=bool)
    scope = "mmpose"
    noun = "keypoint"
    nouns = "keypoints"
    methods = _METHODS
    default_method = "keep"
    branched_type = "mmikl.BranchedPoseEstimator"
    origin = -1  # its head already has a row for every old keypoint

    def check_config(self, config: ConfigData, source: str) -> None:
        configs.check_config(config, source)

    def abilities(self, config: ConfigData) -> tuple[str, ...]:
        return abilities_of(config["model"]["head"])

    def method_for(self, name: str | None, config: ConfigData) -> str:
        if name not in (None, "keep", "kamp") or "heatmaps" in self.abilities(config):
            return name or self.default_method
        if name:
            note(f"{name} needs heatmaps, so on a {config['model']['head']['type']} {name} is ksd.")
        return "ksd"

    def stock_manifest(self, config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
        return stock_manifest(config, checkpoint, source)

    def usable(self, labels: Labels, model: Model | None, framing: Framing | None = None) -> Labels:
        return usable_instances(labels, model, framing or Framing())

    def sample_count(self, labels: Labels) -> int:
        return sum(1 for _ in labels.instances())

    def traits(self, labels: Labels, old: Model | None) -> dict[str, Any]:
        if old:
            return old.manifest.traits
        first, *others = {instance.category for _, instance in labels.instances()}
        return dict(category="object" if others else first, whole_images=fills_images(labels))

    def preset(self, name: str | None, labels: Labels, device: torch.device) -> ConfigData:
        return presets.preset(name, labels, device)

    def resized(self, config: ConfigData, size: tuple[int, int], trained: bool) -> ConfigData:
        return configs.resized(config, size, trained)

    def recipe(self, given: Situation) -> Recipe:
        return recipe(given)

    def step_config(
        self,
        base: ConfigData,
        manifest: Manifest,
        step: ConfigData,
        train: Path,
        val: Path | None,
        options: StepOptions,
    ) -> ConfigData:
        return configs.step_config(base, manifest.labels, manifest.traits["whole_images"], step, train, val, options)

    def export_config(self, base: ConfigData, trained: ConfigData, manifest: Manifest) -> ConfigData:
        return configs.export_config(base, trained, manifest.labels, manifest.traits["whole_images"])

    def describe(self, base: ConfigData, config: ConfigData, manifest: Manifest) -> list[str]:
        return configs.describe(base, config, manifest.labels)

    def labellers(self, options: StepOptions, first: bool) -> list[dict[str, Any]]:
        return chosen_labellers(options, first)

    def label(self, job: Labelling, old: Model | None, device: torch.device) -> Labelled:
        return run_labellers(job, old, device)

    def weighing_confidences(self, config: ConfigData) -> ConfigData:
        return configs.weighing_confidences(config)

    def survey(self, old: Model, labels: Labels, framing: Framing) -> list[str]:
        return [] if framing.trust_boxes else check_recognition(old, labels, framing.device)

    def findings(
        self, old: Model, new: Model, state: Mapping[str, Any], truth: Labels, measure: str, device: torch.device
    ) -> dict[str, Scores]:
        scores = "KANet" in state and association_scores(old, new.labels.names, state["KANet"], truth, measure, device)
        return {"KA-Net beside the old model": scores} if scores else {}

    def regions(self, model: Model, images: Labels, boxes: Labels | None, framing: Framing) -> Labels:
        if framing.detector:
            regions = detected(images, model, framing)
        elif boxes:
            found = {image.path: tuple(i for i in image.instances if not i.crowd) for image in with_boxes(boxes).images}
            regions = replace(images, images=tuple(replace(i, instances=found.get(i.path, ())) for i in images.images))
        else:
            if not model.manifest.traits["whole_images"]:
                note(
                    "The model was trained on crops, and each whole image is taken as one. Pass --detector or --boxes."
                )
            regions = replace(
                images, images=tuple(replace(i, instances=(Instance("", i.frame),)) for i in images.images)
            )
        return noting_empty(regions)

    def predict(self, model: Model, labels: Labels, device: torch.device) -> Labels:
        return predict_keypoints(model, labels, device)

    def draw(self, image: ImageRecord, labels: LabelSpace, threshold: float) -> np.ndarray:
        return draw_keypoints(image, labels, threshold)

    def snippet(self, model: Model, framing: Framing, example: Path, converted: bool) -> list[str]:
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

    def to_onnx(self, model: Model) -> tuple[bytes, float]:
        return to_onnx(model)

    def demo(self, folder: Path) -> Demo:
        return Demo(
            first=figures.write_figures(folder / "upper-body.json", 300, figures.UPPER_BODY, seed=0),
            second=figures.write_figures(folder / "legs.json", 200, figures.LEGS, seed=1),
            test=figures.write_figures(folder / "test.json", 60, figures.UPPER_BODY + figures.LEGS, seed=2),
            arch="tiny",
            first_options=dict(epochs=8, batch_size=8, lr=5e-3, measure="PCK@0.05"),
            second_options=dict(epochs=8, batch_size=8, lr=5e-3, measure="PCK@0.05"),
            method=self.default_method,
        )
