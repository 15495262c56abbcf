"""The judge of a file is the tool that will open it. Run with ``-m tools``, after installing requirements/tools.txt."""

import json
from dataclasses import replace

import numpy as np
import pytest

pytestmark = pytest.mark.tools


def boxes_of(labels):
    return [[(each.category, tuple(each.box)) for each in image.instances] for image in labels.images]


def places_of(labels, names=None):
    """For each image, (instances, keypoints, 2), with NaN where a point is not labelled."""
    none = (np.nan, np.nan)
    return [
        [[each.points.get(name, none)[:2] for name in names or labels.keypoints] for each in image.instances]
        for image in labels.images
    ]


def overlap(pixels, instance):
    truth = instance.mask.pixels((80, 60))
    return (truth & (pixels > 0)).sum() / (truth | (pixels > 0)).sum()


def in_datumaro(path, kind):
    """The items in the order of their names, and the names of the labels."""
    import datumaro

    data = datumaro.Dataset.import_from(str(path), kind)
    names = [label.name for label in data.categories()[datumaro.AnnotationType.label]]
    return sorted(data, key=lambda item: item.id), names


def of_type(item, name):
    return sorted((each for each in item.annotations if each.type.name == name), key=lambda each: each.id)


@pytest.mark.parametrize(("name", "kind"), [("coco", "coco_instances"), ("cvat", "cvat"), ("voc", "voc_detection")])
def test_datumaro_finds_every_box(examples, save, name, kind):
    items, names = in_datumaro(save(examples.boxes, name).path, kind)
    # Datumaro takes VOC's numbers as they stand, though VOC counts from 1.
    shift = (1, 1, -1, -1) if name == "voc" else 0
    found = [[(names[b.label], tuple(np.subtract(b.get_bbox(), shift))) for b in of_type(i, "bbox")] for i in items]
    assert found == boxes_of(examples.boxes) and all(item.media.has_data for item in items)


@pytest.mark.parametrize(("name", "kind"), [("coco", "coco_instances"), ("cvat", "cvat")])
def test_datumaro_finds_polygons_and_masks(examples, save, name, kind):
    (item, *_), _ = in_datumaro(save(examples.masks, name).path, kind)
    (polygon,), (mask,) = of_type(item, "polygon"), of_type(item, "mask")
    assert polygon.points == [10, 5, 30, 5, 10, 30]
    assert overlap(mask.image, examples.masks.images[0].instances[1]) == 1


def test_datumaro_finds_the_keypoints_of_a_coco_file(examples, save):
    (item, *_), _ = in_datumaro(save(examples.poses, "coco").path, "coco_person_keypoints")
    whole, partly = of_type(item, "points")
    assert whole.points == [20, 15.5, 12, 7, 28, 7]
    assert [[flag.value for flag in each.visibility] for each in (whole, partly)] == [[2, 1, 2], [2, 0, 2]]


def test_datumaro_finds_the_points_of_cvat_skeletons(examples, save):
    """It has no skeletons, and takes their points one by one."""
    (item, *_), names = in_datumaro(save(examples.poses, "cvat").path, "cvat")
    found = [(names[each.label], *each.points, each.attributes["occluded"]) for each in of_type(item, "points")]
    whole = examples.poses.images[0].instances[0].points
    assert found[:3] == [(name, point.x, point.y, point.visibility == 1) for name, point in whole.items()]
    assert [tuple(box.get_bbox()) for box in of_type(item, "bbox")] == [(10, 5, 20, 25), (40, 30, 30, 20)]


def test_datumaro_follows_the_tracks_of_a_cvat_video(examples, save):
    items, _ = in_datumaro(save(examples.clip, "cvat", "pen.xml").path, "cvat")
    shown = [[box for box in of_type(item, "bbox") if not box.attributes["outside"]] for item in items]
    tracks = [{box.x: box.attributes["track_id"] for box in boxes} for boxes in shown]
    left, right = tracks[0][10], tracks[0][40]
    assert left != right and tracks == [{10: left, 40: right}, {40: right}, {}, {10: left, 40: right}]
    assert shown[0][0].attributes["score"] == "0.75"


@pytest.mark.parametrize(("example", "measure"), [("boxes", "bbox"), ("masks", "segm"), ("poses", "keypoints")])
def test_pycocotools_gives_a_file_full_marks_against_itself(examples, save, example, measure):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    labels = getattr(examples, example)
    truth = COCO(save(labels, "coco", "l.json").path)
    results = [
        each | {"score": 1, "segmentation": truth.annToRLE(each) if measure == "segm" else []}
        for each in truth.anns.values()
    ]
    scoring = COCOeval(truth, truth.loadRes(results), measure)
    scoring.params.kpt_oks_sigmas = np.full(3, 0.05)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1) and len(truth.anns) == len(list(labels.instances()))


@pytest.mark.parametrize("example", ["boxes", "masks", "poses", "clip"])
def test_label_studio_accepts_the_config_and_every_task(examples, save, example):
    from label_studio_sdk.label_interface import LabelInterface

    out = save(getattr(examples, example), "label-studio").path
    interface = LabelInterface((out / "label_config.xml").read_text())
    interface.validate()
    tasks = json.loads((out / "tasks.json").read_text())
    validate = interface.validate_prediction if example == "clip" else interface.validate_annotation
    made = [task["predictions" if example == "clip" else "annotations"][0] for task in tasks]
    assert all(interface.validate_task({"data": task["data"]}) for task in tasks) and all(map(validate, made))
    (value,) = (value for key, value in made[0]["result"][0]["value"].items() if key.endswith("labels"))
    value[0] = "not in the config"
    assert not validate(made[0])


def test_label_studios_converter_finds_the_boxes(examples, save, tmp_path):
    from label_studio_sdk.converter import Converter

    out = save(examples.boxes, "label-studio").path
    converter = Converter((out / "label_config.xml").read_text(), str(out), download_resources=False)
    converter.convert_to_coco(str(out / "tasks.json"), str(tmp_path / "back"), is_dir=False)
    coco = json.loads((tmp_path / "back/result.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    found = [(names[each["category_id"]], tuple(np.round(each["bbox"], 3))) for each in coco["annotations"]]
    assert found == [box for boxes in boxes_of(examples.boxes) for box in boxes]


def in_supervision(out, name, masks=False):
    from supervision import DetectionDataset

    paths = {
        "coco": (DetectionDataset.from_coco, "images", "annotations/instances_default.json"),
        "yolo": (DetectionDataset.from_yolo, "images", "labels", "data.yaml"),
        "voc": (DetectionDataset.from_pascal_voc, "JPEGImages", "Annotations"),
        "labelme": (DetectionDataset.from_labelme, "", ""),
    }
    load, *places = paths[name]
    data = load(*(str(out / place) for place in places), force_masks=masks)
    return [data.annotations[path] for path in sorted(data.image_paths)], data.classes


@pytest.mark.parametrize("name", ["coco", "yolo", "voc", "labelme"])
def test_supervision_finds_every_box(examples, save, name):
    images, classes = in_supervision(save(examples.boxes, name).path, name)
    for found, image in zip(images, examples.boxes.images, strict=True):
        assert [classes[index] for index in found.class_id] == [each.category for each in image.instances]
        assert np.allclose(found.xyxy, np.reshape([each.box.corners for each in image.instances], (-1, 4)))


@pytest.mark.parametrize(("name", "ring"), [("coco", 1), ("yolo", 0.75)])
def test_supervision_finds_the_masks(examples, save, name, ring):
    """It draws a polygon a pixel larger than pycocotools does, and YOLO's ring has lost its hole."""
    (found, *_), _ = in_supervision(save(examples.masks, name).path, name, masks=True)
    overlaps = list(map(overlap, found.mask, examples.masks.images[0].instances))
    assert overlaps[0] > 0.85 and overlaps[1] >= ring


def assert_same_points(found, labels):
    names = found.skeleton.node_names
    assert sorted(names) == sorted(labels.keypoints)
    frames = [frame for frame in found.labeled_frames if frame.instances]
    for frame, places in zip(frames, filter(None, places_of(labels, names)), strict=True):
        shown = sorted((each.numpy().tolist() for each in frame.instances), key=np.nansum)
        assert np.allclose(shown, sorted(places, key=np.nansum), atol=1e-3, equal_nan=True)


@pytest.mark.parametrize("animals", [1, 2])
def test_sleap_opens_a_deeplabcut_project(examples, save, animals):
    import sleap_io

    images = tuple(replace(image, instances=image.instances[:animals]) for image in examples.poses.images)
    labels = replace(examples.poses, images=images)
    found = sleap_io.load_dlc_project(str(save(labels, "deeplabcut").path))
    assert_same_points(found, labels)
    assert found.skeleton.edge_names == list(labels.skeleton)


def test_sleap_follows_the_tracks_of_a_deeplabcut_project(examples, save):
    import sleap_io

    found = sleap_io.load_dlc_project(str(save(examples.clip, "deeplabcut").path))
    tracks = [{each["nose"]["xy"][0]: each.track.name for each in frame.instances} for frame in found.labeled_frames]
    both = {20: "individual1", 55: "individual2"}
    assert tracks == [both, {55: "individual2"}, {}, both]


def test_sleap_opens_a_coco_file(examples, save):
    import sleap_io

    out = save(examples.poses, "coco").path
    found = sleap_io.load_coco(str(out / "annotations/person_keypoints_default.json"), str(out / "images"))
    whole, partly = found.labeled_frames[0].instances
    assert found.skeleton.node_names == list(examples.poses.keypoints)
    assert whole.numpy(invisible_as_nan=False).tolist() == [[20, 15.5], [12, 7], [28, 7]]
    assert np.allclose(partly.numpy(), places_of(examples.poses)[0][1], equal_nan=True)


def test_sleap_opens_yolo_poses(examples, save):
    from sleap_io import Skeleton
    from sleap_io.io.ultralytics import parse_data_yaml, parse_label_file

    out = save(examples.poses, "yolo").path
    assert parse_data_yaml(out / "data.yaml")["kpt_shape"] == [3, 3]
    (instance,), *_ = parse_label_file(out / "labels/b 2.txt", Skeleton(list(examples.poses.keypoints)), (60, 80))
    assert np.allclose(instance.numpy(), places_of(examples.poses)[1][0], atol=1e-3, equal_nan=True)
