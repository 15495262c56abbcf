"""Ways in which the labelling tools write files that are easy to misread."""

import pytest

from mmikl import InputError
from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.reading import read_as_stored

ROW = "0 0.5 0.5 0.2 0.2\n"
RECTANGLE = dict(x=10, y=10, width=20, height=20)


def noted(labels, text):
    return any(text in note for note in labels.notes)


def test_a_cvat_project_numbers_frames_through_its_tasks(read):
    box = '<box frame="{}" outside="0" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    tracks = (f'<track label="cat" task_id="{n}" subset="default">{box.format(2 * n)}</track>' for n in (0, 1))
    labels = read("a.xml", f"<annotations>{''.join(tracks)}</annotations>")
    assert [image.name for image in labels.images] == ["default/frame_000000", "default/frame_000002"]


def test_coco_extras_are_pointed_out_and_a_foreign_skeleton_stops_nothing(read):
    category = dict(id=1, name="person", keypoints=["nose", "neck"], skeleton=[[1, 2], [16, 14]])
    person = dict(image_id=1, category_id=1, keypoints=[5, 5, 2] * 2, foot_kpts=[9, 80, 2] * 6)
    labels = read("a.json", dict(images=[dict(id=1, file_name="a.jpg")], categories=[category], annotations=[person]))
    assert labels.skeleton == () and noted(labels, "'foot_kpts' of 1") and noted(labels, "'skeleton' of 'person'")


def test_an_images_size_in_a_table_makes_no_box(read, found):
    assert found(read("a.csv", "filename,width,height,label,x,y\na.jpg,200,100,nose,50,40")) == [
        ("a.jpg", "object", None, {"nose": (50, 40)})
    ]
    assert noted(read("b.csv", "image,label,x,y,width,height\na.jpg,cat,5,4,20,10"), "1 row for a box")
    with pytest.raises(InputError, match="line 2 is no box"):
        read("c.csv", "image,species,x1,y1,x2,y2\na.jpg,cod,150,30,20,60")


@pytest.mark.parametrize(
    ("text", "image", "category"),
    [
        (" ,Label,X,Y\n1,wings:a.jpg,10,10", "a.jpg", "object"),
        ("image,name,x,y\nC:\\data\\a.jpg,nose,10,10", "C:/data/a.jpg", "object"),
        ("Scorer;Anna;;\nimage;keypoint;x;y\na.jpg;nose;10,5;20,5", "a.jpg", "object"),
        ("label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,1,2,30,40,a.jpg", "a.jpg", "cat"),
    ],
)
def test_tables_from_other_tools(read, found, text, image, category):
    assert found(read("a.csv", text))[0][:2] == (image, category)


def test_yolo_splits_may_lie_outside_the_root(read, write):
    write("d1/labels/train/a.txt", ROW)
    write("d2/labels/train/b.txt", ROW)
    labels = read("d1/data.yaml", "train: [images/train, ../d2/images/train]\nnames: [cat]")
    assert [image.name for image in labels.images] == ["d1/images/train/a", "d2/images/train/b"]


def test_names_from_another_yolo_set_are_pointed_out_and_give_way(write):
    write("data.yaml", "train: old/images\nnames: [person]")
    old, new = (write(f"{name}/labels/a.txt", ROW).parent for name in ("old", "new"))
    assert noted(read_as_stored(new, Hints()), "lists other folders") and not read_as_stored(old, Hints()).notes
    assert read_as_stored(new, Hints(names=["helmet"])).categories == ("helmet",)


def test_darknets_list_of_images_is_no_label_file(read, write):
    write("train_list.txt", "data/obj/a.jpg\n")
    write("obj/a.txt", ROW)
    assert [image.name for image in read("obj.names", "cat").images] == ["obj/a"]


def studio(*results):
    entries = [dict(id=key, to_name=on, original_width=200, original_height=100, value=v) for key, on, v in results]
    return [dict(data=dict(image="a.jpg"), annotations=[dict(result=entries)])]


def test_label_studio_takes_a_class_from_a_second_tool(read):
    results = [("r", "image", RECTANGLE), ("r", "image", dict(taxonomy=[["animal", "cat"]]))]
    assert read("a.json", studio(*results, ("s", "image", RECTANGLE | dict(choices=["dog"])))).categories == (
        "cat",
        "dog",
    )
    with pytest.raises(InputError, match="regions on 2 images"):
        read("b.json", studio(("r", "image", RECTANGLE), ("s", "image2", RECTANGLE)))


def test_json_min_has_a_row_for_each_annotator(read):
    rows = [dict(id=1, image="a.jpg", annotation_id=n, label=[RECTANGLE | dict(labels=[n])]) for n in ("cat", "dog")]
    assert read("a.json", rows).categories == ("dog",)


def test_labelme_polygons_of_one_group_are_one_object(read, found):
    parts = [dict(label="sofa", group_id=0, points=[[x, 0], [x + 50, 0], [x + 50, 40]]) for x in (0, 120)]
    assert found(read("a.json", dict(shapes=parts, imagePath="a.jpg"))) == [("a.jpg", "sofa", (0, 0, 170, 40), {})]


def test_a_tps_specimen_may_name_its_image_by_id(read):
    assert read("a.tps", "LM=1\n10 10\nID=wing.jpg").images[0].name == "wing.jpg"
