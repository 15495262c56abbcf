"""An exported model needs only its host.

Where the hosts import by themselves, all of mmikl is hidden from them. Elsewhere they get its stand-ins and no more.
"""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import mmikl
from mmikl.openmmlab.stand_ins import stand_ins

STORED = Path(__file__).parents[1] / "promises/format-1"
HIDE_ALL = "import sys; sys.modules['mmikl'] = None"
HIDE_ALL_BUT_THE_STAND_INS = """
import sys
from mmikl.openmmlab import stand_ins

del stand_ins._FINDER.after_import["mmengine.runner.checkpoint"]  # the weights must load with no help

class Hide:
    def find_spec(self, name, path, target=None):
        if name.startswith("mmikl.") and not name.startswith(stand_ins.__name__):
            raise ModuleNotFoundError(f"{name} is hidden", name=name)

sys.meta_path.insert(0, Hide())
"""
PREDICT = """
import json
from importlib import import_module
from mmdet.apis import inference_detector, init_detector
from mmpose.apis import inference_topdown, init_model

def pose(config, weights, image):
    found = inference_topdown(init_model(config, weights, device="cpu"), image)[0].pred_instances
    return found.keypoints[0].tolist()

def det(config, weights, image):
    return inference_detector(init_detector(config, weights, device="cpu"), image).pred_instances.bboxes.tolist()

jobs = json.load(sys.stdin)
found = [globals()[task](f"{model}/config.py", f"{model}/model.pth", image) for task, model, image in jobs]
try:
    import_module("mmikl.registry")
except ImportError:
    print(json.dumps(found))
"""


def places(task, annotations):
    if task == "pose":
        return np.reshape(annotations[0]["keypoints"], (-1, 3))[:, :2]
    boxes = np.array([annotation["bbox"] for annotation in annotations])
    return np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]


def test_the_host_alone_predicts_what_mmikl_does(add_legs, detector, figures, shapes, tmp_path):
    """For the default's results, and for those of the first release."""
    grown_detector = mmikl.add(detector, shapes.new, tmp_path / "det", epochs=1, device="cpu")
    jobs = [
        ("pose", add_legs().path, figures.folder / "images/test-000.png"),
        ("det", grown_detector.path, shapes.folder / "images/test-000.png"),
        *((task, STORED / task, STORED / f"{task}.png") for task in ("pose", "det")),
    ]
    import_module("mmpose.apis")  # only then is it known whether the hosts need stand-ins
    program = (HIDE_ALL_BUT_THE_STAND_INS if stand_ins() else HIDE_ALL) + PREDICT
    given = json.dumps(jobs, default=str)
    done = subprocess.run([sys.executable, "-c", program], input=given, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (task, model, image), theirs in zip(jobs, json.loads(done.stdout.splitlines()[-1]), strict=True):
        ours = places(task, mmikl.predict(model, image, device="cpu")["annotations"])
        assert np.array(theirs) == pytest.approx(ours, abs=2e-3)
