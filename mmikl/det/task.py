"""Object detection as a task."""

from functools import partial
from pathlib import Path
from typing import Any

from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData
from mmikl.core.model_dir import Model
from mmikl.det import configs, presets, scoring, shapes
from mmikl.det.boxes import has_boxes, usable_boxes
from mmikl.det.branched import own_branch
from mmikl.det.editing import EDITING
from mmikl.det.examination import BoxExamination
from mmikl.det.inference import BoxPredictor, draw_boxes, predict_boxes
from mmikl.det.mask_recipe import with_masks
from mmikl.det.onnx_export import to_onnx
from mmikl.det.recipe import recipe, unused_parts
from mmikl.det.stock import stock_manifest
from mmikl.det.subjects import subject_boxes
from mmikl.det.survey import survey
from mmikl.det.workers import sample_workers
from mmikl.errors import InputError
from mmikl.methods.student import Ability
from mmikl.registry import TASKS
from mmikl.tasks.architecture import COMMON_METHODS, ArchitecturePart
from mmikl.tasks.data import DataPart, Framing
from mmikl.tasks.evaluation import HOST_IMPORT, EvaluationPart, image_expression
from mmikl.tasks.task import Demo, Task

_METHODS: dict[str, list[dict[str, Any]]] = {
    "keep": [
        dict(type="mmikl.FreezeEarly", share=0.55),
        dict(type="mmikl.Recall"),
        dict(type="mmikl.Imitate"),
        dict(type="mmikl.ImitateMasks"),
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


@TASKS.register_module()
def detection() -> Task:
    architecture = ArchitecturePart(
        scope="mmdet",
        methods=_METHODS,
        default_method="keep",
        check_config=configs.check_config,
        abilities=_abilities,
        stock_manifest=stock_manifest,
        preset=lambda name, _, device: presets.preset(name, device),
        resized=lambda config, size, _: configs.resized(config, size),
        recipe=partial(with_masks, recipe),
        step_config=configs.step_config,
        export_config=configs.export_config,
        describe=lambda _, config, __: configs.describe(config),
        filling="mmikl.FillBoxes",
        method_for=_method_for,
        unused_parts=lambda config: unused_parts(_abilities(config) if config else [Ability.REGIONS]),
        export_meta=lambda labels: dict(dataset_meta=configs.metainfo(labels)),
        branched_type="mmikl.BranchedDetector",
        own_branch=own_branch,
    )
    data = DataPart(
        has_boxes,
        _usable,
        _regions,
        sample_count=lambda labels, _: len(labels.images),
        survey=survey,
        usable_with_negatives=usable_boxes,
        recast=subject_boxes,
    )
    measures = scoring.score_boxes, lambda truth, measure: scoring.check_measure(measure, truth), scoring.box_agreement
    evaluation = EvaluationPart(predict_boxes, *measures, draw_boxes, _snippet, examine=BoxExamination)
    return Task(
        "det",
        "class",
        "classes",
        architecture,
        data,
        evaluation,
        find_boxes=predict_boxes,
        to_onnx=to_onnx,
        demo=_demo,
        predictor=BoxPredictor,
        editing=EDITING,
        sample_data=dict(shapes=shapes.sample_shapes, workers=sample_workers),
    )


def _abilities(config: ConfigData) -> tuple[str, ...]:
    return configs.student_of(config).abilities


def _method_for(name: str | None, config: ConfigData) -> str | None:
    return name if name or {Ability.REGIONS, Ability.ONE_STAGE} & set(_abilities(config)) else "gm-pseudo"


def _usable(labels: Labels, model: Model | None, framing: Framing) -> Labels:
    if framing.detector:
        raise InputError("--detector gives keypoints their boxes. Labels that are boxes need none; leave it out.")
    return usable_boxes(labels)


def _regions(model: Model, images: Labels, boxes: Labels | None, framing: Framing) -> Labels:
    if boxes or framing.detector:
        raise InputError("--boxes and --detector give a keypoint model its instances. A detector finds its own.")
    return images


def _snippet(model: Model, framing: Framing, example: Path, converted: bool) -> list[str]:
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


def _demo(folder: Path) -> Demo:
    return Demo(
        first=shapes.write_shapes(folder / "old-shapes.json", 240, shapes.OLD_SHAPES, seed=0),
        second=shapes.write_shapes(folder / "new-shapes.json", 160, shapes.NEW_SHAPES, seed=1),
        test=shapes.write_shapes(folder / "test.json", 50, shapes.OLD_SHAPES + shapes.NEW_SHAPES, seed=2),
        arch="tiny",
        options=dict(epochs=6, batch_size=4, lr=3e-3),
    )
