"""Writes a very small model of each task in the current format, and what it predicts, into a new folder.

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
AGENT = dict(
    type="mmikl.LandmarkAgent",
    environment=dict(strides=(6, 2), moves=(4, 1), crop=16, history=1, budget=10),
    network=dict(width=4, features=8),
    library=dict(prompts=1),
)


def main(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        points = write_figures(folder / "a.json", 60, UPPER_BODY, 0), write_figures(folder / "b.json", 20, LEGS, 1)
        boxes = write_shapes(folder / "c.json", 40, OLD_SHAPES, 0), write_shapes(folder / "d.json", 20, NEW_SHAPES, 1)
        detector = with_overrides(presets.preset("tiny", torch.device("cpu")), NARROW_DETECTOR)
        (folder / "det.py").write_text(config_text(detector))
        (folder / "agent.py").write_text(config_text(dict(default_scope="mmikl", working_side=64, model=AGENT)))
        brief = dict(epochs=1, cfg_options={"train_dataloader.dataset.length": 80})
        watched = dict(method=[dict(type="KSD"), dict(type="KANet", min_confidence=0), dict(type="EWC")], epochs=2)
        jobs = {
            "pose": (points, dict(arch="tiny", input_size=64, epochs=6, cfg_options=NARROW_POSE), watched),
            "det": (boxes, dict(arch=str(folder / "det.py"), epochs=2), dict(method="gda", epochs=1)),
            "cgcrl": (points, dict(arch=str(folder / "agent.py"), **brief), brief),
        }
        for task, ((old, new), first, second) in jobs.items():
            model = mmikl.train(old, folder / f"{task}0", **QUICK | first)
            model = mmikl.add(model, new, folder / task, trust_boxes=True, **QUICK | second)
            shutil.copytree(model, target / task, ignore=shutil.ignore_patterns("report.html"))
            image = shutil.copy(folder / f"images/{new.stem}-000.png", target / f"{task}.png")
            (target / f"{task}.json").write_text(json.dumps(mmikl.predict(model, image, device="cpu")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
