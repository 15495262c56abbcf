"""Object detection as a task."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.config_text import with_overrides
from mmikl.core.growth import only_rows
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.core.scores import Scores
from mmikl.core.splits import sample_of
from mmikl.det import configs, presets, scoring, shapes
from mmikl.det.boxes import usable_boxes
from mmikl.det.inference import draw_boxes, predict_boxes
from mmikl.det.methods import Imitate, Rehearse
from mmikl.det.recipe import recipe, unused_parts
from mmikl.det.stock import stock_manifest
from mmikl.errors import InputError, listing
from mmikl.networks.building import build_network
from mmikl.registry import METHODS, TASKS, short_type
from mmikl.tasks.options import StepOptions
from mmikl.tasks.recipe import Recipe, Situation, is_part
from mmikl.tasks.task import COMMON_METHODS, HOST_IMPORT, ConfigData, Demo, Framing, Model, Task, image_expression

_METHODS: dict[str, list[dict[str, Any]]] = {
    "keep": [
        dict(type="mmikl.FreezeEarly", share=0.55),
        dict(type="mmikl.Recall"),
        dict(type="mmikl.Imitate"),
        dict(type="mmikl.Rehearse"),
        dict(type="mmikl.Whiten"),
    ],
    "gda": [dict(type="mmikl.GMPseudo"), dict(type="mmikl.Projection")],
    "lock": [dict(type="mmikl.Lock"), dict(type="mmikl.Rehearse", weight=1.0, share=0.2), dict(type="mmikl.Whiten")],
    "gm-pseudo": [dict(type="mmikl.GMPseudo")],
    "pseudo": [dict(type="mmikl.Pseudo")],
    "ilod": [dict(type="mmikl.ILOD")],
    "mma": [dict(type="mmikl.MMA")],
    "wf": [dict(type="mmikl.Pseudo"), dict(type="mmikl.WF")],
    **COMMON_METHODS,
}
_MOST_IMAGES_SURVEYED = 100


@TASKS.register_module()
class DetectionTask(Task):
    name = "det"
    scope = "mmdet"
    noun = "class"
    nouns = "classes"
    methods = _METHODS
    default_method = "keep"
    finds_boxes = True
    rehearses = True
    branched_type = "mmikl.BranchedDetector"

    def fits_labels(self, labels: Labels) -> bool:
        return not labels.keypoints and any(instance.box for _, instance in labels.instances())

    def check_config(self, config: ConfigData, source: str) -> None:
        configs.check_config(config, source)

    def abilities(self, config: ConfigData) -> tuple[str, ...]:
        return configs.student_of(config).abilities

    def method_for(self, name: str | None, config: ConfigData) -> str:
        return name or (
            self.default_method if {"regions", "a dense head"} & set(self.abilities(config)) else "gm-pseudo"
        )

    def unused_parts(self, config: ConfigData | None) -> tuple[type, ...]:
        return unused_parts(self.abilities(config) if config else ("regions",))

    def stock_manifest(self, config: ConfigData, checkpoint: Mapping[str, Any], source: str) -> Manifest:
        return stock_manifest(config, checkpoint, source)

    def usable(self, labels: Labels, model: Model | None, framing: Framing | None = None) -> Labels:
        if framing and framing.detector:
            raise InputError("--detector gives keypoints their boxes. Labels that are boxes need none; leave it out.")
        return usable_boxes(labels)

    def sample_count(self, labels: Labels) -> int:
        return len(labels.images)

    def check_measure(self, labels: Labels, measure: str | None) -> None:
        scoring.check_measure(measure)

    def traits(self, labels: Labels, old: Model | None) -> dict[str, Any]:
        return {}

    def preset(self, name: str | None, labels: Labels, device: torch.device) -> ConfigData:
        return presets.preset(name, device)

    def resized(self, config: ConfigData, size: tuple[int, int], trained: bool) -> ConfigData:
        return configs.resized(config, size)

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
        return configs.step_config(base, manifest.labels, step, train, val, options)

    def export_config(self, base: ConfigData, trained: ConfigData, manifest: Manifest) -> ConfigData:
        return configs.export_config(base, trained, manifest.labels)

    def own_branch(
        self, model: ConfigData, student: ConfigData, weights: dict[str, torch.Tensor]
    ) -> tuple[ConfigData, dict[str, torch.Tensor]]:
        network: Any = build_network(student, "The step")
        labels = network.step.labels
        own = only_rows(weights, network.row_names(labels.names), network.row_names(labels.new))
        return network.for_classes(model, len(labels.new)), own

    def export_meta(self, manifest: Manifest) -> dict[str, Any]:
        return dict(dataset_meta=configs.metainfo(manifest.labels))

    def describe(self, base: ConfigData, config: ConfigData, manifest: Manifest) -> list[str]:
        return configs.describe(config)

    def trains_on_unlabelled(self, parts: Sequence[Mapping[str, Any]]) -> bool:
        own = [part for part in parts if getattr(METHODS.get(short_type(part)), "task", None) == "det"]
        if all(is_part(part, Imitate) for part in own):
            raise InputError("This method would take --unlabelled images for background. Leave out one of the two.")
        return not all(is_part(part, (Imitate, Rehearse)) for part in own)

    def rehearsing(self, config: ConfigData, unlabelled: int) -> ConfigData:
        return with_overrides(config, {"train_dataloader.dataset.unlabelled": unlabelled})

    def survey(self, old: Model, labels: Labels, framing: Framing) -> list[str]:
        refined = set(old.labels.names) & set(labels.names)
        sample = sample_of(labels, _MOST_IMAGES_SURVEYED).only([name for name in labels.names if name not in refined])
        taken, seen = scoring.confusions(sample, predict_boxes(old, sample, framing.device))
        lines = []
        for name, counts in taken.items():
            shares = [f"{count / counts.total():.0%} {other or 'nothing'}" for other, count in counts.most_common(3)]
            lines.append(f"The old model takes {name} for: {', '.join(shares)}.")
        if unseen := [name for name in old.labels.names if name not in seen | refined]:
            lines.append(
                f"It never sees {listing(unseen, 20)} in {len(sample.images)} images; those are least protected."
            )
        return lines

    def regions(self, model: Model, images: Labels, boxes: Labels | None, framing: Framing) -> Labels:
        if boxes or framing.detector:
            raise InputError("--boxes and --detector give a keypoint model its instances. A detector finds its own.")
        return images

    def predict(self, model: Model, labels: Labels, device: torch.device) -> Labels:
        return predict_boxes(model, labels, device)

    def score(self, truth: Labels, predicted: Labels, measure: str | None) -> Scores:
        return scoring.score_boxes(truth, predicted, measure)

    def agreement(self, before: Labels, after: Labels) -> Scores:
        return scoring.box_agreement(before, after)

    def draw(self, image: ImageRecord, labels: LabelSpace, threshold: float) -> np.ndarray:
        return draw_boxes(image, labels, threshold)

    def snippet(self, model: Model, framing: Framing, example: Path, converted: bool) -> list[str]:
        image = image_expression(example, converted)
        return [
            HOST_IMPORT,
            "from mmdet.apis import DetInferencer",
            "",
            "inferencer = DetInferencer(",
            f"    model={str(model.config)!r},",
            f"    weights={str(model.weights)!r},",
            ")",
            f"result = inferencer({image})['predictions'][0]",
        ]

    def to_onnx(self, model: Model) -> tuple[bytes, float]:
        raise InputError("mmikl writes ONNX for keypoint models. docs/model-directory.md shows MMDeploy for detectors.")

    def demo(self, folder: Path) -> Demo:
        return Demo(
            first=shapes.write_shapes(folder / "old-shapes.json", 240, shapes.OLD_SHAPES, seed=0),
            second=shapes.write_shapes(folder / "new-shapes.json", 160, shapes.NEW_SHAPES, seed=1),
            test=shapes.write_shapes(folder / "test.json", 50, shapes.OLD_SHAPES + shapes.NEW_SHAPES, seed=2),
            arch="tiny",
            first_options=dict(epochs=6, batch_size=4, lr=3e-3),
            second_options=dict(epochs=6, batch_size=4, lr=3e-3),
            method=self.default_method,
        )
