"""Label files together with their images, and ``convert``."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import mmikl
from mmikl import InputError
from mmikl.annotations.files import IMAGE_SUFFIXES
from mmikl.annotations.options import LabelOptions
from mmikl.cli.lists import spread_lists
from mmikl.core.dicom import SUFFIXES
from mmikl.core.label_files import open_boxes, open_labels, survey_labels
from mmikl.formats.reading import read_labels

TABLE = "image,x1,y1,x2,y2,spacing\na.png,3,4,13,24,2\nb.png,5,6,,,\nb.png,7,8,17,28,\n"


@pytest.fixture
def table(write):
    write("images/a.png", (40, 30))
    write("images/b.png", (50, 60))
    return write("points.csv", TABLE)


def test_every_kind_of_image_is_found_by_its_stem():
    assert set(SUFFIXES) <= set(IMAGE_SUFFIXES)


@pytest.mark.parametrize("name", ["D:\\Study\\SCANS\\A.PNG", "/data/upload/3/0a1b2c3d-a.png", "scans/a"])
def test_a_path_from_elsewhere_is_found(write, name):
    image = write("scans/a.png", (9, 9))
    labels = open_labels(write("points.csv", f"image,x,y\n{name},3,4"), LabelOptions(images=image.parent))
    assert labels.images[0].path == image


def test_the_named_folder_outranks_an_absolute_path(write):
    old, new = write("old/a.png", (9, 9)), write("new/a.png", (9, 9))
    labels = open_labels(write("points.csv", f"image,x,y\n{old},3,4"), LabelOptions(images=new.parent))
    assert labels.images[0].path == new


def test_spacing_outranks_the_files(table):
    assert [image.spacing for image in open_labels(table, LabelOptions()).images] == [2, None]
    assert [image.spacing for image in open_labels(table, LabelOptions(spacing=0.1)).images] == [0.1, 0.1]
    with pytest.raises(InputError, match="--spacing is 0"):
        open_labels(table, LabelOptions(spacing=0))


def test_a_missing_image_stops_training_but_not_a_survey(table, tmp_path):
    (tmp_path / "images/a.png").unlink()
    with pytest.raises(InputError, match="--skip-missing"):
        open_labels(table, LabelOptions())
    assert len(open_labels(table, LabelOptions(skip_missing=True)).images) == 1
    labels, missing = survey_labels(table, LabelOptions())
    assert [(image.size, len(image.instances)) for image in labels.images] == [(None, 1), ((50, 60), 2)]
    assert missing == [tmp_path / "images/a.png"]


def test_fractions_of_a_missing_image_need_its_size(write, found, capsys):
    path = write("set/labels/a.txt", "0 0.5 0.5 1 1")
    assert survey_labels(path, LabelOptions())[0].images == ()
    assert "--missing-size" in capsys.readouterr().err
    assert found(survey_labels(path, LabelOptions(missing_size=(8, 6)))[0])[0][2] == (0, 0, 8, 6)


def test_boxes_for_prediction_are_in_pixels_and_named_from_their_folder(write, found):
    folder = write("shots/a.png", (8, 6)).parent
    write("set/labels/gone.txt", "0 0.5 0.5 1 1 0.5 0.5 2")
    labels = open_boxes(write("set/labels/a.txt", "0 0.5 0.5 1 1 0.5 0.5 2").parent, folder)
    assert (found(labels), labels.keypoints) == ([("a.png", "0", (0, 0, 8, 6), {})], ())


def test_a_folder_is_read_if_it_holds_one_set(table, write, tmp_path):
    coco = mmikl.convert(table, tmp_path / "images/_annotations.coco.json").path
    assert len(open_labels(coco.parent, LabelOptions()).images) == 2
    with pytest.raises(InputError, match="several sets of labels"):
        read_labels(tmp_path)


@pytest.mark.parametrize("words", [["top,tip"], ["top", "tip"], ["names.txt"]])
def test_the_command_takes_names_in_three_ways(table, write, command, monkeypatch, tmp_path, words):
    monkeypatch.chdir(write("names.txt", "top\r\ntip\r\n").parent)
    result = command("convert", "--names", *words, table.name, "--out", "out.json")
    assert (result.status, read_labels(tmp_path / "out.json").keypoints) == (0, ("top", "tip"))
    assert "2 images, 3 instances, 5 labelled points" in result.out and str(tmp_path / "images") in result.out
    assert "1 instance has no box and gets its whole image" in result.err


def test_a_list_of_names_ends_at_the_next_flag():
    assert spread_lists(["--names", "a", "b", "--out", "c"]) == ["--names", "a", "--names", "b", "--out", "c"]


def test_names_do_not_replace_those_of_the_file(write):
    with pytest.raises(InputError, match="--rename"):
        survey_labels(write("a.csv", "image,tip_x,tip_y\na.png,3,4"), LabelOptions(names=["top"]))


@pytest.mark.filterwarnings("ignore:The metainfo config file")
def test_the_stock_datasets_find_every_instance(table, tmp_path):
    from mmdet.datasets import CocoDataset as Boxes
    from mmpose.datasets import CocoDataset as Poses

    result = mmikl.convert(table, tmp_path / "out/coco.json")
    place = dict(ann_file=str(result.path), data_prefix=dict(img=str(result.images)))
    poses, boxes = Poses(**place), Boxes(**place, metainfo=dict(classes=["object"]))
    samples = [poses.get_data_info(index) for index in range(len(poses))]
    assert [sample["bbox"].tolist() for sample in samples] == [[[0, 0, 39, 29]], [[4, 5, 6, 7]], [[7, 8, 17, 28]]]
    assert all(Path(sample["img_path"]).is_file() for sample in samples)
    assert [len(boxes.get_data_info(index)["instances"]) for index in range(len(boxes))] == [1, 2]


@pytest.mark.parametrize(("second", "written"), [("12", [["1"], ["1", "2"]]), ("1", [["pen.1"], ["cup.1"]])])
def test_each_category_is_written_with_its_own_keypoints(write, tmp_path, second, written):
    shapes = "".join(
        f'<skeleton label="{label}">' + "".join(f'<points label="{n}" points="3,4"/>' for n in names) + "</skeleton>"
        for label, names in dict(pen="1", cup=second).items()
    )
    source = write("a.xml", f'<annotations><image name="a.png" width="9" height="9">{shapes}</image></annotations>')
    out = mmikl.convert(source, tmp_path / "out.json").path
    coco = json.loads(out.read_text())
    assert [category["keypoints"] for category in coco["categories"]] == written
    assert [len(entry["keypoints"]) for entry in coco["annotations"]] == [3, 3 * len(second)]
    assert read_labels(out).keypoints == read_labels(source).keypoints


def test_an_image_of_known_size_is_not_opened(table, tmp_path):
    first = mmikl.convert(table, tmp_path / "first.json").path
    (tmp_path / "images/a.png").write_text("not an image")
    second = mmikl.convert(first, tmp_path / "second.json").path
    assert json.loads(second.read_text()) == json.loads(first.read_text())


def test_the_input_is_never_replaced(table, tmp_path):
    coco = mmikl.convert(table, tmp_path / "set/coco.json").path
    (tmp_path / "link.json").symlink_to(coco)
    for source, out in [(coco, coco), (coco.parent, coco), (tmp_path / "link.json", coco), (table, table)]:
        with pytest.raises(InputError, match="Name a new file"):
            mmikl.convert(source, out)


def test_a_failed_write_leaves_the_earlier_file(table, write, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    out = write("out/coco.json", "earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        mmikl.convert(table, out)
    assert [file.read_text() for file in out.parent.iterdir()] == ["earlier"]


def test_convert_loads_no_torch(table, tmp_path):
    code = "import sys, mmikl; mmikl.convert(*sys.argv[1:]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, table, tmp_path / "out.json"]).returncode == 0
