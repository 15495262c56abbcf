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

Model = Annotated[Path, Argument(metavar="MODEL", help="A model directory, or a stock config with --weights.")]
Labels = Annotated[Path, Argument(metavar="LABELS", help="A label file or folder; docs/labels.md has the formats.")]
LabelFiles = Annotated[
    list[Path], Argument(metavar="LABELS...", help="Label files or folders; docs/labels.md has the formats.")
]
Weights = Annotated[Path | None, Option(metavar="FILE", help="The checkpoint, where MODEL is a config.")]
TrustWeights = Annotated[bool, Option("--trust-weights", help="Read a checkpoint even if that runs code from it.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or cuda:N. By default, a GPU if there is one.")]
Measure = Annotated[str | None, Option(metavar="NAME", help="The main measure, such as PCK@0.2 or 'MRE (px)'.")]
Out = Annotated[Path | None, Option(metavar="NEW", help="The model directory to write.")]
Arch = Annotated[str | None, Option(metavar="NAME", help="tiny, resnet18, hrnet-w32, resnet50, or a stock config.")]
TaskName = Annotated[
    str | None,
    Option(metavar="NAME", help="det trains a detector from keypoint labels. By default, to fit the labels."),
]
Detector = Annotated[Path | None, Option(metavar="MODEL", help="Finds the boxes of a keypoint model's instances.")]
DetectorWeights = Annotated[Path | None, Option(metavar="FILE", help="Its checkpoint, where that is a config.")]
DetectorClass = Annotated[str | None, Option(metavar="NAME", help="Its class to use; by default, the subject's.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the model at --out, once the new one is whole.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the last saved epoch. `--resume NEW` needs nothing else.")]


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
        bool, Option("--trust-boxes", help="Crop by the labels' boxes, or points, unchecked.")
    ] = False,
) -> dict[str, Any]:
    return locals()


def step_options(
    method: Annotated[
        str | None, Option(metavar="NAME", help="By default, to fit the model. `mmikl info` lists them.")
    ] = None,
    method_options: Annotated[list[str] | None, Option(metavar="K=V...", help="Such as Follow.alpha=3.")] = None,
    labeller: Annotated[
        str | None, Option(metavar="NAME", help="shape, dino, cc2d or file, or several joined by +.")
    ] = None,
    labeller_options: Annotated[list[str] | None, Option(metavar="K=V...", help="Such as cc2d.epochs=100.")] = None,
    flip: Annotated[bool, Option(" /--no-flip", show_default=False, help="Never mirror the images.")] = True,
    val: Annotated[list[Path] | None, Option(metavar="LABELS...", help="Score on these, and hold nothing out.")] = None,
    val_images: Annotated[list[Path] | None, Option(metavar="DIR", help="Their images, if not under --images.")] = None,
    hold_out: Annotated[float, Option(metavar="SHARE", help="The share of the images to score on.")] = 0.1,
    measure: Measure = None,
    epochs: Annotated[int | None, Option(metavar="N", help="By default, to fit the data and the device.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Per process.")] = None,
    input_size: Annotated[str | None, Option(metavar="WxH", help="The network's input, in pixels.")] = None,
    lr: Annotated[float | None, Option(metavar="RATE", help="The peak learning rate.")] = None,
    batch_norm: Annotated[str | None, Option(metavar="MODE", help="update or freeze the running statistics.")] = None,
    precision: Annotated[str, Option(metavar="TYPE", help="Of the backbone: auto, float32 or bfloat16.")] = "auto",
    amp: Annotated[bool, Option("--amp", help="Mixed precision, on a GPU.")] = False,
    seed: Annotated[int, Option(metavar="N", help="For the hold-out, the order and the augmentation.")] = 0,
    device: Device = None,
    cfg_options: Annotated[list[str] | None, Option(metavar="K=V...", help="Change the step's config.")] = None,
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
    refine: Annotated[list[str] | None, Option(metavar="NAME...", help="Old labels to train further.")] = None,
    refine_all: Annotated[bool, Option("--refine-all", help="Train every old label that LABELS declares.")] = False,
    drop: Annotated[list[str] | None, Option(metavar="NAME...", help="Old labels to replace or split.")] = None,
    unlabelled: Annotated[Path | None, Option(metavar="DIR", help="More images, with no labels.")] = None,
    boxes: Annotated[Path | None, Option(metavar="LABELS", help="The boxes of their instances.")] = None,
    predictions: Annotated[Path | None, Option(metavar="LABELS", help="Another tool's points for them.")] = None,
    rounds: Annotated[int, Option(metavar="N", help="Train N times, each on the last student's labels.")] = 1,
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
