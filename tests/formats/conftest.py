import json

import pytest
from PIL import Image

from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.reading import read_as_stored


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
