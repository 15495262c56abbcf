"""Derives a step's config and the exported one from a stock MMDetection config."""

import math
from copy import deepcopy
from dataclasses import replace

from mmengine.dist import is_distributed
from torch import nn

from mmikl.core.config_text import ConfigData, own_imports
from mmikl.core.label_space import LabelSpace, mirrored_name
from mmikl.core.model_dir import Manifest
from mmikl.det.classes import class_count as class_count
from mmikl.det.detectors.base import IncrementalDetector, student_for
from mmikl.det.mask_heads import has_mask_head
from mmikl.errors import InputError
from mmikl.networks.building import without_pretraining
from mmikl.networks.pipelines import caching_pixels, prediction_pipeline, trains_flipped
from mmikl.registry import type_name
from mmikl.tasks.architecture import Draft

_USUAL_STRIDE, _USUAL_SIDE = 32, 512
_STOCK_META_KEYS = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "flip", "flip_direction")
_META_KEYS = (*_STOCK_META_KEYS, "homography_matrix", "searched", "masks")


def _resize(config: ConfigData) -> ConfigData:
    return next((step for step in prediction_pipeline(config) if type_name(step) == "Resize"), {})


def check_config(config: ConfigData, source: str) -> None:
    if not prediction_pipeline(config):
        raise InputError(f"{source} needs a test_dataloader with a pipeline, to say how images are prepared.")
    if "'MMSyncBN'" in str(config["model"]) and not is_distributed():
        raise InputError(
            f"{source} has MMSyncBN, which only runs in distributed training. Put norm_cfg=dict(type='BN') in its "
            "place, which takes the same weights."
        )


def student_of(config: ConfigData) -> type[IncrementalDetector]:
    """The class that teaches the config's model. Any detector can predict, and only these can learn."""
    student = student_for(config["model"])
    if "step" not in config["model"] and not _resize(config):
        raise InputError("The model's test pipeline needs a Resize, to say how large images are.")
    return student


def check_network(config: ConfigData, network: nn.Module) -> None:
    """Refuse a stock config's network for whatever would stop its training later."""
    scale = _resize(config).get("scale") or _USUAL_SIDE
    student_of(config).check_network(network, (scale, scale) if isinstance(scale, int) else scale)


def _largest_stride(model: ConfigData) -> int:
    """What the sides of an image that the pipeline pads must be multiples of."""
    head = model.get("bbox_head") or {}
    strides = head.get("strides") or head.get("anchor_generator", {}).get("strides") or ()
    return max([_USUAL_STRIDE, *(stride for stride in strides if isinstance(stride, int))])


def resized(config: ConfigData, size: tuple[int, int]) -> ConfigData:
    """The config for images that are scaled to fit within ``size``."""
    if min(size) < 64:
        raise InputError(f"--input-size {size[0]}x{size[1]}: each side must be at least 64.")
    config, stride = deepcopy(config), _largest_stride(config["model"])
    _resize(config)["scale"] = size
    for step in prediction_pipeline(config):
        if type_name(step) == "Pad" and step.get("size"):  # Resize turns the frame to suit the image, so it is a square
            step["size"] = (math.ceil(max(size) / stride) * stride,) * 2
    return config


def metainfo(labels: LabelSpace) -> ConfigData:
    return dict(classes=labels.names, palette=[labels.colours[name] for name in labels.names])


def _train_pipeline(config: ConfigData, flip: bool, masks: bool = False) -> list[ConfigData]:
    """The test pipeline, so that pixels are treated alike, with the boxes loaded and a flip put in."""
    load, *steps, _ = (step for step in prediction_pipeline(config) if type_name(step) != "LoadAnnotations")
    augment = [dict(type="RandomFlip", prob=0.5)] if flip else []
    scaled = next((index + 1 for index, step in enumerate(steps) if type_name(step) == "Resize"), 0)
    steps[scaled:scaled] = augment
    annotations = dict(type="LoadAnnotations", with_bbox=True) | (dict(with_mask=True) if masks else {})
    return [load, annotations, *steps, dict(type="PackDetInputs")]


def _scoring_pipeline(config: ConfigData) -> list[ConfigData]:
    """The test pipeline with the true boxes, unscaled as the predictions are, and what each image was searched for."""
    *steps, pack = (step for step in prediction_pipeline(config) if type_name(step) != "LoadAnnotations")
    keys = (*pack.get("meta_keys", _STOCK_META_KEYS), "searched")
    return [*steps, dict(type="LoadAnnotations", with_bbox=True), pack | dict(meta_keys=keys)]


def _without_other_branches(labels: LabelSpace, model: ConfigData) -> LabelSpace:
    """The classes of the stock model that a step starts from, and the new ones."""
    known = set(labels.old[: class_count(model)])
    return replace(labels, steps=(*(step for step in labels.steps[:-1] if known.issuperset(step)), labels.new))


def step_config(draft: Draft) -> ConfigData:
    base, labels, step, val = draft.base, draft.data.space, draft.step, draft.val
    # A mirror turns a 'left turn' sign into another class.
    flip = draft.flip and not labels.flip_pairs and not any(map(mirrored_name, labels.names))
    student, labels = student_of(base), _without_other_branches(labels, base["model"])
    model = student.for_classes(base["model"], len(labels.names))
    model |= dict(type=f"mmikl.{student.__name__}", step=step | dict(labels=labels.steps))
    (model.get("data_preprocessor") or {}).pop("batch_augments", None)  # a step inherits no augmentation
    dataset = dict(type="mmikl.BoxDataset", metainfo=metainfo(labels), data_prefix=dict(img=""))
    *steps, pack = caching_pixels(_train_pipeline(base, flip))
    for each in steps:  # a square frame is a third padding, which the head would work through for nothing
        if type_name(each) == "Pad" and each.get("pad_to_square"):
            steps[steps.index(each)] = each | dict(pad_to_square=False, size_divisor=_largest_stride(model))
    trained = dataset | dict(ann_file=str(draft.train), pipeline=[*steps, pack | dict(meta_keys=_META_KEYS)])
    loader = dict(dataset=trained, batch_sampler=dict(type="mmikl.ShapeBatchSampler"))  # so that little is padding
    config = own_imports(base) | dict(model=model, train_dataloader=loader)
    if val:
        tested = dict(ann_file=str(val), pipeline=_scoring_pipeline(base), test_mode=True)
        config["test_dataloader"] = dict(dataset=dataset | tested)
        mode = "11points" if draft.options.measure == "AP50 (VOC07)" else "area"
        config["test_evaluator"] = dict(type="mmikl.BoxMetric", metric="mAP", eval_mode=mode)
    return config


def describe(config: ConfigData) -> list[str]:
    width, height = _resize(dict(test_dataloader=config["train_dataloader"]))["scale"]
    flipped = trains_flipped(config)
    return [f"Images scaled to fit {width}x{height}, {'flipped at random' if flipped else 'never flipped'}."]


def export_config(base: ConfigData, trained: ConfigData, manifest: Manifest) -> ConfigData:
    """A complete stock config. Its data paths are placeholders, since a model directory holds no data."""
    model = {key: value for key, value in without_pretraining(trained["model"]).items() if key != "step"}
    dataset = dict(type="CocoDataset", metainfo=metainfo(manifest.labels), data_prefix=dict(img="images/"))
    masks = has_mask_head(model)
    pipeline = _train_pipeline(base, trains_flipped(trained), masks)
    return own_imports(base) | dict(
        default_scope="mmdet",
        dataset_type="CocoDataset",
        model=model | dict(type=base["model"]["type"]),
        train_dataloader=dict(
            batch_size=2,
            sampler=dict(type="DefaultSampler", shuffle=True),
            dataset=dataset | dict(ann_file="train.json", pipeline=pipeline),
        ),
        train_cfg=dict(by_epoch=True, max_epochs=12),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=1e-4)),
        test_dataloader=dict(
            batch_size=1,
            sampler=dict(type="DefaultSampler", shuffle=False),
            dataset=dataset | dict(ann_file="test.json", pipeline=prediction_pipeline(base), test_mode=True),
        ),
        test_cfg={},
        test_evaluator=dict(type="CocoMetric", metric=["bbox", "segm"] if masks else "bbox"),
        default_hooks=dict(visualization=dict(type="DetVisualizationHook")),
        visualizer=dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer"),
    )
