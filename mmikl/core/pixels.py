"""Turns any image that mmikl reads into the 8-bit pixels that the hosts' models take."""

from os import PathLike
from pathlib import Path

import numpy as np

from mmikl.core import dicom, video
from mmikl.errors import InputError

#: What is done to each kind of image that the hosts cannot read as it is.
CONVERSIONS = {
    "deep": "Images of more than 8 bits are each stretched from their 0.1th and 99.9th percentiles to 0 and 255.",
    "dicom": "DICOM images get their header's rescaling, and its lookup table or window. With neither, those of more "
    "than 8 bits are stretched from their 0.1th and 99.9th percentiles. MONOCHROME1 is inverted.",
}
_PERCENTILES = (0.1, 99.9)
_SAMPLED_SIDE = 512


def stretched(values: np.ndarray, bounds: tuple[float, float] | None = None) -> np.ndarray:
    """In 8 bits, with ``bounds`` at 0 and 255. By default those are percentiles, which a hot pixel cannot move."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    step = max(1, max(values.shape[:2]) // _SAMPLED_SIDE)
    low, high = bounds or np.percentile(values[::step, ::step], _PERCENTILES)
    if high <= low:  # a mark on a flat ground
        low, high = values.min(), values.max()
    return ((values - low) * (255 / (float(high - low) or 1))).clip(0, 255).round().astype(np.uint8)


def read_image(path: str | PathLike[str], video_frame: int | None = None) -> np.ndarray:
    """An image as mmikl trains and predicts on it: (H, W, 3), 8 bits, BGR, turned by its EXIF mark, without alpha.

    For an 8-bit file, that is what the hosts read by themselves.
    """
    import cv2

    path = Path(path)
    if video_frame is not None:
        return video.read_frame(path, video_frame)
    if dicom.is_dicom(path):
        values, bounds, inverted = dicom.read_values(path)
        pixels = 255 - stretched(values, bounds) if inverted else stretched(values, bounds)
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if pixels.ndim == 2 else cv2.COLOR_RGB2BGR)
    decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if decoded is None:
        raise InputError(f"{path} is in a format that OpenCV cannot read. Save it as PNG.")
    pixels = decoded if decoded.dtype == np.uint8 else stretched(decoded)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels
