"""Recognises the format of a label file or folder, and calls its reader."""

import re
from collections import defaultdict
from itertools import chain
from pathlib import Path

from mmikl.annotations.files import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_below, read_json, read_lines, xml_tag
from mmikl.annotations.records import Labels
from mmikl.errors import InputError, listing
from mmikl.formats.coco import from_coco
from mmikl.formats.cvat import read_cvat
from mmikl.formats.deeplabcut import from_deeplabcut, is_deeplabcut
from mmikl.formats.label_studio import CONFIG, from_label_studio, is_task
from mmikl.formats.labelme import from_labelme, is_labelme
from mmikl.formats.mpii import from_mpii
from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.parsing.csv_columns import is_plain_header
from mmikl.formats.parsing.tables import Table
from mmikl.formats.parsing.yolo_layout import config_in, may_hold_labels
from mmikl.formats.plain_csv import from_plain_csv
from mmikl.formats.point_lists import read_point_lists
from mmikl.formats.tps import read_tps
from mmikl.formats.voc import listed_files, read_voc
from mmikl.formats.yolo import read_yolo

_FORMATS = "COCO, VOC, YOLO, CVAT, Label Studio, LabelMe, DeepLabCut, MPII, TPS and CSV"
_IN_3D = "holds 3D Slicer's landmarks, which are 3D and in millimetres. Give 2D points, in pixels of an image"
_REFUSED = {
    ".fcsv": _IN_3D,
    **dict.fromkeys((".zip", ".gz", ".tar", ".7z"), "is an archive. Unpack it, and give the folder"),
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "is a workbook. Save its sheet as CSV UTF-8"),
    ".h5": "is an HDF5 file. If it is DeepLabCut's, give the CSV file beside it",
    ".slp": "is a SLEAP project. Export its labels as COCO JSON",
    **dict.fromkeys(IMAGE_SUFFIXES, "is an image. Give its labels"),
    **dict.fromkeys(VIDEO_SUFFIXES, "is a video. Give its labels"),
}
_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".tps", ".txt", ".fcsv")
_NUMBERS = re.compile(r"\d[\d.]*\s[\d\s.eE+-]+")


def read_any(path: Path, hints: Hints) -> Labels:
    if path.is_dir():
        return _read_folder(path, hints)
    suffix = path.suffix.lower()
    if suffix in _REFUSED:
        raise InputError(f"{path} {_REFUSED[suffix]}.")
    if suffix in (".yaml", ".yml") and (path.parent / "labeled-data").is_dir():
        return _read_folder(path.parent, hints)
    if suffix in (".yaml", ".yml", ".data", ".names") or path.name.lower() == "classes.txt":
        return read_yolo(path, hints)
    if suffix == ".xml":
        return read_cvat(path, hints) if xml_tag(path) == "annotations" else read_voc([path], path, hints)
    if suffix == ".tps":
        return read_tps(path, hints)
    if suffix in (".csv", ".tsv"):
        return _read_tables([path], path, hints)
    return _read_texts([path], path, hints) if suffix == ".txt" else _read_json(path, hints)


def _read_json(path: Path, hints: Hints) -> Labels:
    content = read_json(path)
    first = content[0] if isinstance(content, list) and content else None
    if is_labelme(content):
        return from_labelme([(path, content)], path, hints)
    if isinstance(content, dict) and "markups" in content:
        raise InputError(f"{path} {_IN_3D}.")
    if isinstance(first, dict) and "joints" in first:
        return from_mpii(content, str(path), hints.head_boxes)
    if isinstance(content, list) and (not content or any(map(is_task, content))):
        return from_label_studio(content, path, hints)
    if is_task(content) and "images" not in content:
        return from_label_studio([content], path, hints)
    if isinstance(content, dict) and {"images", "annotations", "categories"} & content.keys():
        return from_coco(content, str(path), hints.ignore, hints.boxes_only)
    raise InputError(f"{path} is in none of the formats that are read: {_FORMATS}. Export it as one of those.")


def _read_tables(files: list[Path], source: Path, hints: Hints) -> Labels:
    def table(file: Path, like: Table | None = None) -> Table:
        found = Table(file, lambda cells: is_deeplabcut(cells) or is_plain_header(cells))
        if not found.header:
            raise InputError(
                f"{file} has no header that names its coordinates. Add one: 'image,keypoint,x,y' for a row per "
                "point, 'image,nose_x,nose_y,...' for a row per instance, or 'image,class,xmin,ymin,xmax,ymax'."
            )
        if like and is_deeplabcut(found.header) != is_deeplabcut(like.header):
            raise InputError(f"Only one of {like.path} and {file} is DeepLabCut's. Give the file to read.")
        return found

    first = table(files[0])
    read = from_deeplabcut if is_deeplabcut(first.header) else from_plain_csv
    return read(chain([first], (table(file, first) for file in files[1:])), source, hints)


def _read_texts(files: list[Path], source: Path, hints: Hints) -> Labels:
    """Several formats use ``.txt``. The top of the first file that is not empty tells which."""
    top = next(filter(None, ([line for _, line in read_lines(file, "replace")[:2]] for file in files)), None)
    if top is None or (_NUMBERS.match(top[0]) and len(top[0].split()) >= 5):
        return read_yolo(source, hints)
    if top[0].isdecimal() and _NUMBERS.fullmatch(top[-1]):
        return read_point_lists(files, source, hints)
    if source.is_file():
        if re.match(r"LM3?\s*=", top[0], re.IGNORECASE):
            return read_tps(source, hints)
        if top[0].lower().endswith(IMAGE_SUFFIXES) and not re.search("[,;\t]", top[-1]):
            return read_yolo(source, hints)
        if not any(re.search("[,;]|\t(?!-?\\d+$)", line) for line in top) and (listed := listed_files(source)):
            labels = read_voc(listed, source, hints)
            whole = listed[0].stem == top[0]
            return labels if whole else labels.noting("this is VOC's list for one class. Reading all of its labels.")
    return _read_tables(files, source, hints)


def _read_folder(folder: Path, hints: Hints) -> Labels:
    if (folder / "labeled-data").is_dir() or folder.name == "labeled-data":
        below = files_below(folder if folder.name == "labeled-data" else folder / "labeled-data", (".csv",))
        if collected := [file for file in below if file.name.lower().startswith("collecteddata")]:
            return _read_tables(collected, folder, hints)
    if (folder / "Annotations").is_dir() and (files := files_below(folder / "Annotations", (".xml",))):
        return read_voc(files, folder, hints, folder / "Annotations")
    files = [f for f in files_below(folder, _SUFFIXES) if f.suffix.lower() != ".txt" or may_hold_labels(f)]
    if any(file.suffix.lower() == ".txt" for file in files) and config_in(folder):
        return read_yolo(folder, hints)

    kinds = defaultdict(list)
    for file in files:
        if CONFIG not in file.name.lower():
            kinds[file.suffix.lower()].append(file)
    if not kinds:
        raise InputError(f"{folder} holds no label files. These formats are read: {_FORMATS}.")
    chosen, *others = sorted(kinds.values(), key=len, reverse=True)
    if others and len(others[0]) == len(chosen):
        raise _several(folder, [chosen[0], others[0][0]])
    labels = _read_files(chosen, folder, hints)
    passed = [file.relative_to(folder) for files in others for file in files]
    return labels.noting(f"reading its {chosen[0].suffix} files, and not {listing(passed, 3)}.") if passed else labels


def _read_files(files: list[Path], folder: Path, hints: Hints) -> Labels:
    """A folder's files with one suffix: a whole data set in one, or one for each image."""
    suffix = files[0].suffix.lower()
    if suffix == ".txt":
        return _read_texts(files, folder, hints)
    if len(files) == 1:
        return read_any(files[0], hints)
    if suffix in (".csv", ".tsv"):
        return _read_tables(files, folder, hints)
    if suffix == ".xml" and any(xml_tag(file) == "annotation" for file in files):
        return read_voc(files, folder, hints)
    if suffix == ".json" and any(is_labelme(read_json(file)) for file in files):
        return from_labelme(((file, read_json(file)) for file in files), folder, hints)
    raise _several(folder, files)


def _several(folder: Path, files: list[Path]) -> InputError:
    names = listing(file.relative_to(folder) for file in files)
    return InputError(f"{folder} holds several sets of labels: {names}. Give the file or folder of one.")
