import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import mmikl
from mmikl import InputError
from mmikl.annotations.files import MOST_BYTES
from mmikl.formats.reading import read_labels

ALIASES = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "[" * 200_000, "nested more than 100 levels"),
        ("a.xml", "<annotations>" + "<a>" * 200, "nested more than 100 levels"),
        ("a.yaml", "names: " + "[" * 200 + "]" * 200, "nested more than 100 levels"),
        ("a.yaml", "names: &loop [*loop]", "nested more than 100 levels"),
        ("a.yaml", ALIASES + "names: *a12", "Remove its aliases"),
        ("a.yaml", "names: !!python/name:builtins.print", "not plain YAML"),
        ("a.yaml", "#" * 2**21, "the limit for such a file is 1,048,576"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "not plain XML"),
        ("a.fcsv", "# columns = id,x,y,z", "3D"),
        ("a.mrk.json", '{"markups": []}', "3D"),
        ("a.xlsx", "", "Save its sheet as CSV"),
        ("a.json", '{"colour": 1}', "none of the formats"),
        ("a.json", '{"images": [], "categories": [], "annotations": []}', "the export failed"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_gives_its_cause(write, name, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(write(name, text))


@pytest.mark.parametrize("name", ["a.json", "a.xml", "a.csv"])
def test_too_large_a_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(InputError, match="the limit"):
        read_labels(tmp_path / name)
    (tmp_path / name).unlink()


REGION = dict(x=1, y=2, width=30, height=40, rotation=5, rectanglelabels=["cat"])
RESULTS = [
    dict(id="b", value=REGION, original_width=90, original_height=80),
    dict(id="n", parentID="b", value=dict(x=3, y=4, keypointlabels=["tip"])),
    dict(value=dict(points=[[1, 2], [3, 4], [5, 9]], polygonlabels=["dog"])),
]
SHAPES = [
    dict(label="cat", shape_type="polygon", points=[[1, 2], [30, 4], [5, 60]], group_id=1),
    dict(label="tip", shape_type="point", points=[[5, 6]]),
]
SAMPLES = {
    "coco.json": json.dumps(
        dict(
            images=[dict(id=1, file_name="a.png", width=9, height=9)],
            categories=[dict(id=1, name="cat", keypoints=["a", "b"], skeleton=[[1, 2]], flip_pairs=[["a", "b"]])],
            annotations=[dict(image_id=1, category_id=1, bbox=[1, 2, 3, 4], keypoints=[1.5, 2.5, 2, 3, 4, 1])],
        )
    ),
    "mpii.json": json.dumps([dict(image="a.png", joints=[[1, 2]] * 16, joints_vis=[1] * 16, center=[1, 2], scale=1)]),
    "studio.json": json.dumps([dict(id=1, data=dict(image="a.png"), annotations=[dict(result=RESULTS)])]),
    "labelme.json": json.dumps(dict(imagePath="a.png", imageWidth=9, imageHeight=9, shapes=SHAPES)),
    "cvat.xml": '<annotations><image name="a.png" width="9" height="9"><box label="cat" xtl="1" ytl="2" xbr="8" '
    'ybr="9"/><points label="tip" points="3,4" group_id="1"/></image><track id="0" label="foot"><skeleton frame="1">'
    '<points label="tip" outside="0" points="3,4"/></skeleton></track></annotations>',
    "voc.xml": "<annotation><filename>a.png</filename><size><width>9</width><height>9</height></size><object><name>cat"
    "</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>3</xmax><ymax>4</ymax></bndbox></object></annotation>",
    "long.csv": "image;instance;keypoint;x;y;v;spacing\na.png;1;tip;1,5;2,125;2;0,1\na.png;2;top;3;4;1;\n",
    "wide.csv": "image,class,xmin,ymin,xmax,ymax,tip_x,tip_y\na.png,cat,1,2,8,9,3,4\n",
    "imagej.csv": " ,X,Y\n1,3,4\n2,5,6\n",
    "deeplabcut.csv": "scorer,me,me\nindividuals,p,p\nbodyparts,tip,tip\ncoords,x,y\na.png,3,4\n",
    "wings.tps": "LM=2\n1 2\n3 4\nIMAGE=a.png\nSCALE=1\n",
    "points.txt": "2\n0.1 0.2\n0.3 0.4\n",
    "labels/a.txt": "0 0.5 0.5 0.2 0.2 0.1 0.1 2 0.3 0.3 1\n",
    "data.yaml": "path: .\ntrain: images\nnames: {0: cat}\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names: {0: [a, b]}",
}
TOKEN = re.compile(r'"[^"]*"|\[[^][]*\]|[\w.]+|.', re.DOTALL)
DAMAGE = [
    *("", "0", "-1", "2", "1e308", "9" * 5000, "NaN", "null", "true", "[]", "{}", "[[]]", '{"a": 1}', "x", "é", "\0"),
    *('""', '"\\u0000"', '"\\ud800"', '"../"', '"' + "a" * 300 + '"', '"', ",", ";", "\n", " ", ".", "/"),
]


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(changes=st.lists(st.tuples(st.integers(0, 250), st.sampled_from(DAMAGE)), max_size=2))
def test_damage_is_read_or_refused_and_never_crashes(write, tmp_path, name, changes):
    tokens = TOKEN.findall(SAMPLES[name])
    for position, damage in changes:
        tokens[position % len(tokens)] = damage
    if name == "data.yaml":
        write("set/in/labels/a.txt", SAMPLES["labels/a.txt"])
    with suppress(InputError if changes else ()):
        mmikl.convert(write(f"set/in/{name}", "".join(tokens)), tmp_path / "out.json", missing_size=(9, 9))


def test_damaged_head_boxes_are_read_or_refused(write, tmp_path):
    labels, heads = write("mpii.json", SAMPLES["mpii.json"]), tmp_path / "heads.mat"
    savemat(heads, dict(headboxes_src=np.arange(4.0).reshape(2, 2, 1)), do_compression=True)
    whole, refused = heads.read_bytes(), 0
    for place in range(120, len(whole)):
        for damaged in (whole[:place], whole[:place] + b"\2" + whole[place + 1 :]):
            heads.write_bytes(damaged)
            try:
                mmikl.convert(labels, tmp_path / "out.json", head_boxes=heads, missing_size=(9, 9))
            except InputError:
                refused += 1
    assert refused > len(whole) - 120


@pytest.mark.parametrize("name", ["x\ud800", "\x1b[2J"])
def test_a_name_that_is_no_text_is_refused_until_it_is_renamed(write, tmp_path, name):
    labels = write("a.json", SAMPLES["coco.json"].replace('"cat"', json.dumps(name)))
    with pytest.raises(InputError, match="control code or half a character"):
        mmikl.convert(labels, tmp_path / "out.json")
    assert mmikl.convert(labels, tmp_path / "out.json", rename={name: "cat"}).labels.categories == ("cat",)
