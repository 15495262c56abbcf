"""Finds the parts of a YOLO data set, in Ultralytics' layout or Darknet's, from any one of them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from mmikl.annotations.files import IMAGE_SUFFIXES, files_below, read_lines, read_yaml
from mmikl.errors import InputError, listing

_SPLITS = ("train", "val", "valid", "validation", "test")
_CLASS_LISTS = (".names", "darknet.labels", "classes.txt")
_OTHER_TEXTS = (*_SPLITS, "trainval", "classes", "labels", "names", "requirements")


@dataclass(frozen=True)
class Layout:
    """``settings`` has the keys of Ultralytics' YAML file, and is empty if ``config`` was not found."""

    root: Path
    files: list[Path]
    config: Path | None
    settings: dict[Any, Any]
    #: Whether ``config`` lies above these files and lists other folders.
    borrowed: bool = False

    def image_name(self, file: Path) -> str:
        """With no suffix, since YOLO names none."""
        return _swapped(PurePosixPath(file.relative_to(self.root).as_posix()).with_suffix(""), "labels", "images")


def may_hold_labels(file: Path) -> bool:
    """Whether a text file is not one of those that lie beside the labels. An image may be called ``test`` too."""
    stem = file.stem.lower()
    if stem not in _OTHER_TEXTS and not stem.startswith(("readme", "licen")) and not stem.endswith("list"):
        return True
    with file.open("rb") as opened:
        return re.match(rb"\W*\d+( +[\d.]+){4}", opened.read(200)) is not None


def config_in(folder: Path) -> Path | None:
    files = sorted(file for file in folder.iterdir() if file.name[0] != "." and file.is_file())
    yamls = [file for file in files if file.suffix.lower() in (".yaml", ".yml")]
    usual = [file for file in yamls if file.stem.lower() in ("data", "dataset")]
    found = usual or [file for file in yamls if _names_classes(file)]
    found = found or [file for file in files if file.name.lower().endswith(_CLASS_LISTS)]
    if len(found) > 1:
        raise InputError(f"{folder} has {listing(file.name for file in found)}. Give the one to read as the labels.")
    return found[0] if found else None


def _names_classes(file: Path) -> bool:
    return any(line.startswith(("names:", "kpt_shape:")) for _, line in read_lines(file, "replace"))


def find_layout(path: Path) -> Layout:
    """``path`` is the root, its YAML, ``.data`` or ``.names`` file, a list of images, or one or a folder of labels."""
    path = path.resolve() if ".." in path.parts else path.absolute()
    folder = path if path.is_dir() else path.parent
    if path.is_file() and (path.suffix.lower() != ".txt" or path.name.lower() == "classes.txt"):
        config: Path | None = path
    else:
        config = next(filter(None, map(config_in, [folder, *folder.parents[:2]])), None)
    settings = _settings(config) if config else {}
    if config and path in (config, config.parent):
        roots = [Path(os.path.normpath(config.parent / str(settings.get("path") or "."))), config.parent]
        if (train := Path(str(settings.get("train")))).is_absolute():
            roots += train.parents[1:2]  # above images/train or train/images
        root, places = next(((r, found) for r in roots if (found := _split_folders(r, settings))), (config.parent, []))
        root = Path(os.path.commonpath([root, *places])) if any(root not in p.parents for p in places) else root
        files = sorted({file for place in places or [root] for file in _label_files(place)}, key=str)
    else:
        root = config.parent if config else folder
        files = _label_files(path) if path.is_dir() else _listed(path) or [path]
        places = _split_folders(root, settings)
    borrowed = bool(places) and not any(place in file.parents for file in files for place in places)
    # The images lie beside a folder called labels, so the root is above it.
    root = next((above.parent for above in [root, *root.parents[:1]] if above.name == "labels"), root)
    return Layout(root, files, config, settings, borrowed)


def _settings(config: Path) -> dict[Any, Any]:
    if config.suffix.lower() in (".yaml", ".yml"):
        content = read_yaml(config)
        if not isinstance(content, dict) or not {"names", "nc", "kpt_shape"} & content.keys():
            raise InputError(f"{config} has no 'names', so it is not the file of a YOLO data set. Add them.")
        return {key: value for key, value in content.items() if str(value).lower() != "null"}
    if config.suffix.lower() == ".data":
        entries = {
            key.strip(): value.strip() for _, line in read_lines(config) for key, _, value in [line.partition("=")]
        }
        names = _below(config.parent, entries.get("names", ""))
        if names is None:
            raise InputError(f"{config}: the file after 'names =' is missing. Put it beside this one.")
        config = names
    return {"names": [line for _, line in read_lines(config)]}


def _swapped(path: PurePosixPath, old: str, new: str) -> str:
    """With the last folder called ``old`` replaced, which is how Ultralytics pairs images with labels."""
    return f"/{new}/".join(f"/{path}/".rsplit(f"/{old}/", 1))[1:-1]


def _below(root: Path, name: str, folder: bool = False) -> Path | None:
    """What a path from another machine or working folder names here: the longest end of it that exists."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    places = (root.joinpath(*parts[start:]) for start in range(len(parts)))
    return next((place for place in places if (place.is_dir() if folder else place.is_file())), None)


def _split_folders(root: Path, settings: dict[Any, Any]) -> list[Path]:
    values = [settings.get(split) for split in _SPLITS]
    entries = [str(entry) for value in values if value for entry in (value if isinstance(value, list) else [value])]
    names = [_swapped(PurePosixPath(entry.replace("\\", "/")), "images", "labels") for entry in entries]
    if any(name.endswith(".txt") for name in names):
        return [root / "labels"] if (root / "labels").is_dir() else []
    written = (Path(os.path.normpath(root / name)) for name in names)
    found = (p if p.is_dir() else _below(root, name, folder=True) for name, p in zip(names, written, strict=True))
    return [place for place in found if place]


def _label_files(folder: Path) -> list[Path]:
    texts = files_below(folder, (".txt",))
    in_labels = [file for file in texts if "labels" in file.parts[len(folder.parts) - 1 : -1]]
    return [file for file in in_labels or texts if may_hold_labels(file)]


def _listed(path: Path) -> list[Path]:
    """The label files of a list of images. An image that has none is not labelled."""
    lines = [line.replace("\\", "/") for _, line in read_lines(path)]
    if not lines or not all(line.lower().endswith(IMAGE_SUFFIXES) for line in lines):
        return []
    texts = [PurePosixPath(line.rpartition(".")[0] + ".txt") for line in lines]
    found = [_below(path.parent, _swapped(t, "images", "labels")) or _below(path.parent, str(t)) for t in texts]
    if not any(found):
        raise InputError(f"{path} lists images, but none has a YOLO label file. Give the folder of labels.")
    return list(dict.fromkeys(filter(None, found)))
