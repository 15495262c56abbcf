"""Writes a very small model of each task that has the newest format, and what it predicts, into a new folder.

    python tests/promises/store.py tests/promises/format-N

Run it once when the format's number rises. The folders of earlier formats stand for users' models and never change.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch

import mmikl
from mmikl.core.config_text import config_text, with_overrides
from mmikl.det import presets
from mmikl.det.shapes import NEW_SHAPES, OLD_SHAPES, write_shapes
from mmikl.pose.figures import LEGS, UPPER_BODY, write_figures

QUICK = dict(batch_size=4, device="cpu", precision="float32", lr=5e-3)
NARROW_POSE = {
    "model.backbone.stem_channels": 4,
    "model.backbone.base_channels": 4,
    "model.head.in_channels": 16,
    "model.head.deconv_out_channels": (8, 8),
}
NARROW_DETECTOR = {
    "model.backbone.base_channels": 4,
    "model.neck.in_channels": [8, 16],
    "model.roi_head.bbox_head.fc_out_channels": 8,
    "model.test_cfg.rcnn.max_per_img": 3,
}


def main(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        points = write_figures(folder / "a.json", 60, UPPER_BODY, 0), write_figures(folder / "b.json", 20, LEGS, 1)
        boxes = write_shapes(folder / "c.json", 40, OLD_SHAPES, 0), write_shapes(folder / "d.json", 20, NEW_SHAPES, 1)
        detector = with_overrides(presets.preset("tiny", torch.device("cpu")), NARROW_DETECTOR)
        (folder / "det.py").write_text(config_text(detector))
        narrow = NARROW_POSE | {"model.test_cfg.flip_test": True}  # which the legs, unflipped, cannot share
        jobs = {
            "pose": (points, dict(arch="tiny", input_size=64, epochs=6, cfg_options=narrow), dict(flip=False)),
            "det": (boxes, dict(arch=str(folder / "det.py"), epochs=2), {}),
        }
        for task, ((old, new), first, second) in jobs.items():
            model = mmikl.train(old, folder / f"{task}0", **QUICK | first)
            model = mmikl.add(model, new, folder / task, method="lock", epochs=2, trust_boxes=True, **QUICK | second)
            shutil.copytree(model, target / task, ignore=shutil.ignore_patterns("report.html"))
            image = shutil.copy(folder / f"images/{new.stem}-000.png", target / f"{task}.png")
            (target / f"{task}.json").write_text(json.dumps(mmikl.predict(model, image, device="cpu")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
