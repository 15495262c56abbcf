"""PCK, PCKh, MRE and SDR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmikl.core.scores import Scores
from mmikl.errors import InputError

SDR_RADII_MM = (2, 2.5, 3, 4)


@dataclass(frozen=True)
class PointErrors:
    """One instance's errors, and the lengths that they are judged by.

    Attributes:
        pixels: (K,) distances from the true points, NaN where a point is not labelled.
        box_side: The longest side of the instance's box.
        head_size: 0.6 times the diagonal of its head box, as MPII defines it.
        spacing: Millimetres per pixel.
    """

    pixels: np.ndarray
    box_side: float
    head_size: float | None = None
    spacing: float | None = None


def per_point(errors: Sequence[PointErrors], measure: str) -> np.ndarray:
    """(N, K) values whose mean is the measure: errors, or 0 and 100 for a miss and a hit."""
    pixels = np.array([instance.pixels for instance in errors], dtype=float)

    def lengths(attribute: str, meaning: str) -> np.ndarray:
        values = [getattr(instance, attribute) for instance in errors]
        if None in values:
            raise InputError(f"{measure} needs the {meaning} of every instance, and these labels lack it.")
        return np.array(values, dtype=float)[:, None]

    if measure == "MRE (px)":
        return pixels
    if measure == "MRE (mm)":
        return pixels * lengths("spacing", "pixel spacing")
    kind, _, threshold = measure.partition("@")
    number = threshold.removesuffix("mm") if kind == "SDR" else threshold
    if kind not in ("PCK", "PCKh", "SDR") or not number.replace(".", "", 1).isdecimal():
        raise InputError(f"Unknown measure {measure!r}. Examples: PCK@0.1, PCKh@0.5, SDR@2mm, 'MRE (mm)', 'MRE (px)'.")
    if kind == "SDR":
        return 100.0 * (pixels * lengths("spacing", "pixel spacing") <= float(number))
    unit = lengths("box_side", "box") if kind == "PCK" else lengths("head_size", "head size")
    return 100.0 * (pixels <= float(number) * unit)


def score_points(names: Sequence[str], errors: Sequence[PointErrors], measure: str | None = None) -> Scores:
    """Every usual measure that the labels allow, for each keypoint that is labelled at least once.

    The main one is ``measure``, else MRE where the spacing is known, PCKh where head sizes are, and PCK otherwise.
    """
    measures = ["PCK@0.1", "MRE (px)"]
    if all(instance.head_size is not None for instance in errors):
        measures.insert(0, "PCKh@0.5")
    if all(instance.spacing is not None for instance in errors):
        measures = ["MRE (mm)", *(f"SDR@{radius}mm" for radius in SDR_RADII_MM)]
    measure = measure or measures[0]
    table = {name: per_point(errors, name) for name in (measure, *measures)}
    labelled = ~np.isnan([instance.pixels for instance in errors])
    scored = [(index, name) for index, name in enumerate(names) if labelled[:, index].any()]
    return Scores(
        measure=measure,
        higher_is_better=not measure.startswith("MRE"),
        values={name: {m: float(v[labelled[:, k], k].mean()) for m, v in table.items()} for k, name in scored},
        counts={name: int(labelled[:, k].sum()) for k, name in scored},
    )


def metric_values(scores: Scores, steps: Sequence[Sequence[str]]) -> dict[str, float]:
    """For MMEngine's log: each measure's mean, and the main one for each step and each keypoint."""
    metrics = {measure: scores.mean(measure=measure) for measure in scores.measures}
    metrics |= {f"{scores.measure}/step {index}": scores.mean(step) for index, step in enumerate(steps)}
    metrics |= {f"{scores.measure}/{name}": value for name, value in scores.main.items()}
    return {key: value for key, value in metrics.items() if value is not None}
