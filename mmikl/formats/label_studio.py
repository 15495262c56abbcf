"""Label Studio's JSON and JSON-MIN exports, whose coordinates are percentages of the image."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree.ElementTree import Element, SubElement

from mmikl.annotations.files import IMAGE_SUFFIXES
from mmikl.annotations.records import Box, ImageRecord, Labels, Point, Units
from mmikl.annotations.values import number, numbers, required, sequence, stated_size
from mmikl.errors import InputError
from mmikl.formats.composing.contents import Part
from mmikl.formats.composing.export import (
    BOXED_BY_POINTS,
    Export,
    File,
    Format,
    box_adds_nothing,
    box_round_points,
    outlines,
)
from mmikl.formats.composing.text import json_list, xml_text
from mmikl.formats.parsing.collecting import OBJECT, Collector, Hints
from mmikl.formats.parsing.grouping import Marks, Region, instances_of, turned

#: In the name of a labelling config.
CONFIG = "label_config"

# The names of the config's tools, to which every result refers.
_TOOLS = {"RectangleLabels": "box", "PolygonLabels": "mask", "KeyPointLabels": "keypoint"}


def is_task(content: Any) -> bool:
    return isinstance(content, dict) and ("data" in content or "annotation_id" in content)


def from_label_studio(tasks: list[Any], path: Path, hints: Hints) -> Labels:
    collector = Collector(path, hints)
    by_origin: dict[str, dict[str, Any]] = {}
    for position, task in enumerate(tasks, 1):
        if not isinstance(task, dict):
            raise InputError(f"{path}, entry {position} is not a Label Studio task. Export the project again.")
        origin = f"task {task.get('id', position)}"
        if (
            origin in by_origin
            and "data" not in task
            and _image_name(task, origin) == _image_name(by_origin[origin], origin)
        ):
            collector.remark(
                "reading only the last annotation of {} task[|s] with several", origin, once=True
            )  # JSON-MIN
        elif origin in by_origin:
            origin = f"entry {position}"
        by_origin[origin] = task
    unseen = all("data" in task and not (task.get("annotations") or task.get("completions")) for task in tasks)
    for origin, task in by_origin.items():
        results = _predicted(task, origin, collector) if unseen else _results(task, origin, collector)
        if results is None:
            collector.remark("leaving out {} task[ that was|s that were] skipped or not yet labelled", origin)
        else:
            _read_task(_image_name(task.get("data", task), f"{path}, {origin}"), results, origin, collector, unseen)
    return collector.labels()


def _image_name(data: Any, where: str) -> str:
    """The path in a task's address: an upload, a URL, or ``/data/local-files/?d=PATH``."""
    texts = {key: value for key, value in data.items() if isinstance(value, str)} if isinstance(data, dict) else {}
    names = {key: unquote(text.rpartition("?d=")[2].partition("?")[0]) for key, text in texts.items()}
    images = [name for name in names.values() if name.lower().endswith(IMAGE_SUFFIXES)]
    if "image" not in names and len(images) != 1:
        raise InputError(f"{where} names {len(images)} images. Call the labelled one 'image' in the task's data.")
    return names["image"] if "image" in names else images[0]


def _results(task: dict[str, Any], origin: str, collector: Collector) -> list[Any] | None:
    """Those of the annotation that is marked as ground truth, or else of the last one."""
    where = f"{collector.source}, {origin}"
    if "data" not in task:  # JSON-MIN has each tool's values beside the task's data
        return None if task.get("annotation_id") is None or task.get("was_cancelled") else _short_results(task)
    everyone = sequence(task.get("annotations") or task.get("completions") or [], "'annotations'", where)
    done = [each for each in everyone if not (isinstance(each, dict) and each.get("was_cancelled"))]
    if not done:
        return None
    if len(done) > 1:
        collector.remark(
            "reading only the ground truth, or else the last annotation, of {} task[|s] with several", origin
        )
    chosen = next((each for each in done if isinstance(each, dict) and each.get("ground_truth")), done[-1])
    return sequence(required(chosen, "result", where), "'result'", where)


def _predicted(task: dict[str, Any], origin: str, collector: Collector) -> list[Any] | None:
    """Those of the last prediction, for a file in which nobody has annotated anything. An export has only their ids."""
    predictions = task.get("predictions")
    if not (isinstance(predictions, list) and predictions and isinstance(predictions[-1], dict)):
        return None
    collector.remark("no task has an annotation, so reading a model's predictions for {} task[|s]", origin)
    where = f"{collector.source}, {origin}"
    return sequence(required(predictions[-1], "result", where), "'result'", where)


def _short_results(task: dict[str, Any]) -> list[dict[str, Any]]:
    """JSON-MIN has no ids. A shape and the label that a second tool gave it are known by their equal places."""
    results: list[dict[str, Any]] = []
    first_at: dict[tuple[str, int], dict[str, Any]] = {}
    for tool in (tool for tool in task.values() if isinstance(tool, list)):
        seen: Counter[str] = Counter()
        for value in (value for value in tool if isinstance(value, dict)):
            result = value | {"id": len(results) + 1, "value": value}
            if "x" in value or "points" in value:
                place = repr([value.get(key) for key in ("x", "y", "width", "height", "points")])
                seen[place] += 1
                first = first_at.setdefault((place, seen[place]), result)
                if not any(key.endswith("labels") and key in first for key in value):
                    result["id"] = first["id"]
            results.append(result)
    return results


def _read_task(name: str, results: list[Any], task: str, collector: Collector, predicted: bool) -> None:
    size, links = None, []
    drawn_on = {str(r["to_name"]) for r in results if isinstance(r, dict) and "original_width" in r and "to_name" in r}
    if len(drawn_on) > 1:
        raise InputError(
            f"{collector.source}, {task} has regions on {len(drawn_on)} images. Make a task of each image."
        )
    values: dict[str, dict[str, Any]] = {}
    scores: dict[str, float] = {}
    for position, result in enumerate(results, 1):
        where = f"{collector.source}, {task}, result {position}"
        if isinstance(result, dict) and result.get("type") == "relation":
            links.append((str(result.get("from_id")), str(result.get("to_id"))))
            continue
        if not isinstance(value := required(result, "value", where), dict):
            raise InputError(f"{where}: 'value' is not a region. Export the project again.")
        key = str(result.get("id", position))
        values[key] = values.get(key, {}) | value  # a shape and its label may be two results with one id
        if predicted and result.get("score") is not None:
            scores[key] = number(result["score"], "'score'", where)
        size = size or stated_size(result.get("original_width"), result.get("original_height"), where)
        if result.get("parentID"):
            links.append((key, str(result["parentID"])))

    shapes = {key: _shape(value, size, f"{task} region {key}", collector) for key, value in values.items()}
    for key, score in scores.items():
        if isinstance(mark := shapes[key], Marks):
            mark.points = [(label, point._replace(score=score)) for label, point in mark.points]
    _group_parts(links, shapes)
    for a, b in [*links, *((b, a) for a, b in links)]:
        point, region = shapes.get(a), shapes.get(b)
        if isinstance(point, Marks) and isinstance(region, Region) and point.group is None:
            point.group = region.group = region.group or b
    units: Units = "pixels" if size or not any(shapes.values()) else "fractions"
    collector.add(name, instances_of(shapes.values(), collector), size, units)


def _group_parts(links: list[tuple[str, str]], shapes: dict[str, Region | Marks | None]) -> None:
    """A polygon gets one group with the polygons and boxes of its label that it is tied to."""
    regions = {key: shape for key, shape in shapes.items() if isinstance(shape, Region)}
    for a, b in links:
        pair = [regions[key] for key in (a, b) if key in regions]
        if len(pair) == 2 and pair[0].label == pair[1].label and any(region.is_polygon for region in pair):
            groups = {region.group for region in pair} - {None}
            for region in regions.values():
                region.group = a if region in pair or region.group in groups else region.group


def _shape(
    value: dict[str, Any], size: tuple[int, int] | None, origin: str, collector: Collector
) -> Region | Marks | None:
    where = f"{collector.source}, {origin}"
    across, down = (side / 100 for side in size or (1, 1))
    labels = [name for key, names in value.items() if key.endswith("labels") for name in sequence(names, key, where)]
    # A plain rectangle may get its class from a second tool. A taxonomy gives the path to it.
    labels = labels or sequence(value.get("choices") or value.get("taxonomy") or [], "the class", where)
    labels = [name[-1] if isinstance(name, list) and name else name for name in labels]
    label = str(labels[0]).strip() if labels else OBJECT
    if len(labels) > 1:
        collector.remark("reading only the first label of {} region[ that has|s that have] several", origin)
    if value.get("points"):
        corners = [numbers(xy, 2, "a point", where) for xy in sequence(value["points"], "'points'", where)]
        return Region.of_polygon(label, [(x * across, y * down) for x, y in corners], origin)
    if "x" not in value or "radiusX" in value:
        collector.remark(
            "leaving out {} result[|s] other than points, rectangles or polygons",
            origin,
        )
        return None
    x, y = number(value["x"], "'x'", where) * across, number(value.get("y"), "'y'", where) * down
    if "height" not in value:
        if not labels:
            collector.remark("leaving out {} point[ that has|s that have] no label", origin)
        return Marks([(label, Point(x, y))], origin) if labels else None
    width, height = (number(value.get(side), repr(side), where) for side in ("width", "height"))
    degrees = number(value.get("rotation") or 0, "'rotation'", where)
    if degrees and not size:
        raise InputError(f"{where} is rotated, and has no 'original_width'. Export the project again, as JSON.")
    return Region(label, turned(Box(x, y, width * across, height * down), degrees, (x, y)), origin)


def _write(export: Export) -> Iterator[File]:
    """Tasks to import, and their labelling config. What a model has found is a prediction, and not an annotation."""
    config = f"{CONFIG}.xml" if not export.form.suffix else f"{Path(export.file).stem}.{CONFIG}.xml"
    export.remark(f"paste {config} into the project's labelling setup, and serve the images as local files")
    yield config, [xml_text(_config(export))]
    tasks = (_task(number, image, export) for number, image in enumerate(export.images(), 1))
    yield export.file, chain(json_list(tasks), ["\n"])


def _config(export: Export) -> Element:
    labels, view = export.labels, Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    masked = labels.categories if Part.MASKS in export.contents.parts else ()
    for (tag, tool), names in zip(_TOOLS.items(), (labels.categories, masked, labels.keypoints), strict=True):
        if names:
            SubElement(view, tag, name=tool, toName="image").extend(Element("Label", value=name) for name in names)
    for name in labels.categories + labels.keypoints:
        if re.search(r"\$\w", name):
            export.remark("Label Studio takes the $ in {} name[|s] for a variable, so rename [it|them]", name)
    return view


def _task(number: int, image: ImageRecord, export: Export) -> dict[str, Any]:
    folder = export.form.image_folder if export.with_images else ""
    address = "/data/local-files/?d=" + quote(folder + image.name, errors="surrogatepass")
    task = {"id": number, "data": {"image": address}}
    results = list(_task_results(image, export))
    if not export.contents.predicted:
        return task | {"annotations": [{"result": results}]}
    scores = [instance.score or 0 for instance in image.instances]
    score = {"score": sum(scores) / len(scores)} if scores else {}
    return task | {"predictions": [{"model_version": "mmikl", **score, "result": results}]}


def _task_results(image: ImageRecord, export: Export) -> Iterator[dict[str, Any]]:
    """An instance's first region is the parent of its others. Only one that is alone in its image can do without."""
    _, _, width, height = image.frame

    def percent(x: float, y: float) -> list[float]:
        return [round(100 * x / width, 6), round(100 * y / height, 6)]

    for count, instance in enumerate(image.instances, 1):
        box, origin = instance.box, instance.origin or image.name
        if not box and len(image.instances) > 1:
            export.remark(BOXED_BY_POINTS, origin)
            box = box_round_points(instance)
        elif not box and instance.category != OBJECT:
            export.lose("the class of {} instance[ that has|s that have] no box", origin)
        shapes: list[tuple[str, str, dict[str, Any], float | None]] = []
        if box and not box_adds_nothing(instance):
            place = zip(("x", "y", "width", "height"), (*percent(*box[:2]), *percent(*box[2:])), strict=True)
            shapes.append(("RectangleLabels", instance.category, dict(place, rotation=0), instance.score))
        for outline in outlines(instance, image, export):
            polygon = {"points": [percent(x, y) for x, y in outline], "closed": True}
            shapes.append(("PolygonLabels", instance.category, polygon, instance.score))
        for name, point in instance.points.items():
            x, y = percent(point.x, point.y)
            shapes.append(("KeyPointLabels", name, {"x": x, "y": y, "width": 0.5}, point.score))
        if not export.contents.predicted and any(score is not None for *_, score in shapes):
            export.remark("{} model-labelled instance[ goes|s go] with the true ones, and will look like them", origin)
        for position, (tag, name, value, score) in enumerate(shapes):
            yield {
                "id": f"i{count}s{position}",
                **({"parentID": f"i{count}s0"} if position and box else {}),
                **dict(type=tag.lower(), from_name=_TOOLS[tag], to_name="image"),
                **dict(original_width=width, original_height=height, image_rotation=0),
                "value": value | {tag.lower(): [name]},
                **({} if score is None else {"score": score}),
            }


_HOLDS = {Part.BOXES, Part.POINTS, Part.MASKS, Part.SCORES, Part.POINT_SCORES, Part.UNUSED_CLASSES}

FORMAT = Format("label-studio", "Label Studio", _write, _HOLDS, "tasks.json", ".json", needs_sizes=True)
