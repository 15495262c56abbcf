"""One more point on every pig: a DeepLabCut project with two animals in each frame and no boxes, and videos."""

import csv
from collections import defaultdict

import cv2
import numpy as np
import pytest

from mmikl.core.model_dir import Manifest

SIDE = 128
#: In a pig's own frame, in which it looks along x.
PLACES = dict(snout=(22, 0), left_flank=(0, -12), right_flank=(0, 12), rump=(-20, 0), tail=(-24, 0))
BODY = tuple(PLACES)[:4]


def pen(pigs):
    """For (x, y, degrees) of each pig: the picture, and each one's points."""
    picture, marked = np.full((SIDE, SIDE, 3), (50, 80, 70), np.uint8), []
    for x, y, degrees in pigs:
        turn = np.exp(1j * np.radians(degrees))
        points = {name: complex(x, y) + complex(*place) * turn for name, place in PLACES.items()}
        at = {name: (round(point.real), round(point.imag)) for name, point in points.items()}
        cv2.ellipse(picture, (round(x), round(y)), (21, 12), degrees, 0, 360, (190, 170, 250), -1, cv2.LINE_AA)
        cv2.circle(picture, at["snout"], 4, (60, 40, 200), -1, cv2.LINE_AA)
        cv2.circle(picture, at["tail"], 2, (255, 255, 255), -1, cv2.LINE_AA)
        marked.append(points)
    return picture, marked


def write_table(path, parts, frames):
    columns = [(pig, part, axis) for pig in range(2) for part in parts for axis in "xy"]
    rows = [["scorer", "", "", *("us" for _ in columns)], ["individuals", "", "", *(f"pig{c[0]}" for c in columns)]]
    rows += [["bodyparts", "", "", *(c[1] for c in columns)], ["coords", "", "", *(c[2] for c in columns)]]
    for name, pigs in frames.items():
        cells = (getattr(pigs[p][part], "real" if axis == "x" else "imag") if pigs else "" for p, part, axis in columns)
        rows.append(["labeled-data", "pen", name, *cells])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture
def farm(tmp_path_factory):
    folder, rng, frames = tmp_path_factory.mktemp("farm"), np.random.default_rng(0), {}
    (labelled := folder / "pigs/labeled-data/pen").mkdir(parents=True)
    for index in range(33):
        picture, points = pen([(rng.uniform(30, 98), y + rng.uniform(-6, 6), rng.uniform(-20, 20)) for y in (30, 96)])
        cv2.imwrite(str(labelled / f"img{index:03}.png"), picture)
        frames[f"img{index:03}.png"] = points if index else None  # nobody has come to the first yet
    write_table(labelled / "CollectedData_us.csv", BODY, frames)
    (folder / "pigs/config.yaml").write_text("Task: pigs\nmultianimalproject: true\n")
    (folder / "videos").mkdir()
    for name, degrees in dict(monday=0, tuesday=12).items():
        video = cv2.VideoWriter(str(folder / f"videos/{name}.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (SIDE, SIDE))
        for index in range(20):
            video.write(pen([(34 + 3 * index, 30, degrees), (94 - 3 * index, 96, -degrees)])[0])
        video.release()
    return folder


@pytest.mark.slow
def test_the_story(farm, follow, command, tmp_path):
    brief = ["--epochs", 8, "--batch-size", 4, "--lr", 2e-3, "--precision", "float32"]
    files = {name: farm / name for name in ("pigs", "videos")}
    _, finder, picked = follow("docs/animals.md", files, ["--arch", "tiny", *brief], ["tails.csv", "pose2/"])
    assert "take one round their points" in finder.err and "nothing marked: " in finder.err
    assert "Picked 30 of 40" in picked.out

    def true_points(name):
        index = int(name[-10:-4])
        degrees = 0 if "monday" in name else 12
        return pen([(34 + 3 * index, 30, degrees), (94 - 3 * index, 96, -degrees)])[1]

    # The user marks the tails in the picked frames, in a table of their own.
    frames = sorted(path.relative_to(tmp_path).as_posix() for path in (tmp_path / "to-label").rglob("*.png"))
    tails = [(name, n, pig["tail"]) for name in frames for n, pig in enumerate(true_points(name))]
    lines = (f"{name},{n},{tail.real},{tail.imag}\n" for name, n, tail in tails)
    (tmp_path / "tails.csv").write_text("image,instance,tail_x,tail_y\n" + "".join(lines))
    assert len(frames) == 30

    refused = command("add", "pose/", "tails.csv", "--out", "pose2/")
    assert refused.status == 2 and "--detector" in refused.err and "mmikl train LABELS --task det" in refused.err
    follow("docs/animals.md", {}, brief, ["train", "pick"])
    assert Manifest.read(tmp_path / "pose2").labels.names == (*BODY, "tail")

    tracks = defaultdict(list)
    with (tmp_path / "tracks.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            tracks[row["video"], row["track"]].append(row)
    whole = [rows for rows in tracks.values() if len(rows) == 20]
    assert len(whole) == 4 and float(whole[0][-1]["time"]) == 1.9
    for rows in whole:  # one pig all along, with its tail in the right place
        pig = int(float(rows[0]["tail_y"]) > SIDE / 2)
        truth = [true_points(row["image"])[pig]["tail"] for row in rows]
        found = [complex(float(row["tail_x"]), float(row["tail_y"])) for row in rows]
        assert np.median(np.abs(np.subtract(found, truth))) < 4
