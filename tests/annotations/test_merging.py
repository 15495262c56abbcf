"""Several label files as one set."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmikl import InputError
from mmikl.annotations.merging import merged
from mmikl.annotations.options import LabelOptions
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.cli.lists import spread_lists
from mmikl.core.console import collected_notes
from mmikl.core.label_files import Role, open_labels, open_validation
from mmikl.core.splits import hold_out

A, B, C = Box(0, 0, 10, 10), Box(20, 0, 10, 10), Box(0, 20, 10, 10)


def boxes(source, classes, **images):
    records = (
        ImageRecord(name, Path(name), (40, 40), instances=tuple(Instance(*mark) for mark in marks))
        for name, marks in images.items()
    )
    return Labels(source, tuple(records), tuple(classes.split()))


def points(source, *instances):
    names = tuple(dict.fromkeys(name for _, marks in instances for name in marks))
    each = tuple(Instance("pig", box, {name: Point(*xy) for name, xy in marks.items()}) for box, marks in instances)
    return Labels(source, (ImageRecord("x", Path("x"), (40, 40), instances=each),), ("pig",), names)


def contents(labels):
    return {i.name: (set(i.searched), sorted((x.category, x.box) for x in i.instances)) for i in labels.images}


def test_an_image_is_searched_for_what_its_files_declare():
    both = merged([boxes("a", "helmet", x=[("helmet", A)], y=[]), boxes("b", "vest", x=[("vest", B)], z=[("vest", C)])])
    assert both.categories == ("helmet", "vest")
    assert contents(both) == {
        "x": ({"helmet", "vest"}, [("helmet", A), ("vest", B)]),
        "y": ({"helmet"}, []),
        "z": ({"vest"}, [("vest", C)]),
    }


def test_equal_boxes_count_once_and_else_the_later_file_wins():
    rounded = Box(0.4, 0, 10.3, 10)
    earlier = boxes("a", "helmet vest", x=[("helmet", A), ("helmet", B), ("vest", C)], y=[("helmet", A)])
    both = merged([earlier, boxes("b", "helmet", x=[("helmet", rounded), ("helmet", C)], y=[])])
    assert contents(both)["x"][1] == [("helmet", C), ("helmet", rounded), ("vest", C)]
    assert contents(both)["y"][1] == []
    assert "a and b differ on 2 marks, in 'x', 'y'. Those of b are used" in both.notes[-1]


def test_a_class_that_a_file_only_lists_does_not_erase_another_files_boxes():
    both = merged([boxes("a", "helmet", x=[("helmet", A)]), boxes("b", "helmet vest", x=[], y=[("vest", B)])])
    assert contents(both) == {"x": ({"helmet", "vest"}, [("helmet", A)]), "y": ({"vest"}, [("vest", B)])}
    assert "b lists 'helmet' and marks none" in both.notes[0]


marks = st.lists(st.sampled_from([A, B, C]), min_size=1, unique=True)
files = st.lists(st.dictionaries(st.sampled_from("uvwxyz"), marks, min_size=1), min_size=2, max_size=4)


@given(files, st.integers(0, 9))
def test_files_of_different_classes_lose_no_box_and_no_image_is_on_both_sides(drawn, seed):
    parts = [
        boxes(f"f{k}", f"c{k}", **{name: [(f"c{k}", box) for box in own] for name, own in file.items()})
        for k, file in enumerate(drawn)
    ]
    whole = merged(parts)
    assert sorted((i.name, x.category, x.box) for i, x in whole.instances()) == sorted(
        (i.name, x.category, x.box) for part in parts for i, x in part.instances()
    )
    assert all(i.searched == {f"c{k}" for k, file in enumerate(drawn) if i.name in file} for i in whole.images)
    train, val = hold_out(whole, 0.4, seed)
    names = [image.name for part in (train, val) if part for image in part.images]
    assert sorted(names) == sorted({name for file in drawn for name in file})


def test_keypoints_join_the_instance_whose_box_they_share_or_lie_in():
    left, right = Box(0, 0, 18, 40), Box(20, 0, 20, 40)
    heads = points("a", (left, dict(snout=(9, 9))), (right, dict(snout=(30, 9))))
    tails = points("b", (right, dict(tail=(30, 30), snout=(33, 9))), (None, dict(tail=(9, 30))))
    both = merged([heads, tails])
    assert [(each.box, {name: p[:2] for name, p in each.points.items()}) for _, each in both.instances()] == [
        (left, dict(snout=(9, 9), tail=(9, 30))),
        (right, dict(snout=(33, 9), tail=(30, 30))),
    ]
    assert "differ on 1 mark," in both.notes[-1]


def test_lone_instances_are_one_unless_their_boxes_say_otherwise():
    def count(one, other):
        return len(
            merged([points("a", (one, dict(snout=(5, 5)))), points("b", (other, dict(tail=(25, 5))))])
            .images[0]
            .instances
        )

    assert count(None, None) == 1 and count(Box(0, 0, 40, 40), None) == 1
    assert count(A, B) == 2


def marked_names(labels):
    return [sorted(each.points) for _, each in labels.instances()]


def test_a_single_point_that_two_files_round_differently_counts_once():
    exact = points("a", (None, dict(tail=(5.6, 5.6))), (None, dict(tail=(30.9, 30.9))))
    both = merged([exact, points("b", (None, dict(tail=(30, 30))), (None, dict(tail=(5, 5))))])
    assert [each.points["tail"][:2] for _, each in both.instances()] == [(5, 5), (30, 30)]
    assert len(both.notes) == 1


def test_of_two_points_in_one_box_neither_is_taken_for_its_subject():
    pig = points("a", (Box(0, 0, 40, 40), dict(snout=(9, 9))))
    both = merged([pig, points("b", (None, dict(tail=(5, 30))), (None, dict(tail=(30, 30))))])
    assert marked_names(both) == [["snout"], ["tail"], ["tail"]]


def test_a_point_joins_the_subject_whose_tight_box_it_lies_in_or_just_beside():
    def pigs(*lefts):
        return points("a", *((Box(x, 0, 10, 30), dict(snout=(x, 0), hip=(x + 10, 30))) for x in lefts))

    both = merged([pigs(0, 25), points("b", (None, dict(tail=(30, 32))), (None, dict(tail=(5, 28))))])
    assert [(each.box.x, each.points["tail"].x) for _, each in both.instances()] == [(0, 5), (25, 30)]
    between = merged([pigs(0, 11), points("b", (None, dict(tail=(12, 28))))])
    assert marked_names(between) == [["hip", "snout"], ["hip", "snout"], ["tail"]]


def test_a_shared_box_outranks_the_points_of_another_subject_in_it():
    sow, piglet = (Box(0, 0, 40, 40), dict(snout=(1, 1), hip=(39, 39))), (A, dict(snout=(1, 1), hip=(9, 9)))
    both = merged([points("a", sow, piglet), points("b", (Box(0, 0, 40, 38), dict(tail=(30, 30))))])
    assert marked_names(both) == [["hip", "snout", "tail"], ["hip", "snout"]]


def test_a_crowd_joins_no_subject():
    pig, herd = points("a", (A, dict(snout=(5, 5)))), points("b", (Box(0, 0, 40, 40), dict(tail=(6, 6))))
    herd = herd.with_instances(replace(each, crowd=True) for _, each in herd.instances())
    for files in ([pig, herd], [herd, pig]):
        assert [each.box for _, each in merged(files).instances() if not each.crowd] == [A]


def test_a_box_round_a_part_does_not_replace_the_one_round_its_subject():
    body = points("a", (Box(0, 0, 40, 40), dict(hip=(30, 20), tail=(30, 30))))
    face = points("b", (A, dict(eye=(5, 5))))
    assert [merged(files).images[0].instances[0].box for files in ([body, face], [face, body])] == [(0, 0, 40, 40)] * 2
    closer = points("b", (Box(25, 15, 15, 20), dict(knee=(32, 25))))
    assert merged([body, closer]).images[0].instances[0].box == (25, 15, 15, 20)


def test_lone_subjects_of_two_kinds_are_not_one_if_their_points_lie_apart():
    def kind(name, x):
        file = points(name, (None, dict(nose=(x, 5), tail=(x, 35))))
        return file.with_instances(replace(each, category=name) for _, each in file.instances())

    assert [each.category for _, each in merged([kind("cat", 5), kind("dog", 35)]).instances()] == ["cat", "dog"]
    assert [each.category for _, each in merged([kind("cat", 5), kind("animal", 6)]).instances()] == ["cat"]


def test_instances_that_cannot_be_joined_are_counted_in_a_note():
    heads = points("a", (None, dict(snout=(5, 5))), (None, dict(snout=(30, 5))))
    both = merged([heads, points("b", (None, dict(tail=(5, 30))), (None, dict(tail=(30, 30))))])
    assert marked_names(both) == [["snout"], ["snout"], ["tail"], ["tail"]]
    assert both.notes[-1].startswith("b: 2 instances match none that an earlier file has in the same image, in 'x'.")
    one_more = points("b", (None, dict(snout=(5, 5))), (None, dict(snout=(30, 5))), (None, dict(snout=(18, 30))))
    assert len(merged([heads, one_more]).notes) == 1


def test_two_clips_whose_frames_have_the_same_names_are_not_held_out_frame_by_frame():
    def clip(folder, side):
        names, marks = (f"frame_{number:02}.png" for number in range(50)), (Instance(folder, A),)
        frames = (ImageRecord(name, Path("/data", folder, name), (side, side), instances=marks) for name in names)
        return Labels(folder, tuple(frames), (folder,))

    both = merged([clip("day", 40), clip("night", 60)])
    held = [(image.path.parent.name, int(image.path.stem[-2:])) for image in hold_out(both, 0.1, 0)[1].images]
    assert held == [(held[0][0], held[0][1] + step) for step in range(10)]
    assert [image.name for image in both.images[::50]] == ["day/frame_00.png", "night/frame_00.png"]


def test_keypoints_and_boxes_do_not_mix():
    with pytest.raises(InputError, match="'a' has keypoints and 'b' has none"):
        merged([points("a", (A, dict(snout=(5, 5)))), boxes("b", "vest", x=[("vest", B)])])


@pytest.fixture
def team(tmp_path):
    """Writes a COCO file with one box in each of its images, which are named with their grey levels."""

    def write(folder, name, **images):
        (tmp_path / folder).mkdir()
        for stem, grey in images.items():
            Image.new("L", (40, 40), grey).save(tmp_path / folder / f"{stem}.png")
        coco = dict(
            images=[dict(id=k, file_name=f"{stem}.png") for k, stem in enumerate(images)],
            annotations=[dict(id=k, image_id=k, category_id=1, bbox=A) for k in range(len(images)) if name],
            categories=[dict(id=1, name=name)] if name else [],
        )
        (tmp_path / f"{folder}.json").write_text(json.dumps(coco))
        return tmp_path / f"{folder}.json"

    return write


def test_images_are_one_by_their_pixels_and_never_by_their_names(team, tmp_path):
    paths = [team("a", "helmet", one=1, two=2), team("b", "vest", one=3, copy=2)]
    labels = open_labels(paths, LabelOptions(images=[tmp_path / "a", tmp_path / "b"]))
    found = [(image.path.relative_to(tmp_path).as_posix(), image.names) for image in labels.images]
    assert found == [("a/one.png", {"helmet"}), ("a/two.png", {"helmet", "vest"}), ("b/one.png", {"vest"})]
    with pytest.raises(InputError, match="given 3 times for 2"):
        open_labels(paths, LabelOptions(images=[tmp_path] * 3))


def test_a_name_that_two_files_spell_differently_is_pointed_out(team, tmp_path):
    paths = [team("a", "hard hat", one=1), team("b", "Hard_hat", two=2)]
    with collected_notes(quietly=True) as notes:
        open_labels(paths, LabelOptions(images=[tmp_path / "a", tmp_path / "b"]))
    assert sum("If they are one, pass --rename 'Hard_hat=hard hat'." in text for text in notes) == 1


def test_an_option_can_be_limited_to_one_file(team, tmp_path):
    paths = [team("a", "person", one=1), team("b", "person", two=2)]

    def opened(**options):
        return open_labels(paths, LabelOptions(images=[tmp_path / "a", tmp_path / "b"], **options))

    assert opened(rename={"b.json:person": "worker"}).categories == ("person", "worker")
    assert opened(rename={"b.json:person": "worker", "person": "guest"}).categories == ("guest", "worker")
    assert [len(image.instances) for image in opened(ignore=["a.json:person"]).images] == [0, 1]
    for wrong in ("c.json:person", "a.json:vest", "vest"):
        with pytest.raises(InputError, match="--ignore or --rename names"):
            opened(ignore=[wrong])
    only_first = LabelOptions(rename={"a.json:person": "worker"})
    assert open_validation(paths[1], tmp_path / "b", only_first, Role(others=paths)).categories == ("person",)


def test_names_can_be_given_for_each_file(tmp_path):
    Image.new("L", (40, 40)).save(tmp_path / "x.png")
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("image,x1,y1,x2,y2\nx.png,3,4,13,24\n")
    options = LabelOptions(names=["a.csv:nose", "chin", "b.csv:ear,eye"])
    assert open_labels([tmp_path / "a.csv", tmp_path / "b.csv"], options).keypoints == ("nose", "chin", "ear", "eye")


def test_a_file_with_no_annotations_is_negatives_only_if_they_are_asked_for(team, tmp_path):
    empty, options = team("a", None, one=1), LabelOptions(images=tmp_path / "a")
    with pytest.raises(InputError, match="no annotations"):
        open_labels(empty, options)
    with collected_notes(quietly=True) as notes:
        assert open_labels(empty, options, Role(negatives=["helmet"])).categories == ("helmet",)
    assert "1 image counts as showing no 'helmet'" in notes[0]


def test_a_path_after_a_list_of_names_is_a_label_file(team):
    a, b = map(str, (team("a", "helmet", one=1), team("b", "vest", one=1)))
    assert spread_lists(["train", a, "--ignore", "x", "y", b]) == ["train", a, "--ignore", "x", "--ignore", "y", b]
    assert spread_lists(["train", "--ignore", "x", a]) == ["train", "--ignore", "x", a]
    assert spread_lists(["train", "--val", a, b]) == ["train", "--val", a, b]
    assert spread_lists(["train", a, "--val", a, b]) == ["train", a, "--val", a, "--val", b]
