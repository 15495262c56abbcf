"""Reads single DICOM images, through pydicom."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmikl.errors import InputError, SetupError, first_line

SUFFIXES = (".dcm", ".dicom")
_PREAMBLE = 128
# An enhanced image keeps in these what another has at the top of its header.
_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MACROS = (
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
)
_WINDOW = ("WindowCenter", "WindowWidth", "VOILUTFunction")


def is_dicom(path: Path) -> bool:
    """By its suffix or its mark, since scanners often give no suffix."""
    if path.suffix.lower() in SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(_PREAMBLE + 4)[_PREAMBLE:] == b"DICM"


@contextmanager
def _opened(path: Path, header_only: bool = False) -> Iterator[Any]:
    try:
        import pydicom
    except ImportError as error:
        raise SetupError(f"{path} is a DICOM file, which needs one more package: pip install 'pydicom>=3'") from error
    try:
        yield _flattened(pydicom.dcmread(path, stop_before_pixels=header_only))
    except InputError:
        raise
    except Exception as error:  # pydicom has no one error for a damaged file or a missing decoder
        raise InputError(
            f"{path} is truncated or is not a DICOM image that pydicom can decode ({first_line(error)}). "
            "Replace it, or save it uncompressed."
        ) from error


def _flattened(header: Any) -> Any:
    """With its functional groups at the top, and without empty settings, which pydicom would try to apply."""
    for group in (group for key in _GROUPS for group in (header.get(key) or ())[:1]):
        for macro in (macro for key in _MACROS for macro in (group.get(key) or ())[:1]):
            header.update(macro)
    for key in (*_WINDOW, "RescaleSlope", "RescaleIntercept"):
        if key in header and header[key].is_empty:
            del header[key]
    return header


def read_header(path: Path) -> tuple[tuple[int, int], float | None]:
    """Width and height, and the millimetres per pixel if the header gives them and the pixels are square."""
    with _opened(path, header_only=True) as header:
        if int(header.get("NumberOfFrames") or 1) > 1:
            raise InputError(f"{path} holds {header.NumberOfFrames} frames. Save the ones to use as single images.")
        down, across = map(float, header.get("PixelSpacing") or header.get("ImagerPixelSpacing") or (0, 0))
        square = 0 < across < math.inf and math.isclose(down, across, rel_tol=0.01)
        return (int(header.Columns), int(header.Rows)), across if square else None


def read_values(path: Path) -> tuple[np.ndarray, tuple[float, float] | None, bool]:
    """The values to show, those that are shown as darkest and brightest if known, and whether to invert."""
    with _opened(path) as image:
        from pydicom.pixels import apply_color_lut

        kind, stored = image.PhotometricInterpretation, _decoded(image, path)
        if kind in ("MONOCHROME1", "MONOCHROME2"):
            return *_grey_values(stored, image), kind == "MONOCHROME1" or image.get("PresentationLUTShape") == "INVERSE"
        values = apply_color_lut(stored, image)[..., :3] if kind == "PALETTE COLOR" else stored
        return values, (0.0, 255.0) if values.dtype == np.uint8 else None, False


def _decoded(image: Any, path: Path) -> np.ndarray:
    syntax = image.file_meta.TransferSyntaxUID
    try:
        return image.pixel_array
    except RuntimeError as error:  # no decoder is installed, or none has coped
        rare = "Extended" in syntax.name or "High-Throughput" in syntax.name
        packages = "pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg" if rare else "python-gdcm"
        raise InputError(
            f"{path} is compressed as '{syntax.name}', and no installed decoder can read it. Unless it is damaged, "
            f"this brings one: pip install {packages}"
        ) from error


def _grey_values(stored: np.ndarray, image: Any) -> tuple[np.ndarray, tuple[float, float] | None]:
    """After the modality's table or rescale, and then the viewer's table or window. The standard has them in C.11."""
    from pydicom import Dataset
    from pydicom.pixels import apply_modality_lut, apply_voi, apply_windowing

    # pydicom finds a table's index in the type of the values, which must hold one that starts below 0.
    values = apply_modality_lut(stored.astype(np.int32) if image.get("ModalityLUTSequence") else stored, image)
    if (tables := image.get("VOILUTSequence")) and tables[0].get("LUTData"):
        entries, first, bits = tables[0].LUTDescriptor
        tables[0].LUTDescriptor = [entries, first, 16]  # under 8 bits, pydicom's index would wrap at 256
        indices = np.rint(values).clip(first, first + (entries or 2**16) - 1).astype(np.int32)
        return apply_voi(indices, image), (0.0, 2.0**bits - 1)
    if image.get("WindowWidth") and image.get("WindowCenter") is not None:
        window: Any = Dataset()  # pydicom maps onto the range of the stored bits
        window.update({key: image.get(key) for key in _WINDOW if key in image})
        window.update(dict(PhotometricInterpretation="MONOCHROME2", BitsStored=8, PixelRepresentation=0))
        with np.errstate(over="ignore"):
            return apply_windowing(values, window), (0.0, 255.0)
    if stored.dtype == np.uint8:
        possible = apply_modality_lut(np.arange(2**image.BitsStored), image)
        return values, (float(possible.min()), float(possible.max()))
    return values, None
