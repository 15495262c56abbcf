"""Derives a step's config and the exported one from a stock MMPose config."""

from collections.abc import Sequence
from copy import deepcopy

from mmikl.core.config_text import ConfigData, own_imports
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest
from mmikl.errors import InputError, listing
from mmikl.methods import Lock
from mmikl.networks.branches import stock_config
from mmikl.networks.building import without_pretraining
from mmikl.networks.pipelines import caching_pixels, prediction_pipeline, trains_flipped
from mmikl.pose.adapters import adapter_for
from mmikl.pose.metainfo import to_metainfo
from mmikl.pose.methods import Thaw, Widen
from mmikl.pose.widening import can_widen, widened
from mmikl.registry import METHODS, build, type_name
from mmikl.tasks.architecture import Draft
from mmikl.tasks.data import StepData
from mmikl.tasks.recipe import is_part

STRIDE = 32
_CROP_JITTER = dict(shift_factor=0.08, shift_prob=1.0, scale_factor=(0.8, 1.2), rotate_factor=30.0, rotate_prob=0.8)
# Whole images, such as X-rays, are framed alike by whoever takes them.
_FRAME_JITTER = dict(shift_factor=0.04, shift_prob=1.0, scale_factor=(0.9, 1.1), rotate_factor=10.0, rotate_prob=1.0)
_PREDICTED_WEIGHT = 0.5
# At full weight, the points of a half-trained student hold it to its own errors.
_FILLED_WEIGHT = 0.2
_VISUALIZER = dict(type="PoseLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")


def check_config(config: ConfigData, source: str) -> None:
    model = stock_config(config["model"], -1)
    if type_name(model) != "TopdownPoseEstimator" or not model.get("head"):
        raise InputError(
            f"{source} has a {type_name(model)}. mmikl teaches a TopdownPoseEstimator "
            "whose head has an adapter; docs/models.md shows how to register one."
        )
    adapter_for(model["head"], source)
    if "TopdownAffine" not in map(type_name, prediction_pipeline(config)):
        raise InputError(f"{source} needs a test_dataloader whose pipeline has TopdownAffine, to say how to crop.")


def resized(config: ConfigData, size: tuple[int, int], trained: bool = False) -> ConfigData:
    """The config for inputs of (width, height), for a model that may have been ``trained`` at another size."""
    head = config["model"]["head"]
    adapter, (width, height) = adapter_for(head), head["decoder"]["input_size"]
    if trained and not adapter.resizable and size != (width, height):
        raise InputError(
            f"A trained {type_name(head)} only takes its own input size, {width}x{height}. Drop --input-size."
        )
    if any(side < 2 * STRIDE or side % STRIDE for side in size):
        raise InputError(f"--input-size {size[0]}x{size[1]}: each side must be a multiple of {STRIDE}, from 64 up.")
    config = deepcopy(config)
    config["model"]["head"] = adapter.for_input(size)
    for transform in prediction_pipeline(config):
        if type_name(transform) == "TopdownAffine":
            transform["input_size"] = size
    return config


def _train_pipeline(config: ConfigData, flip: bool, whole_images: bool) -> list[ConfigData]:
    """The test pipeline, so that pixels are treated alike, with our augmentation and the targets put in."""
    *steps, pack = prediction_pipeline(config)
    crop = list(map(type_name, steps)).index("TopdownAffine")
    augment = [dict(type="RandomFlip", direction="horizontal")] if flip else []
    jitter = dict(type="RandomBBoxTransform", **(_FRAME_JITTER if whole_images else _CROP_JITTER))
    target = dict(type="GenerateTarget", encoder=config["model"]["head"]["decoder"])
    return [*steps[:crop], *augment, jitter, *steps[crop:], target, pack]


def _grown_model(base: ConfigData, labels: LabelSpace, flip: bool) -> ConfigData:
    """The stock model for ``labels``. It averages with a mirrored image only if the step trains on such images."""
    model = {key: value for key, value in base["model"].items() if key != "metainfo"}
    test = {key: value for key, value in (model.get("test_cfg") or {}).items() if key != "output_keypoint_indices"}
    test["flip_test"] = bool(test.get("flip_test")) and flip
    return model | dict(head=adapter_for(model["head"]).for_keypoints(len(labels.names)), test_cfg=test)


def flips(labels: LabelSpace, refined: Sequence[str]) -> bool:
    """Whether a step's images are still fully labelled in a mirror, as far as the names tell."""
    whole = labels.can_flip(labels.new or labels.old) or (refined and labels.can_flip([*refined, *labels.new]))
    return bool(whole) and all(map(labels.knows_mirror_of, refined))


def _with_new_layers(base: ConfigData, step: ConfigData) -> ConfigData:
    for widen in (build(METHODS, part) for part in step["methods"] if is_part(part, Widen)):
        if can_widen(head := base["model"]["head"]):  # if not, the method is refused with the others that do not fit
            base = base | dict(model=base["model"] | dict(head=widened(head, widen.channels)))
    return base


def step_config(draft: Draft) -> ConfigData:
    data, step, val, labels = draft.data, draft.step, draft.val, draft.data.space
    flip, base = draft.flip and flips(labels, data.refined), _with_new_layers(draft.base, step)
    model: ConfigData = _grown_model(base, labels, flip) | dict(type="mmikl.IncrementalPoseEstimator", step=step)
    model["head"] |= adapter_for(model["head"]).training_loss()
    dataset = dict(type="mmikl.KeypointDataset", metainfo=to_metainfo(labels))
    trained: ConfigData = dataset | dict(ann_file=str(draft.train))
    *steps, pack = caching_pixels(_train_pipeline(base, flip, data.traits["whole_images"]))
    predicted = any(image.model_labelled for image in data.train.images)
    predicted = predicted or bool(data.labelling and data.labelling.unlabelled.images)
    if predicted or data.partly_searched:
        trained["predicted_weight"] = _PREDICTED_WEIGHT if predicted else _FILLED_WEIGHT
        weighing = dict(factors=_factors(data, flip)) if data.partly_searched else {}
        steps = [*steps, dict(type="mmikl.WeighKeypoints", **weighing)]
    loader = dict(dataset=trained | dict(pipeline=[*steps, pack]))
    config = own_imports(base) | dict(model=model, train_dataloader=loader)
    if any(is_part(part, Thaw) for part in step["methods"]):
        config["find_unused_parameters"] = True  # DDP must not wait for the gradients of a resting backbone
    if val:
        tested = dict(ann_file=str(val), pipeline=prediction_pipeline(base), test_mode=True)
        config["test_dataloader"] = dict(dataset=dataset | tested)
        config["test_evaluator"] = dict(type="mmikl.KeypointMetric", measure=draft.options.measure, steps=labels.steps)
    return config


def _factors(data: StepData, flip: bool) -> list[float]:
    """Without them, a new keypoint that few images were searched for would be drowned out by the others."""
    partners = data.space.partners if flip else {}  # in a mirror, each of a pair learns from the other's labels
    new = [round(data.thinning_of({name, partners.get(name, name)}), 2) for name in data.space.new]
    return [1.0] * len(data.space.old) + new


def describe(base: ConfigData, config: ConfigData, labels: LabelSpace) -> list[str]:
    """The input size and the flips of a step's config, in words."""
    width, height = config["model"]["head"]["decoder"]["input_size"]
    lines = [f"Input {width}x{height}, {'flipped at random' if trains_flipped(config) else 'never flipped'}."]
    if not trains_flipped(config) and not set(labels.new) & labels.partners.keys() and not labels.can_flip(labels.new):
        lines.append("The names show no left/right pairs. If there are some, pass --flip-pairs A:B.")
    refined = config["model"]["step"].get("refined", ())
    if unknown := [name for name in refined if not labels.knows_mirror_of(name)]:
        lines.append(f"It is not known what {listing(unknown)} become in a mirror. Pass --flip-pairs A:B.")
    if trains_flipped(config) and (trained := (*refined, *labels.new)):
        pairs = ", ".join(f"{a}:{b}" for a, b in labels.flip_pairs if a in trained or b in trained) or "none"
        midline = ", ".join(name for name in trained if name not in labels.partners) or "none"
        lines.append(f"Left/right pairs: {pairs}. On the midline: {midline}. If not, pass --flip-pairs or --no-flip.")
    tested_flipped = (base["model"].get("test_cfg") or {}).get("flip_test")
    locked = any(is_part(part, Lock) for part in config["model"]["step"]["methods"])
    if labels.old and tested_flipped and not config["model"]["test_cfg"]["flip_test"] and not locked:
        lines.append("So the flip test is switched off too, which moves the old predictions slightly.")
    return lines


def export_config(base: ConfigData, trained: ConfigData, manifest: Manifest) -> ConfigData:
    """A complete stock config. Its data paths are placeholders, since a model directory holds no data."""
    labels, whole_images = manifest.labels, manifest.traits["whole_images"]
    model = {key: value for key, value in without_pretraining(trained["model"]).items() if key != "step"}
    head = {key: value for key, value in model["head"].items() if key != "loss"}
    head |= {key: value for key, value in base["model"]["head"].items() if key == "loss"}
    model |= dict(type="TopdownPoseEstimator", head=head)
    dataset = dict(type="CocoDataset", data_mode="topdown", data_prefix=dict(img="images/"))
    dataset |= dict(metainfo=to_metainfo(labels))
    pipeline = _train_pipeline(base, trains_flipped(trained) and labels.can_flip(labels.names), whole_images)
    if levels := head.get("level_indices"):  # the stock loss of such a head takes a target for each level
        pipeline[-2] |= dict(multilevel=True, encoder=[head["decoder"]] * (max(levels) + 1))
    return own_imports(base) | dict(
        default_scope="mmpose",
        dataset_type="CocoDataset",
        data_mode="topdown",
        codec=model["head"]["decoder"],
        model=model,
        train_dataloader=dict(
            batch_size=16,
            sampler=dict(type="DefaultSampler", shuffle=True),
            dataset=dataset | dict(ann_file="train.json", pipeline=pipeline),
        ),
        train_cfg=dict(by_epoch=True, max_epochs=20),
        optim_wrapper=dict(optimizer=dict(type="Adam", lr=5e-4)),
        test_dataloader=dict(
            batch_size=16,
            sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
            dataset=dataset | dict(ann_file="test.json", pipeline=prediction_pipeline(base), test_mode=True),
        ),
        test_cfg={},
        test_evaluator=dict(type="CocoMetric"),
        default_hooks=dict(visualization=dict(type="PoseVisualizationHook", enable=False)),
        visualizer=_VISUALIZER,
    )
