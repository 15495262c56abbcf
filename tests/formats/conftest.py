import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from mmikl.annotations.masks import Mask
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.reading import read_as_stored
from mmikl.formats.writing import choose_format, write_labels

FILES = ("=a 1.png", "b 2.png", "c 3.png")


@pytest.fixture
def write(tmp_path):
    """Writes text, JSON, or for a (width, height) an image, and gives the path."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new("RGB", content).save(path)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return path

    return write_file


@pytest.fixture
def read(write):
    return lambda name, content, **hints: read_as_stored(write(name, content), Hints(**hints))


@pytest.fixture
def found():
    """Each instance as (image, category, box, {name: (x, y)}), rounded."""

    def rounded(values):
        return values and tuple(round(value, 6) for value in values)

    return lambda labels: [
        (image.name, i.category, rounded(i.box), {name: rounded(point[:2]) for name, point in i.points.items()})
        for image, i in labels.instances()
    ]


@pytest.fixture
def examples():
    """Small sets with awkward names, on images of 80 by 60. ``clip`` is predicted on four frames of a video."""
    cat, dog = '=cat "<1>"', "dog/'a' & co"
    nose, left, right = "nose", "left <ear>", 'right "ear"'
    ring = np.zeros((60, 80), bool)
    ring[30:50, 40:70], ring[35:45, 50:60] = True, False

    def labels(instances, *names, **layout):
        images = (ImageRecord(n, Path(n), (80, 60), instances=own) for n, own in zip(FILES, instances, strict=True))
        return Labels("example", tuple(images), *names, **layout)

    first, second = Instance(cat, Box(10, 5, 20, 25)), Instance(dog, Box(40, 30, 30, 20))
    triangle = replace(first, mask=Mask(((10, 5, 30, 5, 10, 30),)))
    whole = replace(first, points={nose: Point(20, 15.5), left: Point(12, 7, 1), right: Point(28, 7)})
    partly = replace(second, category=cat, points={nose: Point(55, 40.25), right: Point(68, 32)})
    layout = dict(skeleton=((nose, left), (nose, right)), flip_pairs=((left, right),))
    poses = labels([(whole, partly), (partly,), ()], (cat,), (nose, left, right), **layout)

    def seen(instance, track):
        points = {name: point._replace(score=0.5) for name, point in instance.points.items()}
        return replace(instance, points=points, score=0.75, track=track)

    frames = [(seen(whole, 7), seen(partly, 9)), (seen(partly, 9),), (), (seen(partly, 9), seen(whole, 7))]
    records = (
        ImageRecord(f"frame_{n:06}.png", Path("pen.mp4"), (80, 60), instances=own, video_frame=n, time=n / 25)
        for n, own in enumerate(frames)
    )
    return SimpleNamespace(
        boxes=labels([(first, second), (second,), ()], (cat, dog)),
        masks=labels([(triangle, replace(second, mask=Mask.of_pixels(ring))), (triangle,), ()], (cat, dog)),
        poses=poses,
        clip=replace(poses, images=tuple(records)),
    )


@pytest.fixture
def save(tmp_path):
    """Writes labels, and into a folder black images too, unless told otherwise."""

    def black(image, place):
        Image.new("RGB", image.size).save(place)

    def save_labels(labels, name, out="out", images=True):
        return write_labels(labels, tmp_path / out, choose_format(tmp_path / out, name), black if images else None)

    return save_labels
