"""Files whose numbers, names or layout are not what they seem. Each is read right, or its fault is named."""

import json

import pytest

import mmikl
from mmikl import InputError
from mmikl.annotations.options import LabelOptions
from mmikl.core.console import collected_notes
from mmikl.core.label_files import open_labels, open_validation


@pytest.fixture
def opened(write):
    """Opens a label file whose images, of 100x50, are ``a.png`` and ``b.png``. Gives the labels and all notes."""

    def open_file(name, content, **options):
        for image in ("a.png", "b.png"):
            write(f"set/{image}", (100, 50))
        with collected_notes(quietly=True) as notes:
            return open_labels(write(f"set/{name}", content), LabelOptions(**options)), " ".join(notes)

    return open_file


def coco(*annotations, name="cat", **category):
    entries = [dict(id=number, image_id=7, category_id=3) | each for number, each in enumerate(annotations, 1)]
    images = [dict(id=7, file_name="a.png", width=100, height=50)]
    return dict(images=images, annotations=entries, categories=[dict(id=3, name=name, **category)])


def voc(*corners, size=(100, 50)):
    box = "".join(
        f"<{key}>{value}</{key}>" for key, value in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{stated}<object><name>cat</name><bndbox>{box}</bndbox></object></annotation>"


def cvat(*shapes):
    return f'<annotations><image name="a.png" width="100" height="50">{"".join(shapes)}</image></annotations>'


def labelme(*shapes):
    return dict(imagePath="a.png", shapes=[dict(label="cat", shape_type=kind, points=xys) for kind, xys in shapes])


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("l.json", coco(dict(bbox=[0.1, 0.2, 0.4, 0.6])), "fractions"),
        ("a.xml", voc(0.1, 0.2, 0.5, 0.8), "fractions"),
        ("l.xml", cvat('<box label="cat" xtl="0.1" ytl="0.2" xbr="0.5" ybr="0.8"/>'), "fractions"),
        ("a.json", labelme(("rectangle", [[0.1, 0.2], [0.5, 0.8]])), "fractions"),
        ("l.json", coco(dict(bbox=[50, 40, -40, -30])), "swapped corners"),
        ("a.xml", voc(50, 11, 11, 40), "swapped corners"),
        ("l.csv", "image,class,xmin,ymin,xmax,ymax\na.png,cat,50,40,10,10", "swapped corners"),
        ("l.csv", "image,class,x_center,y_center,width,height\na.png,cat,30,25,40,30", "row for a box"),
        ("l.csv", "image,class,xmin,ymin,xmax,ymax,width,height\na.png,cat,10,10,50,40,40,30", ""),
        ("l.json", coco(dict(bbox=[10, 10, 40, 30]), dict(bbox=[10, 10, 40, 30])), "1 instance that repeats"),
        ("l.json", coco(dict(bbox=[10, 10, 40, 30]), dict(bbox=[0, 0, 0, 0])), "leaving out 1 box with no area"),
        ("l.json", coco(dict(segmentation=[[10, 10, 20, 10, 20, 20], [40, 30, 50, 40, 40, 40]])), ""),
        ("a.json", labelme(("oriented_rectangle", [[20, 10], [50, 30], [40, 40], [10, 20]])), "box round it"),
    ],
)
def test_one_box_however_it_is_written(opened, found, name, content, note):
    labels, notes = opened(name, content)
    assert found(labels) == [("a.png", "cat", (10, 10, 40, 30), {})] and note in notes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.json", coco(dict(bbox=[0] * 4, keypoints=[60, 30, 2, 0, 0, 2]), keypoints=["tip", "top"])),
        ("l.json", coco(dict(bbox=[-1] * 4, keypoints=[0.6, 0.6, 2, -1, -1, 1]), keypoints=["tip", "top"])),
        ("l.csv", "image,landmark,x_coord,y_coord\na.png,tip,60,30\na.png,top,0,0"),
        ("l.csv", "image,label,pos_x,pos_y,x_mm,y_mm\na.png,tip,60,30,6,3\na.png,top,0,0,0,0"),
        ("l.csv", "image,point,x,y\n,,px,px\na.png,tip,60,30\na.png,top,0,0"),
        ("l.csv", "scorer,m,m,m,m\nbodyparts,tip,tip,top,top\ncoords,x,y,x,y\na.png,60,30,0,0"),
    ],
)
def test_placeholders_are_no_points_and_no_boxes(opened, found, name, content):
    labels, notes = opened(name, content)
    assert found(labels)[0][2:] == (None, {"tip": (60, 30)}) and "1 point at 0, 0" in notes


@pytest.mark.parametrize(
    ("annotations", "doubt"),
    [
        ([dict(bbox=[60, 30, 90, 45])], "were two corners"),
        ([dict(bbox=[80, 40, 30, 16])], "were a centre and a size"),
        ([dict(keypoints=[30, 90, 2])], "1 point lies outside its image"),
        ([dict(keypoints=[x, 5, 2]) for x in (5, 10, 15, 20)], "top left 20%"),
        ([dict(bbox=[10, 10, 40, 30]), dict(bbox=[0.1, 0.2, 0.4, 0.6])], "1 instance looks like fractions"),
        ([dict(bbox=[10, 10, 40, 30])], ""),
    ],
)
def test_numbers_that_do_not_fit_the_image_are_pointed_out(opened, annotations, doubt):
    notes = opened("l.json", coco(*annotations))[1]
    assert doubt in notes and bool(doubt) == bool(notes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,50,25,cat,5,5,9,9", "labelled at 50x25"),
        ("l.csv", "image,tip_x,tip_y,image_width,image_height\na.png,5,5,50,25", "labelled at 50x25"),
        ("a.xml", voc(5, 5, 9, 9, size=(50, 100)), "labelled at 50x100"),
        ("l.json", coco(dict(bbox=[5, 5, 30, 30], keypoints=[0.5, 0.5, 2])), "what they are fractions of"),
        ("l.csv", "image,point,X (mm),Y (mm)\na.png,tip,3,4", "coordinates in mm"),
        ("l.csv", "image,point,x,y\n,,(mm),(mm)\na.png,tip,3,4", "line 2 gives units other than pixels"),
        ("l.csv", "track,frame_idx,tip.x,tip.y\n,0,3,4", "frame numbers of a video"),
        ("l.csv", "image,class,x1,y1,x2,y2\na.png,cat,5,5,9,9\nb.png,,5,5,9,9", "line 3: the class is empty"),
        ("l.json", coco(dict(bbox=[5, 5, 9, 9]), name=" "), "'annotation 1' has an empty name"),
        ("l.json", coco(dict(keypoints=[5, 5, 2] * 2), keypoints=["tip", ""]), "keypoint 2 has an empty name"),
    ],
)
def test_convert_refuses_what_is_wrong_or_in_doubt(write, tmp_path, name, content, message):
    for image in ("a.png", "b.png"):
        write(image, (100, 50))
    with pytest.raises(InputError, match=message):
        mmikl.convert(write(name, content), tmp_path / "out.json")


def track(frames, task="0"):
    boxes = "".join(f'<box frame="{frame}" xtl="5" ytl="5" xbr="40" ybr="40"/>' for frame in frames)
    return f'<track label="cat" task_id="{task}">{boxes}</track>'


def video_task(number, start, stop, step=1):
    frames = f"<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>"
    return f"<task><id>{number}</id><name>t</name>{frames}<frame_filter>step={step}</frame_filter></task>"


def test_a_videos_empty_frames_are_negatives_if_they_were_exported(opened, write):
    for frame in (10, 15, 20):
        write(f"set/images/frame_{frame:06}.PNG", (100, 50))
    labels, notes = opened("l.xml", f"<annotations><meta>{video_task(0, 10, 25, 5)}</meta>{track([15])}</annotations>")
    assert {image.name[10:12]: len(image.instances) for image in labels.images} == {"10": 0, "15": 1, "20": 0}
    assert "1 frame with no shape and no image" in notes


def test_a_projects_empty_frames_are_negatives_only_in_tasks_that_have_a_track(read):
    tasks = "".join(video_task(number, 0, 1) for number in range(3))
    labels = read("l.xml", f"<annotations><meta>{tasks}</meta>{track([0])}{track([5], task=2)}</annotations>")
    assert [(image.name[-1], len(image.instances)) for image in labels.images] == [
        ("0", 1),
        ("1", 0),
        ("4", 0),
        ("5", 1),
    ]
    assert "leaving out 2 frames that have no shape" in labels.notes[0]


def test_json_min_joins_a_shape_to_its_label_and_tells_unlabelled_from_empty(opened, found):
    place = dict(x=10, y=20, width=40, height=60, original_width=100, original_height=50)
    tasks = [
        dict(id=1, image="a.png", annotation_id=1, rect=[place], label=[place | dict(labels=["cat"])]),
        dict(id=2, image="b.png", annotation_id=2),
        dict(id=3, image="c.png", annotation_id=None),
    ]
    labels, notes = opened("l.json", tasks)
    assert found(labels) == [("a.png", "cat", (10, 10, 40, 30), {})]
    assert len(labels.images) == 2 and "leaving out 1 task that" in notes


def test_an_object_in_two_parts_is_one(opened, found):
    parts = [[[10, 10], [20, 10], [20, 40]], [[40, 10], [50, 10], [50, 40]]]
    texts = (";".join(f"{x},{y}" for x, y in part) for part in parts)
    results = [dict(id=n, value=dict(points=[[x, 2 * y] for x, y in parts[n]], labels=["cat"])) for n in (0, 1)]
    tied = dict(result=[*results, dict(type="relation", from_id=0, to_id=1)])
    for name, content in {
        "l.xml": cvat(*(f'<polygon label="cat" group_id="1" points="{text}"/>' for text in texts)),
        "l.json": [dict(data=dict(image="a.png"), annotations=[tied])],
    }.items():
        assert found(opened(name, content)[0]) == [("a.png", "cat", (10, 10, 40, 30), {})]


def test_entries_that_name_one_file_are_one_image(opened):
    content = coco(dict(bbox=[5, 5, 40, 40]), dict(image_id=8, bbox=[50, 5, 40, 40]))
    content["images"].append(content["images"][0] | dict(id=8, file_name="./a.png"))
    labels, notes = opened("l.json", content)
    assert [len(image.instances) for image in labels.images] == [2] and "the same file" in notes


def test_yolo_keeps_names_as_typed_and_counts_images_with_no_label_file(opened, write):
    write("set/a.txt", "".join(f"{index} 0.5 0.5 0.5 0.5\n" for index in range(5)))
    labels, notes = opened("data.yaml", "path: null\nkpt_shape: ~\nnames: [no, Yes, null, 007, 1.10]")
    assert labels.categories == ("no", "Yes", "null", "007", "1.10") and "not using 1 image that" in notes


def test_names_that_look_alike_are_pointed_out_and_can_be_merged(opened, found):
    points = dict(keypoints=[60, 30, 2, 0, 0, 0]), dict(keypoints=[0, 0, 0, 70, 40, 2])
    content = coco(*points, keypoints=["left ear", "Left_ear "])
    assert "pass --rename 'Left_ear=left ear'" in opened("l.json", content)[1]
    labels, notes = opened("l.json", content, rename={"Left_ear ": "left ear"})
    assert [each[3] for each in found(labels)] == [{"left ear": (60, 30)}, {"left ear": (70, 40)}]
    assert "look alike" not in notes


def test_names_lose_their_stray_spaces_and_get_composed_accents(opened):
    assert opened("l.json", coco(dict(bbox=[5, 5, 40, 40]), name=" e\u0301pi\xa0ne"))[0].categories == ("\xe9pi ne",)
    rows = "a.png,left\xa0 ear\u200b,60,30\nb.png,left ear,60,30"
    assert opened("l.csv", f"image,point,x,y\n{rows}")[0].keypoints == ("left ear",)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.json", coco(dict(keypoints=[9, 9, 2, 60, 30, 2]), name="a", keypoints=["a", "b"])),
        ("l.csv", "image,class,a_x,a_y,b_x,b_y\na.png,a,9,9,60,30"),
    ],
)
def test_a_name_that_a_keypoint_and_its_category_share_means_the_keypoint(opened, found, name, content):
    assert found(opened(name, content, ignore=["a"])[0]) == [("a.png", "a", None, {"b": (60, 30)})]
    assert found(opened(name, content, rename=dict(a="c"))[0])[0][1::2] == ("a", {"c": (9, 9), "b": (60, 30)})


def test_a_category_does_not_mark_the_keypoint_of_its_name(opened):
    content = coco(dict(keypoints=[0, 0, 0, 60, 30, 2]), dict(bbox=[5, 5, 9, 9]), name="a", keypoints=["a", "b"])
    labels = opened("l.json", content)[0]
    assert (labels.labelled_names, labels.images[0].names) == (("b",), {"b"})


@pytest.mark.parametrize(
    ("labels", "named", "image", "given"),
    [
        ("labels.json", "a.png", "data/a.png", None),
        ("annotations/instances_val2017.json", "a.png", "val2017/a.png", None),
        ("annotations/instances_default.json", "a.png", "images/default/a.png", None),
        ("annotations/person_keypoints_Train.json", "a.png", "images/Train/a.png", "images"),
        ("export.json", "/data/upload/3/0a1b2c3d-my_shelf_1.png", "photos/my shelf (1).png", "photos"),
        ("export.json", "http://host/my%20shelf.png", "images/my shelf.png", None),
    ],
)
def test_images_are_found_where_tools_put_them(write, tmp_path, labels, named, image, given):
    content = coco(dict(bbox=[5, 5, 40, 40]))
    content["images"][0]["file_name"] = named
    write("set/train2017/a.png", (9, 9))
    path, options = write(f"set/{image}", (100, 50)), LabelOptions(images=given and tmp_path / "set" / given)
    assert open_labels(write(f"set/{labels}", content), options).images[0].path == path


def test_each_splits_table_has_its_images_beside_it(write, tmp_path):
    images = [write(f"{split}/a.png", (100, 50)) for split in ("train", "valid")]
    for split in ("train", "valid"):
        write(f"{split}/_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\na.png,cat,5,5,40,40")
    assert [image.path for image in open_labels(tmp_path, LabelOptions()).images] == images


def test_the_message_on_missing_images_shows_the_place_and_repeats_no_advice(write, tmp_path):
    labels, folder = write("l.json", coco(dict(bbox=[5, 5, 40, 40]))), write("photos/b.png", (9, 9)).parent
    with pytest.raises(InputError, match=r"sought in '\S+/photos'. Check that --images is"):
        open_labels(labels, LabelOptions(images=folder))
    with pytest.raises(InputError, match=f"sought in '{tmp_path}'.* Name their folder with --val-images"):
        open_validation(labels, None, LabelOptions())
    with pytest.raises(InputError, match=r"is a video.*ffmpeg -i"):
        open_labels(labels, LabelOptions(images=write("clip.mp4", "")))


def test_vocs_list_for_one_class(opened, write, found):
    write("set/Annotations/a.xml", voc(11, 11, 50, 40))
    write("set/Annotations/b.xml", "<annotation/>")
    labels, notes = opened("ImageSets/Main/cat_train.txt", "a  1\nb -1\n")
    assert (found(labels), len(labels.images)) == ([("a.png", "cat", (10, 10, 40, 30), {})], 2) and "one class" in notes


def test_only_the_names_in_a_tps_file_must_be_utf8(write, tmp_path):
    write("a.png", (100, 50))
    (path := tmp_path / "l.tps").write_text("LM=1\n60 20\nIMAGE=a.png\nCOMMENT=Flügel", encoding="cp1252")
    assert open_labels(path, LabelOptions()).images[0].instances[0].points["1"][:2] == (60, 30)
    path.write_text("LM=1\n60 20\nIMAGE=Flügel.png", encoding="cp1252")
    with pytest.raises(InputError, match="line 3 is not UTF-8"):
        open_labels(path, LabelOptions())


def test_convert_keeps_ids_and_areas_and_writes_what_cvat_needs(write, tmp_path):
    source = write("in.json", coco(dict(bbox=[5, 5, 40, 40], area=900)))
    written = json.loads(mmikl.convert(source, tmp_path / "out.json").path.read_text())
    assert (written["images"][0]["id"], written["categories"][0]["id"]) == (7, 3)
    assert dict(image_id=7, category_id=3, area=900, segmentation=[]).items() <= written["annotations"][0].items()


@pytest.mark.parametrize(
    "words",
    [
        ["convert", "l.json", "--out"],
        ["eval", "m", "l.json", "--json"],
        ["predict", "m", "a.png", "--boxes", "l.json", "--json"],
    ],
)
@pytest.mark.parametrize(
    ("out", "message"),
    [("o.png", "ends in .json"), ("m/mmikl.json", "part of a model"), ("l.json", "among the inputs")],
)
def test_json_goes_under_no_other_suffix_and_replaces_nothing_that_is_needed(
    write, command, monkeypatch, words, out, message
):
    monkeypatch.chdir(write("l.json", "labels").parent)
    manifest = write("m/mmikl.json", "manifest")
    result = command(*words, out)
    assert result.status == 2 and message in result.err and manifest.read_text() == "manifest"
