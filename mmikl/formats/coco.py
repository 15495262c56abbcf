"""COCO JSON, in and out."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from mmikl.annotations.masks import Mask
from mmikl.annotations.records import CONFIDENT, Box, ImageRecord, Instance, Labels, Point
from mmikl.annotations.skeletons import Skeleton, distinct, numbered, with_skeletons
from mmikl.annotations.values import LARGEST, number, numbers, positive, required, sequence, stated_size
from mmikl.errors import InputError, counted
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import Export, File, Format
from mmikl.formats.composing.text import json_list

_UNREAD = ("foot_kpts", "face_kpts", "lefthand_kpts", "righthand_kpts")


def from_coco(content: dict[str, Any], source: str, ignore: Collection[str] = (), boxes_only: bool = False) -> Labels:
    """Read a parsed COCO file. The skeleton of a category in ``ignore`` does not count."""
    categories = _by_id(content, "categories", source)
    images = _by_id(content, "images", source)
    titles = {key: str(required(entry, "name", f"{source}, category {key}")) for key, entry in categories.items()}
    keypoints = {
        key: () if boxes_only else _keypoint_names(entry, f"{source}, category {key}")
        for key, entry in categories.items()
    }

    instances: dict[str, list[Instance]] = defaultdict(list)
    used, scores, faulty = set(), [], []
    unread: Counter[str] = Counter()
    for position, entry in enumerate(sequence(required(content, "annotations", source), "'annotations'", source)):
        origin = f"annotation {entry.get('id', position) if isinstance(entry, dict) else position}"
        where = f"{source}, {origin}"
        image, category = (str(required(entry, key, where)) for key in ("image_id", "category_id"))
        if image not in images:
            raise InputError(f"{where} is for image {image}, which 'images' does not list.")
        if category not in categories:
            raise InputError(f"{where} is of category {category}, which 'categories' does not list.")
        entry = entry | {"keypoints": None} if boxes_only else entry
        if not keypoints[category] and isinstance(entry.get("keypoints"), list):
            keypoints[category] = numbered(len(entry["keypoints"]) // 3)
        if not entry.get("keypoints") and (score := _optional(entry, "score")) is not None:
            scores.append(score)
            if score < CONFIDENT:
                continue
        unread.update(key for key in _UNREAD if entry.get(key))
        try:
            mask = _mask(entry.get("segmentation"), images[image], where)
        except (InputError, ValueError):  # it costs those who need no masks nothing
            mask = None
            faulty.append(origin)
        instances[image].append(_instance(entry, mask, titles[category], keypoints[category], origin, where))
        used.add(category)

    skeletons: dict[str, Skeleton] = {}
    ignore = set(ignore).difference(*keypoints.values())  # a name that is both means the keypoint
    for key, entry in categories.items():
        if keypoints[key] and key in used and titles[key] not in ignore:
            skeleton = _skeleton(entry, keypoints[key], f"{source}, category {key}")
            if set(skeletons.setdefault(titles[key], skeleton).names) != set(skeleton.names):
                raise InputError(f"{source}: two categories called {titles[key]!r} differ in keypoints. Rename one.")
    records = tuple(_image(entry, instances[key], f"{source}, image {key}") for key, entry in images.items())
    ids = {titles[key]: entry["id"] for key, entry in reversed(categories.items()) if type(entry["id"]) is int}
    labels = with_skeletons(Labels(source, records, tuple(dict.fromkeys(titles.values())), coco_ids=ids), skeletons)
    if unsure := sum(score < CONFIDENT for score in scores):
        labels = labels.noting(f"leaving out {unsure} of {len(scores)} predicted boxes, which score below {CONFIDENT}.")
    neither = "neither polygons nor run lengths of the image's size"
    labels = labels.noting_each(faulty, f"leaving out the 'segmentation' of {{}} annotation[|s], which is {neither}")
    for key, count in unread.items():
        labels = labels.noting(f"not reading the {key!r} of {counted(count, 'annotation[|s]')}.")
    for key in (key for key in used if titles[key] in skeletons and categories[key].get("skeleton")):
        if not skeletons[titles[key]].links:
            labels = labels.noting(f"not drawing the 'skeleton' of {titles[key]!r}, which links points that it lacks.")
    return labels


def _optional(entry: dict[str, Any], key: str) -> float | None:
    """A number, unless the key is missing or another tool uses it for something else."""
    with suppress(InputError):
        return number(entry[key], key, "") if key in entry else None
    return None


def _by_id(content: dict[str, Any], key: str, source: str) -> dict[str, dict[str, Any]]:
    entries = {}
    for position, entry in enumerate(sequence(required(content, key, source), f"'{key}'", source)):
        identifier = str(required(entry, "id", f"{source}, entry {position + 1} of '{key}'"))
        if identifier in entries:
            raise InputError(f"{source}: two of the '{key}' have the id {identifier}. Give each its own.")
        entries[identifier] = entry
    return entries


def _keypoint_names(category: dict[str, Any], where: str) -> tuple[str, ...]:
    return distinct(sequence(category.get("keypoints") or [], "'keypoints'", where), where)


def _skeleton(category: dict[str, Any], names: tuple[str, ...], where: str) -> Skeleton:
    entries = sequence(category.get("skeleton") or [], "'skeleton'", where)
    links = [[int(end) for end in numbers(link, 2, "a link of 'skeleton'", where)] for link in entries]
    first = 0 if any(0 in link for link in links) else 1  # COCO counts from 1, but some tools count from 0
    if not all(0 <= end - first < len(names) for link in links for end in link):
        links = []  # another set's, as CrowdPose has COCO's
    pairs = sequence(category.get("flip_pairs") or [], "'flip_pairs'", where)  # as ``convert`` writes them
    known = [pair for pair in pairs if isinstance(pair, list) and len(pair) == 2 and all(end in names for end in pair)]
    return Skeleton(names, tuple((names[a - first], names[b - first]) for a, b in links), tuple(map(tuple, known)))


def _image(entry: dict[str, Any], instances: list[Instance], where: str) -> ImageRecord:
    name = str(entry.get("file_name") or entry.get("filename") or required(entry, "file_name", where))
    spacing, searched = entry.get("pixel_spacing"), entry.get("searched_for")
    return ImageRecord(
        name=name,
        path=Path(name),
        size=stated_size(entry.get("width"), entry.get("height"), where),
        spacing=None if spacing is None else positive(spacing, "'pixel_spacing'", where),
        instances=tuple(instances),
        coco_id=entry["id"] if type(entry["id"]) is int else None,
        searched=None if searched is None else frozenset(map(str, sequence(searched, "'searched_for'", where))),
        time=_optional(entry, "time"),
    )


def _instance(
    entry: dict[str, Any], mask: Mask | None, category: str, names: tuple[str, ...], origin: str, where: str
) -> Instance:
    flat = sequence(entry.get("keypoints") or [], "'keypoints'", where)
    if flat and len(flat) != 3 * len(names):
        raise InputError(
            f"{where}: 'keypoints' has {counted(flat, 'number[|s]')}, expected {3 * len(names)}: "
            f"x, y and visibility for each of the {len(names)} keypoints that {category!r} names."
        )
    points = {}
    for name, x, y, flag in zip(names, flat[0::3], flat[1::3], flat[2::3], strict=False):
        visibility = flag if flag in (0, 1, 2) else number(flag, f"the visibility of {name!r}", where)
        if visibility > 0:
            if not (type(x) is type(y) is float and -LARGEST < x < LARGEST and -LARGEST < y < LARGEST):
                x, y = number(x, repr(name), where), number(y, repr(name), where)
            points[name] = Point(x, y, 1 if visibility <= 1 else 2)
    if points and (scores := entry.get("keypoint_scores")) and entry.get("model_labelled", True):
        if len(sequence(scores, "'keypoint_scores'", where)) != len(names):
            raise InputError(
                f"{where}: 'keypoint_scores' has {counted(scores, 'entr[y|ies]')} for {len(names)} keypoints."
            )
        for name, score in zip(names, scores, strict=True):
            if name in points and score is not None:
                points[name] = points[name]._replace(score=number(score, f"the score of {name!r}", where))
    box, head_size, area = entry.get("bbox"), entry.get("head_size"), entry.get("area")
    attributes = entry.get("attributes")  # where CVAT puts the track
    track = entry.get("track_id", attributes.get("track_id") if isinstance(attributes, dict) else None)
    given = Box(*numbers(box, 4, "'bbox'", where)) if box else None
    return Instance(
        category=category,
        box=given if given and any(given) else Box.of_mask(mask) if mask else given,
        points=points,
        score=_optional(entry, "score"),
        crowd=bool(number(entry.get("iscrowd") or 0, "'iscrowd'", where)),
        head_size=None if head_size is None else positive(head_size, "'head_size'", where),
        origin=origin,
        area=area if isinstance(area, int | float) and 0 < area < LARGEST else None,
        mask=mask,
        track=track if type(track) is int and track >= 0 else None,
    )


def _mask(segmentation: Any, image: dict[str, Any], where: str) -> Mask | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        height, width = map(int, numbers(segmentation.get("size"), 2, "'size'", where))
        stated = stated_size(image.get("width"), image.get("height"), where)
        if min(width, height) < 1 or stated not in (None, (width, height)):
            raise ValueError("not the size of the image")
        counts = segmentation.get("counts")
        return Mask.of_runs(counts if isinstance(counts, str) else sequence(counts, "'counts'", where), (width, height))
    parts = sequence(segmentation, "'segmentation'", where)
    parts = [sequence(part, "a polygon", where) for part in parts] if isinstance(parts[0], list) else [parts]
    polygons = tuple(tuple(number(value, "a polygon", where) for value in part) for part in parts if len(part) > 4)
    if any(len(part) % 2 for part in parts) or (any(parts) and not polygons):
        raise ValueError("not three or more corners")
    return Mask(polygons) if polygons else None


def to_coco(labels: Labels) -> dict[str, Any]:
    """The labels, or predictions, as a COCO file that the hosts' datasets and labelling tools read.

    Each category has all of the keypoints.
    """
    category_ids = {name: index + 1 for index, name in enumerate(labels.categories)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(labels.images, 1):
        images.append(_image_entry(image, image_id, labels))
        for instance in image.instances:
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category_ids[instance.category]}
            annotations.append(ids | _annotation(instance, labels.keypoints))
    categories = [
        {"id": number, "name": name, **_layout(labels, {point: point for point in labels.keypoints})}
        for name, number in category_ids.items()
    ]
    return {"images": images, "annotations": annotations, "categories": categories}


def labels_text(labels: Labels) -> str:
    """A COCO file that names its images by their whole paths."""
    absolute = tuple(replace(image, name=str(image.path)) for image in labels.images)
    return json.dumps(to_coco(replace(labels, images=absolute)))


def _write(export: Export) -> Iterator[File]:
    """A file in which the stock MMPose and MMDetection datasets find every instance.

    A COCO source keeps its ids, to which results files refer, and its areas, on which OKS depends.
    """
    labels, contents, skeletons = export.labels, export.contents, export.skeletons()
    if 0 < contents.with_ids < contents.images:
        export.remark("numbering the images anew, since some ids are not whole numbers")
    numbers = {name: number for number, name in enumerate(labels.categories, 1)}
    category_ids = labels.coco_ids if labels.coco_ids.keys() >= numbers.keys() else numbers

    def images() -> Iterator[tuple[int | None, ImageRecord]]:
        for count, image in enumerate(export.images(), 1):
            yield image.coco_id if contents.with_ids == contents.images else count, image

    def annotations() -> Iterator[dict[str, Any]]:
        instances = ((image_id, instance) for image_id, image in images() for instance in image.instances)
        for count, (image_id, instance) in enumerate(instances, 1):
            entry = {"id": count, "image_id": image_id, "category_id": category_ids[instance.category]}
            entry |= _annotation(instance, tuple(skeletons.get(instance.category, ())))
            area = instance.area or (instance.mask and instance.mask.area)
            yield {"segmentation": []} | entry | ({"area": area} if area else {})  # CVAT fails with no segmentation

    categories = (
        {"id": category_ids[name], "name": name, **_layout(labels, skeletons.get(name, {}))}
        for name in labels.categories
    )
    # In a folder, CVAT knows the file by its place and name.
    kind = "person_keypoints" if labels.keypoints else "instances"
    file = export.file if export.form.suffix else f"annotations/{kind}_default.json"
    yield file, ['{"info": {}, "categories": ', *json_list(categories), ', "images": ']
    yield file, json_list(_image_entry(image, image_id, labels) for image_id, image in images())
    yield file, chain([', "annotations": '], json_list(annotations()), ["}\n"])


def _image_entry(image: ImageRecord, image_id: int | None, labels: Labels) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": image_id, "file_name": image.name}
    entry |= zip(("width", "height"), image.size or (), strict=False)
    if image.spacing:
        entry["pixel_spacing"] = image.spacing
    if image.video_frame is not None:
        entry |= {"video": image.video, "frame": image.video_frame}
    if image.time is not None:
        entry["time"] = image.time
    if image.searched is not None:
        entry["searched_for"] = [name for name in labels.names if name in image.searched]
    return entry


def _layout(labels: Labels, names: Mapping[str, str]) -> dict[str, Any]:
    """For the keypoints that are the keys of ``names``, which are written as its values."""
    position = {name: index + 1 for index, name in enumerate(names)}
    links = [[position[a], position[b]] for a, b in labels.skeleton if a in names and b in names]
    pairs = [[names[a], names[b]] for a, b in labels.flip_pairs if a in names and b in names]
    layout = {"keypoints": list(names.values()), "skeleton": links} | ({"flip_pairs": pairs} if pairs else {})
    return layout if names else {}


def _annotation(instance: Instance, keypoints: tuple[str, ...]) -> dict[str, Any]:
    entry: dict[str, Any] = {"iscrowd": int(instance.crowd)}
    if instance.box:
        entry |= {"bbox": list(instance.box), "area": instance.box.width * instance.box.height}
    if instance.mask:
        entry["segmentation"] = instance.mask.segmentation
    if instance.track is not None:
        entry["track_id"] = instance.track
    if instance.head_size:
        entry["head_size"] = instance.head_size
    if instance.score is not None:
        entry["score"] = instance.score
    if keypoints:
        points = [instance.points.get(name, Point(0, 0, 0)) for name in keypoints]
        entry["keypoints"] = [value for point in points for value in point[:3]]
        entry["num_keypoints"] = sum(point.visibility > 0 for point in points)
        if any(point.score is not None for point in points):
            entry["keypoint_scores"] = [point.score for point in points]
    return entry


FORMAT = Format("coco", "COCO", _write, set(Part), "annotations/instances_default.json", ".json", needs_boxes=True)
