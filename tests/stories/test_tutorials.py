"""The tutorials run as typed, and their models learn what the pages say.

Training rounds differently on each kind of processor, which acts like another seed. So the bounds are wide, and ask
only what separates a model that has learned from one that has not.
"""

import csv
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from pages import commands

import mmikl
from mmikl.core.model_dir import Manifest
from mmikl.core.scores import PRECISION, RECALL
from mmikl.pose.figures import LEGS, UPPER_BODY
from mmikl.pose.pigs import film

pytestmark = pytest.mark.slow


def tutorial(name):
    return commands(f"docs/tutorials/{name}.md", until="With your own files")


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_keypoints(follow):
    _, _, checked, added, scored, _, exported = follow(tutorial("keypoints"))
    assert "7 kept, 4 new" in checked.out and "left_foot:right_foot" in checked.out
    assert Path("samples/samples.png").is_file() and "only agreement with the old model" in added.out
    errors = mmikl.evaluate("v2", "test.json", measure="MRE (px)").scores
    assert errors.mean(UPPER_BODY) < 5 and errors.mean(LEGS) < 5  # the figures are about 130 pixels tall
    assert "Passed" in scored.out and "agrees with PyTorch" in exported.out
    assert len(rows_of("points.csv")) == len(list(Path("seen").iterdir())) == 40


def test_boxes(follow):
    results = follow(tutorial("boxes"), statuses=(0, 3))
    assert [each.status for each in results] == [0, 0, 0, 0, 0, 0, 3, 0, 0, 0]
    assert "2 kept, 2 new" in results[2].out and "agrees with PyTorch" in results[-1].out
    old, new = ("disc", "triangle"), ("cross", "ring")
    kept, plain = (mmikl.evaluate(model, "test.json").scores for model in ("v2", "plain"))
    assert kept.mean(old) > 90 and kept.mean(new) > 75
    assert plain.mean(old) < 40 and plain.mean(new) > 75
    tuned = mmikl.evaluate("v2", "test.json", threshold="scores.json").scores.values
    assert tuned["triangle"][PRECISION] > 75 and tuned["triangle"][RECALL] > 75  # each triangle is 4 points


def test_several_files(follow, command):
    _, checked, trained, *_ = follow(tutorial("several-files"))
    assert "20 of the 100 images are in more than one label file" in checked.out
    assert "the student made" in trained.err
    before = mmikl.evaluate("v1", "test.json").scores
    after = mmikl.evaluate("v3", "test.json", rename=dict(vest="hi-vis")).scores
    assert min(before.main.values()) > 80 and min(after.main.values()) > 90
    assert before.values["vest"][PRECISION] < 70 and after.values["hi-vis"][PRECISION] > 75
    assert after.values["hi-vis"][RECALL] > 90

    refused = command("add", "v1/", "more.xml", "false-alarms.json", "--out", "v4/")
    assert refused.status == 2 and "no annotations" in refused.err and "--refine-all" in refused.err


def test_animals(follow, command):
    _, _, _, picked, *_ = follow(tutorial("animals"))
    assert "Picked 5 of 80" in picked.out
    assert mmikl.check("to-label", "pose", detector="finder", refine_all=True).counts["snout"] >= 15
    refused = command("add", "pose/", "tails.csv", "--out", "pose3/")
    assert refused.status == 2 and "--detector" in refused.err and "mmikl train LABELS --task det" in refused.err
    names = Manifest.read(Path("pose2")).labels.names
    assert names == ("snout", "left_ear", "right_ear", "rump", "tail")

    tracks = defaultdict(list)
    for row in rows_of("tracks.csv"):
        tracks[Path(row["video"]).stem, row["track"]].append(row)
    whole = {key: rows for key, rows in tracks.items() if len(rows) >= 38}
    assert len(whole) == 6 and max(float(row["time"]) for rows in whole.values() for row in rows) == 3.9
    for (video, _), rows in whole.items():  # one pig all along, with every point in its place
        truth = np.array([[[pig.points[n][:2] for n in names] for pig in frame.instances] for frame in film(video)])
        found = np.array([[[float(row[f"{name}_{axis}"]) for axis in "xy"] for name in names] for row in rows])
        errors = np.linalg.norm(truth[[int(row["frame"]) for row in rows]] - found[:, None], axis=-1)
        own = errors[:, errors[0].mean(-1).argmin()]
        assert np.median(own, axis=0).max() < 5 and np.median(own, axis=1).max() < 20  # a pig is 86 pixels long
    assert sum(iter(cv2.VideoCapture("seen/monday.mp4").grab, False)) == 40
