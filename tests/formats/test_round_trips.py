"""Random labels go into each format and are read again, as a user's would be. What does not come back was said."""

import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmikl.annotations.masks import Mask
from mmikl.annotations.options import LabelOptions
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.core.label_files import open_labels
from mmikl.formats.writing import FORMATS, choose_format, write_labels

NAMES = [
    *("cat", "left ear", "Ohr 耳", "=1+1", "@sum", "-x", "'=y", 'say "hi"', "it's", "a/b", "../up", "c:\\d"),
    *("<b>&amp;", "a,b", "1,5", "x;=y", "# no", "null", "no", "007", "x", "box", "mm", "{}", "total", "a: b", "tip_"),
]
FILES = [
    *("a.png", "a.jpg", "A.png", "b c.png", "=cmd.png", "it's 50%.png", "耳.png", "one/a.png", "one/two/a.png"),
    *("../../out.png", "/tmp/root.png", "c:\\d\\e.png", '<"q">.png', ".hidden.png", "images/a.png", "12:30.png"),
]

#: What each format must bring back, stated apart from what its writer believes. Any other loss must be in a note.
KEPT = {
    "coco": "class box points hidden mask crowd track score head spacing searched negatives",
    "cvat": "class box points hidden mask crowd track negatives",
    "label-studio": "class box points mask negatives",
    "yolo": "class box points hidden mask negatives",
    "voc": "class box crowd negatives",
    "labelme": "class box points hidden mask negatives",
    "deeplabcut": "points negatives",
    "tps": "points",
    "csv": "class box points hidden track spacing negatives",
}
WORDS = dict(box="box(es)? of", points="the keypoints of", mask="masks? of", head="head sizes", negatives="no specimen")
#: In the file for other programs, though mmikl does not read it again. The tests of the tools look for these.
UNREAD = {"cvat": "score", "label-studio": "score", "csv": "score", "tps": "spacing", "deeplabcut": "track"}


@st.composite
def label_sets(draw, kind):
    """The structure is drawn, and the numbers come from a seed. No two instances of an image are alike."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=6, unique=True))
    # With only numbers for names, the CVAT skeletons of two categories would be read as unrelated.
    categories, keypoints = (names[:2], [*names[2:], "nose"]) if kind == "points" else (names, [])
    extras = draw(st.sets(st.sampled_from(["hidden", "crowd", "track", "score", "head", "spacing", "searched"])))

    def instance(size, number):
        x, y = np.add(random.integers(2, 12, 2), (3 * number, 0)).tolist()
        width, height = (random.integers(12, np.array(size) - (x, y))).tolist()
        pixels = np.zeros(size[::-1], bool)
        pixels[y : y + 4, x : x + width] = pixels[y : y + height, x : x + 3] = True
        whole = Mask(((x, y, x + width, y + 2, x + width - 5, y + height, x + 1, y + 7),))
        parts = Mask(((x, y, x + 4, y, x + 4, y + 4, x, y + 4), (x + 8, y + 6, x + width, y + 6, x + 8, y + height)))
        mask = draw(st.sampled_from([whole, parts, Mask.of_pixels(pixels)])) if kind == "masks" else None
        marked = draw(st.lists(st.sampled_from(keypoints), min_size=1, unique=True)) if keypoints else []
        places = random.uniform((x, y), (x + width, y + height), (len(marked), 2)).tolist()
        flags = random.integers(1 if "hidden" in extras else 2, 3, len(marked)).tolist()
        return Instance(
            draw(st.sampled_from(categories)),
            Box(x, y, width, height) if mask else Box(*(np.array([x, y, width, height]) - random.random(4)).tolist()),
            {name: Point(*place, flag) for name, place, flag in zip(marked, places, flags, strict=True)},
            score=0.75 if "score" in extras else None,
            crowd="crowd" in extras and number == 0,
            head_size=9.5 if "head" in extras else None,
            mask=mask,
            track=number + 4 if "track" in extras else None,
        )

    images = []
    for name in draw(st.lists(st.sampled_from(FILES), min_size=1, max_size=4, unique=True)):
        size = (40 + len(images), int(random.integers(30, 60)))  # the width tells the images apart
        instances = tuple(instance(size, number) for number in range(draw(st.integers(0 if images else 1, 3))))
        image = ImageRecord(name, Path(name), size, 0.0125 if "spacing" in extras else None, instances)
        images.append(replace(image, searched=frozenset()) if "searched" in extras else image)
    return Labels("drawn", tuple(images), tuple(categories), tuple(keypoints))


def features(labels):
    """Each as an array or a list, over the instances in an order that no format changes."""
    images = sorted(labels.images, key=lambda image: image.size)
    pairs = [(image, instance) for image in images for instance in image.instances]
    marked = sorted({name for _, each in pairs for name in each.points})
    shown = [image for image in images if image.instances]
    return {
        "class": [each.category for _, each in pairs],
        "box": np.array([each.box.corners if each.box else [np.nan] * 4 for _, each in pairs]),
        "points": np.array([[each.points.get(name, (-9, -9))[:2] for name in marked] for _, each in pairs]),
        "hidden": [{name for name, point in each.points.items() if point.visibility == 1} for _, each in pairs],
        "mask": np.concatenate([each.mask.pixels(i.size).ravel() if each.mask else [0] for i, each in pairs]) * 9.0,
        "crowd": [each.crowd for _, each in pairs],
        "track": [each.track for _, each in pairs],
        "score": [each.score for _, each in pairs],
        "head": [each.head_size for _, each in pairs],
        "spacing": [image.spacing for image in shown],
        "searched": [image.searched for image in shown],
        "negatives": [image.size for image in images],
    }


def same(before, after, tolerance):
    if isinstance(before, list):
        return before == after
    return before.shape == after.shape and np.allclose(before, after, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (name, kind)
        for name in FORMATS
        for kind in ("boxes", "points", "masks")
        if kind == "points" or "box" in KEPT[name]
    ],
)
@given(data=st.data())
def test_what_is_written_is_read_again_or_its_loss_is_said(name, kind, data):
    labels = data.draw(label_sets(kind))
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "deep/down/out")
        form = choose_format(out, name)
        notes = " ".join(write_labels(labels, out, form, lambda i, to: Image.new("L", i.size).save(to)).notes)
        assert all(out in path.parents for path in Path(scratch).rglob("*") if path.is_file())
        named = dict(zip(map(str, range(1, 9)), labels.keypoints, strict=False)) if name == "tps" else {}
        again = open_labels(out, LabelOptions(rename=named))
    before, after = features(labels), features(again)
    for feature in before:
        back = same(before[feature], after[feature], 0.5 if name == "voc" else 1e-4)
        if feature in KEPT[name]:
            assert back, feature
        elif not back and feature != UNREAD.get(name) and (feature, name) != ("hidden", "voc"):
            assert re.search(f"(cannot hold|leaving out)[^.]*{WORDS.get(feature, feature)}", notes), feature
