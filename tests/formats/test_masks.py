import base64
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from mmikl.annotations.masks import Mask
from mmikl.annotations.options import LabelOptions
from mmikl.core.label_files import open_labels
from mmikl.errors import InputError
from mmikl.formats.coco import from_coco, labels_text

#: An L of four pixels in an image of 5 by 4.
ELL = np.array([[0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 1, 1], [0, 0, 0, 0, 0]], bool)
SIZE = (5, 4)


def coco(**annotation):
    return dict(
        images=[dict(id=1, file_name="a.png", width=5, height=4)],
        categories=[dict(id=1, name="cat")],
        annotations=[dict(id=1, image_id=1, category_id=1, **annotation)],
    )


def cvat(shapes):
    return f'<annotations><image id="0" name="a.png" width="5" height="4">{shapes}</image></annotations>'


def labelme(*shapes):
    return dict(imagePath="a.png", imageWidth=5, imageHeight=4, shapes=[dict(label="cat") | each for each in shapes])


def png(pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


BAR, DOT = [[2, 2], [5, 2], [5, 3], [2, 3]], [[2, 1], [3, 1], [3, 2], [2, 2]]
FILES = {
    "coco polygons": ("l.json", coco(segmentation=[np.ravel(BAR).tolist(), np.ravel(DOT).tolist()])),
    "coco runs": ("l.json", coco(segmentation=dict(size=[4, 5], counts=[9, 2, 3, 1, 3, 1, 1]))),
    "coco compressed": ("l.json", coco(segmentation=dict(size=[4, 5], counts="923O00N"))),
    "cvat mask": ("l.xml", cvat('<mask label="cat" rle="0, 1, 2, 3" left="2" top="1" width="3" height="2"/>')),
    "cvat polygon and mask": (
        "l.xml",
        cvat(
            '<polygon label="cat" group_id="1" points="2,2;5,2;5,3;2,3"/>'
            '<mask label="cat" group_id="1" rle="0, 1" left="2" top="1" width="1" height="1"/>'
        ),
    ),
    "labelme polygons": ("a.json", labelme(dict(points=BAR, group_id=1), dict(points=DOT, group_id=1))),
    "labelme mask": ("a.json", labelme(dict(shape_type="mask", points=[[2, 1], [4, 2]], mask=png(ELL[1:3, 2:])))),
    "yolo": ("a.txt", "0 .4 .25 .6 .25 .6 .5 1 .5 1 .75 .4 .75"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_mask_is_read_in_pixels_and_survives_renaming_and_the_steps_file(write, case):
    write("a.png", SIZE), write("data.yaml", "names: [cat]")
    labels = open_labels(write(*FILES[case]), LabelOptions(rename={"cat": "dog"}))
    ((_, instance),) = from_coco(json.loads(labels_text(labels.only(["dog"]))), "step", boxes_only=True).instances()
    assert instance.box == pytest.approx((2, 1, 3, 2))
    assert (instance.mask.pixels(SIZE) == ELL).all()
    assert instance.mask.area == pytest.approx(4)


@pytest.mark.parametrize(
    "segmentation",
    [
        dict(size=[4, 5], counts=[9, 200]),
        dict(size=[4, 5], counts="9oo"),
        dict(size=[5, 4], counts=[9, 11]),
        [[1, 2, 3, 4]],
        [[1, 2, 3, 4, 5, 6, 7]],
        "none",
    ],
)
def test_a_faulty_segmentation_costs_only_the_mask_and_is_reported(read, segmentation):
    labels = read("l.json", coco(bbox=[2, 1, 3, 2], segmentation=segmentation))
    assert [(each.box, each.mask) for _, each in labels.instances()] == [((2, 1, 3, 2), None)]
    assert "leaving out the 'segmentation' of 1 annotation," in labels.notes[0]


def test_a_damaged_mask_of_a_drawing_tool_is_refused_by_its_place(read):
    with pytest.raises(InputError, match="png shape 1: 'rle' does not cover"):
        read("l.xml", cvat('<mask label="cat" rle="0, 9" left="2" top="1" width="3" height="2"/>'))
    with pytest.raises(InputError, match="shape 1: its 'mask' cannot be read"):
        read("a.json", labelme(dict(shape_type="mask", points=[[2, 1], [4, 2]], mask="AAAA")))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_pixels_come_back_from_run_lengths_and_from_outlines_less_their_holes(pixels):
    from scipy.ndimage import binary_fill_holes

    mask, size = Mask.of_pixels(pixels), pixels.shape[::-1]
    assert (Mask.of_runs(mask.counts, size).pixels(size) == pixels).all()
    assert mask.area == pixels.sum()
    traced = Mask.of_outlines(mask.outlines())
    assert (traced.pixels(size) == binary_fill_holes(pixels)).all() if traced else not pixels.any()
