"""Plain CSV and DeepLabCut's."""

import pytest

from mmikl import InputError
from mmikl.formats.reading import read_labels

LONG = "image,landmark,x,y\nxr/a.png,sella,1234.5,2.125\nxr/a.png,nasion,30,40\nxr/b.png,sella,5,6\n"
WIDE = "image,sella_x,sella_y,nasion_x,nasion_y\nxr/a.png,1234.5,2.125,30,40\nxr/b.png,5,6,,\n"
DEEPLABCUT = "scorer,me,me,me,me\nbodyparts,sella,sella,nasion,nasion\ncoords,x,y,x,y\n" + WIDE.partition("\n")[2]
POINTS = [("xr/a.png", {"sella": (1234.5, 2.125), "nasion": (30, 40)}), ("xr/b.png", {"sella": (5, 6)})]


def european(text):
    return text.replace(",", ";").replace(".5", ",5").replace(".125", ",125")


SAVED = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": european,
    "thousands": lambda text: european(text).replace("1234", "1.234"),
    "quoted decimal commas": lambda text: text.replace("1234.5", '"1234,5"').replace("2.125", '"2,125"'),
    "tabs": lambda text: text.replace(",", "\t"),
    "title": lambda text: "Landmarks; first reader,,\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,\n\n"),
    "case": lambda text: text.replace("image", "IMAGE").replace("x,", "X,").replace("coords", "Coords"),
    "windows paths": lambda text: text.replace("/", "\\"),
    "spaces": lambda text: text.replace(",", " , "),
    "footer": lambda text: text + "Total,,7,8\nChecked in May\n",
}


@pytest.mark.parametrize("text", [LONG, WIDE, DEEPLABCUT], ids=["long", "wide", "deeplabcut"])
@pytest.mark.parametrize("way", SAVED)
def test_a_spreadsheet_changes_nothing(read, found, text, way):
    labels = read("a.csv", SAVED[way](text))
    assert [(image, points) for image, _, _, points in found(labels)] == POINTS
    assert (labels.keypoints, len(labels.images)) == (("sella", "nasion"), 2)


@pytest.mark.parametrize("header", ["x_tip,y_tip", "tip.x,tip.y", "tip X (px),tip Y (px)", "tipX,tipY"])
def test_the_spellings_of_a_wide_header(read, found, header):
    assert found(read("a.csv", f"scan,{header}\na.png,3,4")) == [("a.png", "object", None, {"tip": (3, 4)})]


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,640,480,cat,2,3,12,23",
        "image,label,x,y,w,h\na.png,cat,2,3,10,20",
        "image,x1,y1,x2,y2,class\na.png,2,3,12,23,cat",
    ],
)
def test_boxes(read, found, text):
    assert found(read("a.csv", text)) == [("a.png", "cat", (2, 3, 10, 20), {})]


def test_instances_visibility_and_spacing(read, found):
    rows = "a.png,1,tip,3,4,1,0.5\na.png,2,Tip,5,6,2,\na.png,2,root,7,8,0,\na.png,1,root,-1,-1,2,"
    labels = read("a.csv", "image,instance,keypoint,x,y,v,spacing\n" + rows)
    assert [points for *_, points in found(labels)] == [{"tip": (3, 4)}, {"tip": (5, 6)}]
    assert (labels.images[0].spacing, labels.images[0].instances[0].points["tip"].visibility) == (0.5, 1)


def test_names_that_differ_in_case_stay_apart_where_one_instance_has_both(read):
    assert read("a.csv", "image,N_x,N_y,n_x,n_y\na.png,3,4,5,6").keypoints == ("N", "n")


def test_imagej_tables_are_about_the_images_of_their_names(write, found, tmp_path):
    write("a.csv", " ,Area,X,Y\n2,0,5,6\n1,0,3,4")
    write("b.csv", " ,Label,X,Y\n7,c.tif:0001-0002,7,8\n8,c.tif:0001-0002,9,10")
    assert [(image, points) for image, _, _, points in found(read_labels(tmp_path))] == [
        ("a", {"1": (3, 4), "2": (5, 6)}),
        ("c.tif", {"1": (7, 8), "2": (9, 10)}),
    ]


def test_small_coordinates_are_fractions(read):
    assert read("a.csv", "x,y\n0.25,0.5").images[0].units == "fractions"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('image,point,x,y\na.png,tip,"1,234",5', "line 2: the ',' in '1,234' could mark decimals or thousands"),
        ("image,point,x,y\na.png,tip,1,5,2,5", "line 2 has 6 cells"),
        ("image,point,x,y\na.png,tip,3,", "line 2: 'tip' has only one of x and y"),
        ("image,point,x,y\na.png,tip,3,4\na.png,tip,5,6", "'tip' more than once.*'instance' column"),
        ("image,x,y\na.png,3,4\na.png,5,6\nb.png,7,8", "line 2 has 2 points and line 4 has 1"),
        ("image,x,y,z\na.png,3,4,5", "3D"),
        ("image,a_x,a_y,b_x\na.png,3,4,5", "only one of the x and y of 'b'"),
        ("a.png,3,4", "no header"),
        (DEEPLABCUT.replace("x,y,x,y", "x,y,likelihood,x"), "predictions"),
    ],
)
def test_doubts_and_faults_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read("a.csv", text)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "a.csv").write_text(LONG.replace("nasion", "épine"), encoding="cp1252")
    with pytest.raises(InputError, match="line 3 is not UTF-8"):
        read_labels(tmp_path / "a.csv")


def test_a_deeplabcut_project_with_several_animals(write, found, tmp_path):
    head = "scorer,,,me,me,me,me,me,me\nindividuals,,,p,p,q,q,single,single\nbodyparts,,,ear,ear,ear,ear,door,door\n"
    for video, cells in dict(one="3,4,5,6,,", two=",,7,8,9,10").items():
        rows = f"coords,,,x,y,x,y,x,y\nlabeled-data,{video},0.png,{cells}\n"
        write(f"labeled-data/{video}/CollectedData_me.csv", head + rows)
    write("training-datasets/CollectedData_me.csv", head + rows)
    labels = read_labels(tmp_path)
    assert [(image[13:], category, points) for image, category, _, points in found(labels)] == [
        ("one/0.png", "animal", {"ear": (3, 4)}),
        ("one/0.png", "animal", {"ear": (5, 6)}),
        ("two/0.png", "animal", {"ear": (7, 8)}),
        ("two/0.png", "single", {"door": (9, 10)}),
    ]
    assert labels.near == tmp_path


def test_a_deeplabcut_project_has_the_links_of_its_config(write, tmp_path):
    table = write("labeled-data/xr/CollectedData_me.csv", DEEPLABCUT.replace("sella", "'=no"))
    config = write("config.yaml", """skeleton:\n- [bodypart1, bodypart2]\n- ["'=no", nasion]\n- [nasion]\n""")
    assert {read_labels(path).skeleton for path in (tmp_path, config, table)} == {(("=no", "nasion"),)}
    write("config.yaml", "skeleton: [")
    labels = read_labels(tmp_path)
    assert labels.skeleton == () and "without the skeleton's links" in labels.notes[-1]
