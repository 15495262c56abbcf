"""Where labels are written, what is said about it, and what is left after a failure."""

import csv
import json
from collections import UserDict
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary
from xml.etree import ElementTree

import pytest

import mmikl
from mmikl.annotations.options import LabelOptions
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.annotations.skeletons import Skeleton, with_skeletons
from mmikl.core.label_files import open_labels
from mmikl.errors import InputError
from mmikl.formats.reading import read_labels
from mmikl.formats.writing import FORMATS, choose_format, write_labels


def one_image(*instances, name="a.png", size=(80, 60)):
    categories = dict.fromkeys(each.category for each in instances)
    keypoints = dict.fromkeys(point for each in instances for point in each.points)
    return Labels("l", (ImageRecord(name, Path(name), size, instances=instances),), (*categories,), (*keypoints,))


def table(path):
    return list(csv.reader(path.read_text(encoding="utf-8").splitlines()))


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def source(examples, save):
    return save(examples.poses, "coco", "source").path


@pytest.mark.parametrize(
    ("out", "start"), [("o.json", '{"info"'), ("o.CSV", "image,"), ("o.xml", "<?xml"), ("o.tps", "LM=3"), ("o", "{")]
)
def test_the_suffix_tells_the_format(command, source, tmp_path, out, start):
    assert command("convert", source, "--out", tmp_path / out).status == 0
    assert (tmp_path / out).read_text(encoding="utf-8").startswith(start)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("o.txt", "does not say which format"),
        ("o --format slp", "no --format 'slp'. These are written: coco, cvat"),
        ("o.json --format cvat", "ends in .xml, or a folder"),
        ("o.txt --format yolo", "Name a folder"),
        ("source --format yolo", "nothing in a folder is replaced"),
        ("source/annotations/person_keypoints_default.json --format label-studio", "among the inputs"),
    ],
)
def test_a_place_that_would_mislead_or_lose_something_is_refused(command, source, monkeypatch, words, message):
    monkeypatch.chdir(source.parent)
    before = files(source.parent)
    result = command("convert", "source", "--out", *words.split())
    assert result.status == 2 and message in result.err and files(source.parent) == before


@pytest.mark.parametrize("name", ["tps", "deeplabcut"])
def test_boxes_alone_are_refused_by_a_format_of_points(examples, save, tmp_path, name):
    with pytest.raises(InputError, match="holds only keypoints"):
        mmikl.convert(save(examples.boxes, "coco").path, tmp_path / "new", format=name)


def test_a_folder_gets_copies_of_the_images_unless_told_not_to(source, tmp_path, monkeypatch):
    result = mmikl.convert(source, tmp_path / "yolo", format="yolo")
    assert files(result.images) == files(source / "images") == [image.name for image in result.labels.images]
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    result = mmikl.convert(source, ".", format="yolo", labels_only=True)
    assert files(Path()) == ["data.yaml", "labels/=a 1.txt", "labels/b 2.txt", "labels/c 3.txt"]
    assert "look for them in images/" in result.notes[-1]


def test_convert_prints_what_is_lost(command, source, tmp_path):
    result = command("convert", source, "--out", tmp_path / "o.tps")
    assert "TPS cannot hold the boxes of 3 instances: 'annotation 1', 'annotation 2', 'annotation 3'." in result.err
    assert """Read it with --names 'nose,left <ear>,right "ear"'""" in result.err
    assert command("convert", source, "--out", tmp_path / "o.json").err == ""


@pytest.mark.parametrize("name", FORMATS)
def test_an_interrupted_write_leaves_nothing(examples, tmp_path, name):
    def interrupt(image, place):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_labels(examples.poses, tmp_path / "out", choose_format(tmp_path / "out", name), interrupt)
    assert not list(tmp_path.iterdir())


def test_images_get_names_that_are_distinct_and_inside_the_folder(save, tmp_path):
    names = ["a.png", "A.jpg", "../../a.png", "/etc/b.png", "x\ny?.png", ".b.png", "nul.png", "é" * 200 + ".png"]
    (image,) = (labels := one_image(Instance("cat", Box(1, 2, 3, 4)))).images
    written = save(replace(labels, images=tuple(replace(image, name=name) for name in names)), "yolo", "in/out")
    expected = ["a.png", "A_2.jpg", "_2/a.png", "etc/b.png", "x_y_.png", "_b.png", "_nul.png", "é" * 120 + ".png"]
    assert files(written.images) == sorted(expected) and "renaming 5 images" in written.notes[0]
    assert all(name.startswith("in/out/") for name in files(tmp_path))


@pytest.mark.parametrize("name", ["csv", "deeplabcut"])
def test_no_cell_is_a_formula_and_negative_numbers_stay_numbers(save, name):
    points = {"=SUM(A1)": Point(-3.5, 2), "a;=1": Point(4, 5), "@b": Point(6, 7)}
    path = save(one_image(Instance("+cmd|x", points=points), name="-a.png"), name, "o.csv").path
    for delimiter in ",;":
        lines = path.read_text().replace(",", delimiter).splitlines()
        cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == ["-3.5"]
    ((image, instance),) = read_labels(path).instances()
    assert (image.name, instance.points) == ("-a.png", points)


def test_a_table_of_predictions_has_frames_times_tracks_and_scores(examples, save):
    header, first, *_, empty, _, _ = table(save(examples.clip, "csv", "o.csv").path)
    assert list(zip(header, first, strict=True))[:17] == [
        *dict(image="frame_000000.png", video="pen.mp4", frame="0", time="0", image_width="80").items(),
        *{"image_height": "60", "track": "7", "class": '\'=cat "<1>"', "score": "0.75"}.items(),
        *dict(xmin="10", ymin="5", xmax="30", ymax="30", nose_x="20", nose_y="15.5", nose_v="2").items(),
        ("nose_score", "0.5"),
    ]
    assert empty[:4] == ["frame_000002.png", "pen.mp4", "2", "0.08"] and not any(empty[6:])


@pytest.mark.parametrize(
    ("name", "out"), [("coco", "o.json"), ("cvat", "o.xml"), ("csv", "o.csv"), ("deeplabcut", "o")]
)
@pytest.mark.parametrize("videos", [[""], ["a.mp4/", "in/b&.mp4/"]])
def test_tracks_and_empty_frames_come_back(examples, save, name, out, videos):
    frames = tuple(replace(i, name=video + i.name) for video in videos for i in examples.clip.images)
    again = read_labels(save(replace(examples.clip, images=frames), name, out, images=False).path)
    assert len({image.name for image in again.images}) == len(frames)
    for start in range(0, len(frames), 4):
        tracks = [{each.points["nose"].x: each.track for each in i.instances} for i in again.images[start : start + 4]]
        left, right = tracks[0][20], tracks[0][55]
        assert len({left, right, None}) == 3
        assert tracks == [{20: left, 55: right}, {55: right}, {}, {20: left, 55: right}]


def test_a_cvat_track_goes_outside_where_its_subject_is_gone(examples, save):
    boxes = ElementTree.parse(save(examples.clip, "cvat", "o.xml").path).findall("track/box")
    assert [box.get("frame") + box.get("outside") for box in boxes] == ["00", "11", "30", "00", "10", "21", "30"]


def test_deeplabcut_gives_an_ended_tracks_individual_to_a_new_one(examples, save):
    first = examples.clip.images[0]
    stays, passes = first.instances
    frames = (replace(first, name=f"{n}.png", instances=(replace(passes, track=10 + n), stays)) for n in range(50))
    written = save(replace(examples.clip, images=tuple(frames)), "deeplabcut", "o.csv")
    again = [each for _, each in read_labels(written.path).instances()]
    assert len(again) == 100 and len({each.track for each in again}) == 20
    assert len({each.track for each in again if each.points["nose"].x == 20}) == 1
    assert "31 take over the individual" in written.notes[-1]


def test_label_studio_gets_a_models_labels_as_predictions_and_its_config_beside_them(examples, save, tmp_path):
    path = save(examples.clip, "label-studio", "to do.json").path
    assert files(tmp_path) == ["to do.json", "to do.label_config.xml"]
    assert all("annotations" not in task for task in json.loads(path.read_text()))
    again = read_labels(path)
    assert again.images[0].model_labelled and "reading a model's predictions for 4 tasks" in again.notes[0]


@pytest.mark.parametrize("name", ["cvat", "labelme", "csv", "label-studio"])
def test_points_with_no_box_stay_apart_and_take_no_other_objects_box(save, name):
    pigs = [Instance("object", None, {"nose": Point(x, 20), "tail": Point(x + 9, 30)}) for x in (10, 15)]
    out = save(one_image(*pigs, Instance("pen", Box(2, 2, 70, 50))), name).path
    *again, pen = open_labels(out, LabelOptions()).images[0].instances
    for pig, each in zip(pigs, again, strict=True):
        assert each.category == "object" and each.points == {n: pytest.approx(p) for n, p in pig.points.items()}
        assert each.hugs_points if name == "label-studio" else each.box is None
    assert (pen.category, pen.points) == ("pen", {})


@pytest.mark.parametrize("name", ["coco", "cvat", "yolo"])
def test_the_order_of_the_classes_is_kept_with_those_that_are_never_marked(examples, save, name):
    classes = ("zebra", *examples.boxes.categories[::-1])
    assert (
        open_labels(save(replace(examples.boxes, categories=classes), name).path, LabelOptions()).categories == classes
    )


def test_links_and_pairs_come_back_where_the_format_has_them(examples, save):
    cvat, yolo = (open_labels(save(examples.poses, name, name).path, LabelOptions()) for name in ("cvat", "yolo"))
    assert (cvat.skeleton, yolo.flip_pairs) == (examples.poses.skeleton, examples.poses.flip_pairs)


@pytest.mark.parametrize(("name", "first", "second"), [("cvat", "cat", "cup"), ("deeplabcut", "animal", "single")])
def test_different_skeletons_stay_different(save, name, first, second):
    shared = {"tip": Point(5, 6)} if name == "cvat" else {}
    instances = (
        Instance(first, None, shared | {"ear": Point(7, 8)}),
        Instance(second, None, shared | {"rim": Point(9, 9)}),
    )
    labels = with_skeletons(one_image(*instances), {each.category: Skeleton(tuple(each.points)) for each in instances})
    again = open_labels(save(labels, name).path, LabelOptions())
    assert again.own_keypoints == labels.own_keypoints and again.images[0].instances == labels.images[0].instances


def test_yolo_gets_nothing_that_lies_outside_the_image(save):
    cut = Instance("cat", Box(-20, 30, 60, 60), {"nose": Point(-5, 40), "tail": Point(20, 45, 1)})
    written = save(one_image(cut, Instance("cat", Box(90, 0, 5, 5))), "yolo")
    assert (written.path / "labels/a.txt").read_text() == "0 0.25 0.75 0.5 0.5 0 0 0 0.25 0.75 1\n"
    for words in ("cutting 1 box at", "1 point that lies outside", "1 instance whose box has no area inside"):
        assert any(words in note for note in written.notes)


def test_tps_counts_from_the_bottom_and_says_what_it_cannot_place(save):
    labels = one_image(Instance("object", None, {"1": Point(10, 15.5), "2": Point(5, 61)}))
    written = save(replace(labels, images=(replace(labels.images[0], spacing=0.0125),)), "tps", "o.tps")
    assert written.path.read_text() == "LM=2\n10 44.5\n-1 -1\nIMAGE=a.png\nID=0\nSCALE=0.0125\n"
    assert len(written.notes) == 1 and "1 point that lies left of its image or below it" in written.notes[0]


def test_what_cannot_be_written_at_all_is_left_out_aloud_or_refused(save):
    sound, broken = Instance("cat", Box(1, 2, 3, 4)), Instance("cat", Box(1, 2, float("nan"), 4))
    assert "1 instance whose numbers are not finite" in save(one_image(sound, broken), "coco", "o.json").notes[0]
    with pytest.raises(InputError, match=r"no image is left to write.*--missing-size"):
        save(one_image(sound, size=None), "yolo")
    with pytest.raises(InputError, match="control code"):
        save(one_image(sound, name="a\x1b.png"), "cvat", "o.xml")


class Footage:
    """Frames that are made as they are asked for. It counts how many are alive at once."""

    def __init__(self, like):
        self.like, self.alive, self.most = like, WeakValueDictionary(), 0

    def __iter__(self):
        for n in range(30):
            points = UserDict(self.like.instances[0].points)
            self.alive[id(points)], self.most = points, max(self.most, len(self.alive))
            instances = (replace(self.like.instances[0], points=points, track=n),)
            yield replace(self.like, name=f"frame_{n:06}.png", video_frame=n, instances=instances)


@pytest.mark.parametrize("name", FORMATS)
def test_no_writer_holds_the_frames(examples, save, name):
    footage = Footage(examples.clip.images[0])
    save(replace(examples.clip, images=footage), name, images=False)
    assert 0 < footage.most <= 4
