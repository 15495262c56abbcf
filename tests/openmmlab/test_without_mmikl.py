"""An exported model needs only its host. These run where the hosts import by themselves."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from mmikl.openmmlab.stand_ins import stand_ins

if import_module("mmpose.apis") and stand_ins():
    pytest.skip("the hosts need mmikl's stand-ins here", allow_module_level=True)

STORED = Path(__file__).parents[1] / "promises/format-1"
WITHOUT_MMIKL = "import json, sys; sys.modules['mmikl'] = None; config, weights, image = sys.argv[1:]\n"
PROGRAMS = dict(
    pose="from mmpose.apis import inference_topdown, init_model\n"
    "found = inference_topdown(init_model(config, weights, device='cpu'), image)[0].pred_instances.keypoints[0]\n",
    det="from mmdet.apis import inference_detector, init_detector\n"
    "found = inference_detector(init_detector(config, weights, device='cpu'), image).pred_instances.bboxes[:, :2]\n",
)


@pytest.mark.parametrize("task", PROGRAMS)
def test_the_host_alone_predicts_what_mmikl_did(task, tmp_path):
    program = WITHOUT_MMIKL + PROGRAMS[task] + "print(json.dumps(found.tolist()))"
    files = [STORED / task / "config.py", STORED / task / "model.pth", STORED / f"{task}.png"]
    done = subprocess.run([sys.executable, "-c", program, *files], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    stored = json.loads((STORED / f"{task}.json").read_text())["annotations"]
    places = np.reshape(stored[0]["keypoints"], (-1, 3)) if task == "pose" else np.array([a["bbox"] for a in stored])
    assert np.allclose(json.loads(done.stdout.splitlines()[-1]), places[:, :2], atol=0.2)
