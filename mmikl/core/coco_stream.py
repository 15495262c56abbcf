"""The COCO form of predictions, made image by image."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.outputs import write_result
from mmikl.formats.coco import to_coco

Entry = dict[str, Any]


def coco_entries(layout: Labels, images: Iterable[ImageRecord]) -> Iterator[tuple[Entry, list[Entry]]]:
    """Each image's entry and its annotations, numbered as in one file."""
    count = 0
    for number, image in enumerate(images, 1):
        coco = to_coco(replace(layout, images=(image,)))
        annotations = [entry | dict(id=count + entry["id"], image_id=number) for entry in coco["annotations"]]
        count += len(annotations)
        yield coco["images"][0] | dict(id=number), annotations


def _text(labels: Labels) -> Iterator[str]:
    bare = (replace(image, instances=()) for image in labels.images)
    lists = {
        "images": (entry for entry, _ in coco_entries(labels, bare)),
        "annotations": (entry for _, own in coco_entries(labels, labels.images) for entry in own),
        "categories": iter(to_coco(replace(labels, images=()))["categories"]),
    }
    for opening, (key, entries) in zip(("{", ", ", ", "), lists.items(), strict=True):
        yield f'{opening}"{key}": ['
        yield from (f"{', ' if at else ''}{json.dumps(entry, allow_nan=False)}" for at, entry in enumerate(entries))
        yield "]"
    yield "}"


def write_coco(labels: Labels, path: Path | None) -> None:
    """What ``json.dumps(to_coco(labels))`` gives, without holding it. With no path, it is printed."""
    if path is None:
        sys.stdout.writelines(_text(labels))
        print()
    else:
        write_result(path, _text(labels))
