"""YOLO, TPS and lists of points, whose coordinates need the image's size."""

import pytest

from mmikl import InputError
from mmikl.annotations.options import LabelOptions
from mmikl.core.label_files import open_labels
from mmikl.formats.reading import read_labels

YAML = "path: /elsewhere\ntrain: ../train/images\nnames: {0: fish}\nkpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\n"
POSE = "0 0.5 0.5 0.2 0.4  0.1 0.2 2  0.3 0.3 0  0.5 0.6 1\n"


@pytest.fixture
def fish(write):
    write("set/train/images/a.1.PNG", (200, 100))
    write("set/train/labels/a.1.txt", POSE)
    write("set/README.dataset.txt", "Fish")
    return write("set/data.yaml", YAML).parent


@pytest.mark.parametrize("place", ["", "data.yaml", "train", "train/labels", "train/labels/a.1.txt"])
def test_any_part_of_a_yolo_set_leads_to_the_rest(fish, found, place):
    labels = open_labels(fish / place, LabelOptions(names="nose,left,right", rename={"left": "port"}))
    assert found(labels) == [("train/images/a.1.PNG", "fish", (80, 30, 40, 40), {"nose": (20, 20), "right": (100, 60)})]
    assert (labels.keypoints, labels.flip_pairs) == (("nose", "port", "right"), (("port", "right"),))


def test_points_with_no_names_are_numbered_with_a_note(fish, capsys):
    assert open_labels(fish, LabelOptions()).keypoints == ("1", "2", "3")
    assert "--names" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"--names has 2 names, but .* 3 points"):
        open_labels(fish, LabelOptions(names=["a", "b"]))


def test_an_image_may_have_the_name_of_a_split(fish, write):
    write("set/train/images/test.png", (9, 9))
    write("set/train/labels/test.txt", POSE)
    assert len(open_labels(fish, LabelOptions()).images) == 2


def test_a_yaml_file_may_lie_far_from_its_images(fish, write):
    far = write("configs/fish/data.yaml", YAML.replace("../train", str(fish / "train")))
    assert open_labels(far, LabelOptions()).images[0].path == fish / "train/images/a.1.PNG"


def test_half_a_pair_is_no_pair(fish):
    assert open_labels(fish, LabelOptions(ignore=["1"])).flip_pairs == (("2", "3"),)
    assert open_labels(fish, LabelOptions(ignore=["2"])).flip_pairs == ()


def test_each_class_may_name_its_own_points(fish, write):
    write("set/data.yaml", "names: [fish, crab]\nkpt_shape: [3, 3]\nkpt_names: {0: [eye, fin, tail], 1: [eye]}")
    write("set/train/labels/a.1.txt", POSE + "1 0.5 0.5 0.1 0.1  0.5 0.5 2  0 0 0  0 0 0")
    assert open_labels(fish, LabelOptions()).keypoints == ("fish.eye", "fish.fin", "fish.tail", "crab.eye")


@pytest.mark.parametrize("place", ["", "obj.data", "train.txt", "obj_train_data"])
def test_darknet(write, found, tmp_path, place):
    write("obj.data", "classes = 2\nnames = data/obj.names\n")
    write("obj.names", "cat\ndog\n")
    write("train.txt", "data/obj_train_data/a.jpg\ndata/obj_train_data/b.jpg\n")
    for name, text in dict(a="1 0.25 0.5 0.5 0.5", b="").items():
        write(f"obj_train_data/{name}.txt", text)
        write(f"obj_train_data/{name}.jpg", (40, 20))
    labels = open_labels(tmp_path / place, LabelOptions())
    assert (found(labels), len(labels.images)) == ([("obj_train_data/a.jpg", "dog", (0, 5, 20, 10), {})], 2)


def test_a_long_line_is_a_pose_or_a_polygon_as_the_user_says(write, found):
    write("set/images/a.png", (10, 10))
    path = write("set/labels/a.txt", "0 0.5 0.5 0.2 0.4 0.1 0.9")
    with pytest.raises(InputError, match=r"line 1 could be .*--names"):
        open_labels(path, LabelOptions())
    assert found(open_labels(path, LabelOptions(names=["tip"])))[0][3] == {"tip": (1, 9)}
    write("set/data.yaml", "names: [leaf]")
    assert found(open_labels(path, LabelOptions())) == [("images/a.png", "leaf", (1, 4, 4, 5), {})]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("train/labels/a.1.txt", POSE + "0 0.5 0.5 0.2 0.4 0.1 0.2 2", "line 2 has 3 numbers after its box"),
        ("train/labels/a.1.txt", "0 50 50 20 40", "line 1 is not in fractions"),
        ("train/labels/a.1.txt", "3" + POSE[1:], "line 1 is of class 3"),
        ("data.yaml", YAML.replace("0, 2, 1", "1, 2, 0"), "'flip_idx' does not swap"),
        ("train/images/a.1.jpg", (200, 100), "could be 'train/images/a.1.PNG', 'train/images/a.1.jpg'"),
    ],
)
def test_faults_in_a_yolo_set(fish, write, file, text, message):
    write(f"set/{file}", text)
    with pytest.raises(InputError, match=message):
        open_labels(fish, LabelOptions())


def test_fractions_never_pass_for_pixels(fish):
    with pytest.raises(InputError, match="mmikl convert"):
        read_labels(fish)


TPS = "LM=2\n10. 30,5\n-1 -1\nCURVES=1\nPOINTS=1\n1 1\nIMAGE=C:\\wings\\A.png\nID=0\nSCALE=0.1\n"


def test_tps_counts_y_from_the_bottom(write, found):
    write("a.png", (60, 100))
    labels = open_labels(write("wings.tps", TPS), LabelOptions())
    assert (found(labels)[0][3], labels.keypoints) == ({"1": (10, 69.5)}, ("1", "2"))
    assert all(any(word in note for note in labels.notes) for word in ("curves", "SCALE", "negative"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TPS.replace("LM=2", "LM=3"), "line 1 says LM=3, but 2"),
        (TPS.replace("LM=", "LM3="), "3D"),
        (TPS + "LM=1\n1 1\n", "line 10: the specimen has no IMAGE"),
    ],
)
def test_faults_in_tps(read, text, message):
    with pytest.raises(InputError, match=message):
        read("wings.tps", text)


def test_a_counted_list_of_fractions(write, found):
    write("pngs/a.png", (200, 100))
    folder = write("marks/a.txt", "2\n0.5 0.25\n0.1 1\n").parent
    labels = open_labels(folder, LabelOptions(images=folder.with_name("pngs")))
    assert found(labels) == [("a.png", "object", None, {"1": (100, 25), "2": (20, 100)})]
