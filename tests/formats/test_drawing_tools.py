"""LabelMe and Label Studio."""

import pytest

from mmikl import InputError
from mmikl.formats.reading import read_labels


def drawing(*shapes, image="..\\img\\a.png"):
    keys = ("label", "shape_type", "points", "group_id")
    return dict(imagePath=image, shapes=[dict(zip(keys, shape, strict=False)) for shape in shapes])


def test_a_point_goes_to_the_polygon_that_encloses_it(read, found):
    """The two triangles have the same box."""
    dog, cat = ("dog", "polygon", [[0, 0], [10, 0], [0, 10]]), ("cat", "polygon", [[10, 10], [10, 0], [0, 10]])
    labels = read("a.json", drawing(dog, cat, ("nose", "point", [[8, 8]]), ("Nose", "point", [[1, 2]])))
    assert [(category, list(points.values())) for _, category, _, points in found(labels)] == [
        ("dog", [(1, 2)]),
        ("cat", [(8, 8)]),
    ]
    assert (len(labels.keypoints), labels.images[0].name) == (1, "../img/a.png")


def test_a_group_outranks_the_place(read, found):
    boxes = ("a", "rectangle", [[9, 9], [0, 0]], 1), ("b", "rectangle", [[20, 20], [30, 30]], 0)
    labels = read("a.json", drawing(*boxes, ("tip", "point", [[5, 5]], 0), image="a.png"))
    assert found(labels) == [("a.png", "b", (20, 20, 10, 10), {"tip": (5, 5)}), ("a.png", "a", (0, 0, 9, 9), {})]


def test_a_point_in_two_boxes_is_reported_until_one_is_ignored(read):
    boxes = ("body", "rectangle", [[0, 0], [9, 9]]), ("face", "rectangle", [[1, 1], [4, 4]])
    content = drawing(*boxes, ("eye", "point", [[2, 2]]))
    assert "leaving out 1 point that lies in several boxes" in read("a.json", content).notes[0]
    assert [list(i.points) for i in read("a.json", content, ignore=["face"]).images[0].instances] == [["eye"], []]


def test_a_folder_of_labelme_files(write, found, tmp_path):
    write("one/a.json", drawing(("ball", "circle", [[5, 5], [8, 9]]), ("x", "line", [[0, 0], [1, 1]]), image="a.png"))
    write("two/a.json", drawing(image="a.png"))
    labels = read_labels(tmp_path)
    assert (found(labels), labels.images[1].name) == ([("one/a.png", "ball", (0, 0, 10, 10), {})], "two/a.png")
    assert any("1 shape of the kind 'line'" in note for note in labels.notes)


SIZE = dict(original_width=200, original_height=100)
NOSE = dict(x=90, y=10, width=0.3, keypointlabels=["nose"])
BODY = dict(x=10, y=20, width=30, height=40, rectanglelabels=["dog"])


def task(*results, image="/data/local-files/?d=pets/my%20dog.png", **more):
    return dict(id=4, data=dict(image=image), annotations=[dict(result=list(results), **more)])


@pytest.mark.parametrize(
    "tie",
    [[dict(id="n", value={}, parentID="b")], [dict(type="relation", from_id="b", to_id="n")]],
    ids=["parent", "relation"],
)
def test_percentages_become_pixels_and_a_point_follows_its_tie(read, found, tie):
    labels = read("a.json", [task(dict(id="n", value=NOSE, **SIZE), dict(id="b", value=BODY, **SIZE), *tie)])
    assert found(labels) == [("pets/my dog.png", "dog", (20, 20, 60, 40), {"nose": (180, 10)})]


def test_a_rectangle_turns_about_its_corner_in_pixels(read, found):
    labels = read("a.json", [task(dict(value=BODY | dict(x=50, rotation=90), **SIZE))])
    assert found(labels)[0][2] == (60, 20, 40, 60)


def test_the_short_export_reads_like_the_full_one(read, found):
    short = [dict(id=4, annotation_id=1, image="a.png", box=[BODY | SIZE])]
    assert found(read("a.json", short)) == found(read("a.json", [task(dict(value=BODY, **SIZE), image="a.png")]))


def test_skipped_tasks_are_not_negatives_and_ground_truth_wins(read, found):
    twice = task(dict(value=BODY, **SIZE), ground_truth=True)
    twice["annotations"].append(dict(result=[dict(value=NOSE, **SIZE)]))
    labels = read("a.json", [twice, task(image="b.png", was_cancelled=True)])
    assert (len(labels.images), labels.categories, len(labels.notes)) == (1, ("dog",), 2)


def test_a_faulty_region_is_named(read):
    with pytest.raises(InputError, match="task 4 region n: 'y' holds 'high'"):
        read("a.json", [task(dict(id="n", value=NOSE | dict(y="high"), **SIZE))])
