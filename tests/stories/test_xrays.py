"""More landmarks on X-rays: DICOM and 16-bit images, a CSV file with no boxes, errors in millimetres."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from pages import shell_lines
from standins import write_dicom

import mmikl
from mmikl.core.model_dir import Manifest
from mmikl.openmmlab.scope import host_scope

STORY = """
mmikl add ceph/ new.csv --images xr/ --unlabelled xr/ --out ceph23/
mmikl config ceph/ new.csv --images xr/ --unlabelled xr/ > add4.py
"""


@pytest.fixture
def xrays(figures, tmp_path):
    """The legs as inverted 12-bit DICOM files of 0.5 mm pixels, and a CSV file of their points."""
    coco, rows = json.loads(figures.legs.read_text()), ["image,name,x,y"]
    (tmp_path / "röntgen").mkdir()
    for index, (image, annotation) in enumerate(zip(coco["images"], coco["annotations"], strict=True)):
        grey = cv2.imread(str(figures.folder / image["file_name"]), cv2.IMREAD_GRAYSCALE).astype(np.uint16)
        header = dict(
            PhotometricInterpretation="MONOCHROME1", PixelSpacing=[0.5, 0.5], WindowCenter=2048, WindowWidth=4096
        )
        write_dicom(tmp_path / f"röntgen/{index}.dcm", 4095 - 16 * grey, **header)
        points = np.reshape(annotation["keypoints"], (-1, 3))
        rows += [
            f"{index}.dcm,{name},{x},{y}"
            for name, (x, y, _) in zip(coco["categories"][0]["keypoints"], points, strict=True)
        ]
    (tmp_path / "new.csv").write_text("\n".join(rows))
    return tmp_path / "new.csv", tmp_path / "röntgen"


def test_the_story(first, xrays, follow, root, tmp_path):
    labels, images = xrays
    labels.write_text("\n".join(labels.read_text().splitlines()[: 1 + 5 * 4]))
    brief = ["--labeller", "shape", "--epochs", 2]
    added, _ = follow(shell_lines(STORY), dict(ceph=first.path, xr=images), brief)
    assert "marks the other 7" in added.err and "MRE (mm)" in added.out
    assert mmikl.check(tmp_path / "ceph23.work/model-labelled.json", first).counts["left_knee"] == 12

    words = ["add4.py", "--work-dir", "ceph23-longer/", "--cfg-options", "step.epochs=3"]
    subprocess.run([sys.executable, root / "tools/train.py", *words], check=True)
    assert Manifest.read(tmp_path / "ceph23-longer").history[-1].settings["epochs"] == 3


def test_dicom_images_train_predict_and_reach_the_host(first, figures, xrays, tmp_path):
    labels, images = xrays
    # Long enough for real peaks. On a flat heatmap, MMPose's sub-pixel step turns rounding into whole pixels.
    grown = mmikl.add(first, labels, tmp_path / "new", images=images, epochs=10, device="cpu")
    assert grown.manifest.history[-1].scores.measure == "MRE (mm)"
    assert "MONOCHROME1 is inverted" in (grown.path / "config.py").read_text()

    found = mmikl.predict(grown, images, out=tmp_path / "drawn")
    assert found["images"][0]["pixel_spacing"] == 0.5 and (tmp_path / "drawn/0.dcm.png").is_file()
    grey = cv2.imread(str(figures.folder / "images/legs-000.png"), cv2.IMREAD_GRAYSCALE)
    cv2.imwrite(str(tmp_path / "grey.png"), grey)
    plain = mmikl.predict(grown, tmp_path / "grey.png")["annotations"][0]["keypoints"]
    assert found["annotations"][0]["keypoints"][:21] == pytest.approx(plain[:21], abs=0.5)

    names = {}
    with host_scope("mmpose"):
        exec(grown.snippet, names)
    example = next(name for name in sorted(images.iterdir()) if repr(str(name)) in grown.snippet)
    ours = np.reshape(mmikl.predict(grown, example)["annotations"][0]["keypoints"], (-1, 3))[:, :2]
    assert np.allclose(names["result"][0]["keypoints"], ours, atol=1e-2)
