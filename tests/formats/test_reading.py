import json
from contextlib import suppress
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmikl import InputError
from mmikl.annotations.locating import place_images
from mmikl.annotations.naming import renamed, without
from mmikl.annotations.records import Box, Point
from mmikl.formats.coco import from_coco, to_coco
from mmikl.formats.reading import read_labels

COCO = {
    "images": [
        {"id": "first", "file_name": "a/1.png", "width": 40, "height": 30, "pixel_spacing": 0.5},
        {"id": 0, "file_name": "b\\2.png"},
    ],
    "categories": [{"id": 7, "name": "foot", "keypoints": ["heel", "toe"], "skeleton": [[1, 2]]}],
    "annotations": [
        {"id": 212, "image_id": "first", "category_id": 7, "bbox": [1, 2, 3, 4], "keypoints": [5, 6, 2, 9, 9, 0]},
        {"id": 213, "image_id": 0, "category_id": 7, "keypoints": [0, 0, 1, 7.5, 8, 2], "num_keypoints": 0},
    ],
}


def changed(path, value):
    coco = place = deepcopy(COCO)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return coco


def test_what_mmpose_would_drop_is_read():
    """A string id, a missing box, a stale count and a point at the origin."""
    labels = from_coco(COCO, "feet.json")
    (image, one), (_, two) = labels.instances()
    assert (image.size, image.spacing, one.box, one.points) == ((40, 30), 0.5, Box(1, 2, 3, 4), {"heel": Point(5, 6)})
    assert (two.box, two.points) == (None, {"heel": Point(0, 0, 1), "toe": Point(7.5, 8)})
    assert labels.skeleton == (("heel", "toe"),)


def test_written_labels_read_back_the_same():
    labels = from_coco(COCO, "feet.json")
    assert from_coco(json.loads(json.dumps(to_coco(labels))), "feet.json") == labels


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = tmp_path / "feet.json"
    path.write_text(json.dumps(COCO, indent=1), encoding=encoding, newline="\r\n")
    assert read_labels(path) == from_coco(COCO, str(path))


def test_a_skeleton_may_count_from_zero():
    assert from_coco(changed(("categories", 0, "skeleton"), [[0, 1]]), "f").skeleton == (("heel", "toe"),)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("annotations", 0, "keypoints"), [1, 2, 2, 3, 4], "annotation 212: 'keypoints' has 5 numbers, expected 6"),
        (("annotations", 0, "keypoints", 0), float("nan"), "annotation 212: 'heel' holds 'nan'"),
        (("annotations", 1, "image_id"), 5, "annotation 213 is for image 5"),
        (("annotations", 1, "category_id"), 5, "annotation 213 is of category 5"),
        (("annotations", 0, "bbox"), [1, 2, 3], "'bbox' has 3 numbers"),
        (("images", 1, "id"), "first", "two of the 'images' have the id first"),
        (("images", 0, "pixel_spacing"), 0, "must be above 0"),
        (("categories", 0, "keypoints"), ["toe", "toe"], "lists 'toe' twice"),
        (("categories",), None, "has no 'categories'"),
    ],
)
def test_a_fault_is_named_with_its_record(path, value, message):
    with pytest.raises(InputError, match=message):
        from_coco(changed(path, value), "feet.json")


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, child in children for place in ((*path, key), *places(child, (*path, key)))]


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=4
)


@settings(max_examples=300)
@given(st.sampled_from(places(COCO)), JSON)
def test_any_damage_is_refused_or_loses_no_instance(path, value):
    coco = changed(path, value)
    with suppress(InputError):
        assert len(list(from_coco(coco, "feet.json").instances())) == len(coco["annotations"])


def test_two_skeletons_are_never_merged():
    coco = changed(("annotations", 1, "category_id"), 8)
    coco["categories"].append({"id": 8, "name": "paw", "keypoints": ["toe", "claw"]})
    both = from_coco(coco, "f")
    assert both.keypoints == ("foot.heel", "foot.toe", "paw.toe", "paw.claw")
    assert [list(i.points) for _, i in both.instances()] == [["foot.heel"], ["paw.toe", "paw.claw"]]
    paws = without(from_coco(coco, "f", ignore=["foot"]), ["foot"])
    assert (paws.keypoints, [i.category for _, i in paws.instances()]) == (("toe", "claw"), ["paw"])


def test_renaming_carries_points_and_links_along():
    labels = renamed(from_coco(COCO, "f"), {"heel": "left_heel"})
    assert next(labels.instances())[1].points == {"left_heel": Point(5, 6)}
    assert labels.skeleton == (("left_heel", "toe"),)
    with pytest.raises(InputError, match="two keypoints the name 'toe'"):
        renamed(labels, {"left_heel": "toe"})


@pytest.mark.parametrize("files", [("a/1.png", "b/2.png"), ("images/a/1.png", "images/b/2.png"), ("1.png", "2.png")])
def test_images_are_found_near_the_label_file(tmp_path, files):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    placement = place_images(from_coco(COCO, str(tmp_path / "feet.json")), None)
    labels, missing = placement.present, placement.missing
    assert ([image.path for image in labels.images], missing) == ([tmp_path / file for file in files], [])


def test_a_namesake_does_not_stand_in_for_a_missing_image(tmp_path):
    (tmp_path / "1.png").touch()
    placement = place_images(from_coco(changed(("images", 1, "file_name"), "b/1.png"), "f"), tmp_path)
    labels, missing = placement.present, placement.missing
    assert (labels.images, len(missing)) == ((), 2)


def test_unsure_predicted_boxes_are_left_out_with_a_note():
    scores = 0.9, 0.05, None, "", "high", "0.1"
    boxes = [dict(image_id=1, category_id=1, bbox=[x, 0, 5, 5], score=score) for x, score in enumerate(scores)]
    images, categories = [dict(id=1, file_name="a.png")], [dict(id=1, name="cat")]
    labels = from_coco(dict(images=images, categories=categories, annotations=boxes), "found.json")
    assert [each.box.x for _, each in labels.instances()] == [0, 2, 3, 4]
    assert labels.notes == ("found.json: leaving out 2 of 3 predicted boxes, which score below 0.3.",)
