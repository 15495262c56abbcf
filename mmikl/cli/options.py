"""The options that several subcommands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmikl.cli.label_options import label_options, one_or_several
from mmikl.cli.lists import pairs
from mmikl.errors import InputError

Model = Annotated[Path, Argument(metavar="MODEL", help="A model directory, or a config file with --weights.")]
Labels = Annotated[Path, Argument(metavar="LABELS", help="A label file or folder; docs/labels.md has the formats.")]
LabelFiles = Annotated[
    list[Path], Argument(metavar="LABELS...", help="Label files or folders; docs/labels.md has the formats.")
]
Weights = Annotated[Path | None, Option(metavar="FILE", help="The checkpoint, if MODEL is a config file.")]
TrustWeights = Annotated[bool, Option("--trust-weights", help="Read a checkpoint even if that runs code from it.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or cuda:N. By default, a GPU if there is one.")]
Measure = Annotated[str | None, Option(metavar="NAME", help="The main measure, such as PCK@0.2 or 'MRE (px)'.")]
Out = Annotated[Path | None, Option(metavar="NEW", help="The model directory to write.")]
Arch = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The network: a config file, tiny, resnet18, hrnet-w32 (keypoints) or resnet50 (boxes). "
        "For a Mask R-CNN, add -masks to a detector's name.",
    ),
]
TaskName = Annotated[
    str | None,
    Option(metavar="NAME", help="Pass det to train a detector from keypoint labels. By default the labels decide."),
]
Detector = Annotated[
    Path | None, Option(metavar="MODEL", help="A detector that finds the subjects for a keypoint model.")
]
DetectorWeights = Annotated[Path | None, Option(metavar="FILE", help="The checkpoint, if --detector is a config file.")]
DetectorClass = Annotated[
    str | None, Option(metavar="NAME", help="The detector's class to use. By default, the one named like the subject.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the model at --out, once the new one is complete.")]
Resume = Annotated[
    bool, Option("--resume", help="Continue from the last saved epoch. `--resume NEW` needs no other argument.")
]


def settings(values: list[str] | None, flag: str) -> dict[str, Any] | None:
    """Values in MMEngine's own notation for numbers, lists and tuples."""
    if not values:
        return None
    from mmengine.config import DictAction

    try:
        return {key: DictAction._parse_iterable(value) for key, value in pairs(values, flag, "KEY=VALUE")}
    except AssertionError as error:
        raise InputError(f"{flag}: {error}") from error


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    sides = text.lower().replace(",", "x").split("x")
    if len(sides) > 2 or not all(side.isdecimal() for side in sides):
        raise InputError(f"--input-size takes one side or WIDTHxHEIGHT, such as 256 or 192x256, not {text!r}.")
    return int(sides[0]), int(sides[-1])


def framing_options(
    detector: Detector = None,
    detector_weights: DetectorWeights = None,
    detector_class: DetectorClass = None,
    trust_boxes: Annotated[
        bool, Option("--trust-boxes", help="Skip the check that the labels' boxes hold the whole subject.")
    ] = False,
) -> dict[str, Any]:
    return locals()


def step_options(
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="How to protect old labels: keep (the default), lock, or another that `mmikl info` lists. "
            "A first model usually needs none.",
        ),
    ] = None,
    method_options: Annotated[
        list[str] | None, Option(metavar="K=V...", help="Options of the method, such as Follow.alpha=3.")
    ] = None,
    labeller: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What marks new keypoints on unlabelled images: shape, dino, cc2d, file, or several joined by +.",
        ),
    ] = None,
    labeller_options: Annotated[
        list[str] | None, Option(metavar="K=V...", help="Options of the labeller, such as cc2d.epochs=100.")
    ] = None,
    flip: Annotated[bool, Option(" /--no-flip", show_default=False, help="Never mirror the images.")] = True,
    val: Annotated[
        list[Path] | None,
        Option(metavar="LABELS...", help="Validation labels. With them, no training image is held out."),
    ] = None,
    val_images: Annotated[
        list[Path] | None, Option(metavar="DIR", help="The images of --val, if they are not under --images.")
    ] = None,
    hold_out: Annotated[
        float, Option(metavar="SHARE", help="The share of the images that is scored and not trained on.")
    ] = 0.1,
    measure: Measure = None,
    epochs: Annotated[
        int | None, Option(metavar="N", help="Passes over the data. By default, fewer for more images.")
    ] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="The batch size of each process.")] = None,
    input_size: Annotated[str | None, Option(metavar="WxH", help="The size of the network's input, in pixels.")] = None,
    lr: Annotated[
        float | None, Option(metavar="RATE", help="The peak learning rate. By default it is measured on the model.")
    ] = None,
    batch_norm: Annotated[
        str | None, Option(metavar="MODE", help="What to do with BatchNorm's running statistics: update or freeze.")
    ] = None,
    precision: Annotated[
        str, Option(metavar="TYPE", help="The backbone's precision in training: auto, float32 or bfloat16.")
    ] = "auto",
    amp: Annotated[bool, Option("--amp", help="Train in mixed precision. It needs a GPU.")] = False,
    seed: Annotated[int, Option(metavar="N", help="The seed of the hold-out, the shuffling and the augmentation.")] = 0,
    device: Device = None,
    cfg_options: Annotated[
        list[str] | None, Option(metavar="K=V...", help="Override keys of the MMEngine config that is trained.")
    ] = None,
) -> dict[str, Any]:
    return locals() | dict(
        method_options=settings(method_options, "--method-options"),
        labeller_options=settings(labeller_options, "--labeller-options"),
        val=one_or_several(val),
        val_images=one_or_several(val_images),
        input_size=_size(input_size),
        cfg_options=settings(cfg_options, "--cfg-options"),
    )


def later_step_options(
    refine: Annotated[
        list[str] | None, Option(metavar="NAME...", help="Old labels that LABELS marks too, to train them further.")
    ] = None,
    refine_all: Annotated[bool, Option("--refine-all", help="Refine every old label that LABELS declares.")] = False,
    drop: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Old labels to leave out, because new ones replace or split them."),
    ] = None,
    unlabelled: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Images with no labels. A detector rehearses its old classes on them. "
            "For keypoints, a labeller marks them.",
        ),
    ] = None,
    boxes: Annotated[
        Path | None, Option(metavar="LABELS", help="A label file with the subjects' boxes in the unlabelled images.")
    ] = None,
    predictions: Annotated[
        Path | None,
        Option(
            metavar="LABELS",
            help="Keypoints that another tool predicted for the unlabelled images, used as pseudo-labels.",
        ),
    ] = None,
    rounds: Annotated[
        int, Option(metavar="N", help="Self-training: train N times, each time on the last model's pseudo-labels.")
    ] = 1,
) -> dict[str, Any]:
    return locals()


def refuse_beside_resume(options: dict[str, Any], *flags: object) -> None:
    """``--resume NEW`` repeats the saved command, so any other option would be passed over."""
    defaults = label_options() | framing_options() | step_options() | later_step_options()
    if any(flags) or any(value != defaults[key] for key, value in options.items()):
        raise InputError("`--resume NEW` takes no other options. To change one, repeat the whole command.")


def taking(*groups: Callable[..., dict[str, Any]]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a subcommand the flags of ``groups``. It receives their parsed values as its ``options``."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        shared = {group: inspect.signature(group).parameters for group in groups}

        @wraps(command)
        def run(**given: Any) -> None:
            options: dict[str, Any] = {}
            for group, parameters in shared.items():
                options |= group(**{name: given.pop(name) for name in parameters})
            command(options=options, **given)

        own = [p for name, p in inspect.signature(command).parameters.items() if name != "options"]
        flags = [*own, *(parameter for parameters in shared.values() for parameter in parameters.values())]
        run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in flags}
        return run

    return decorate
