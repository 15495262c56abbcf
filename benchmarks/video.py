"""Measures `predict` on video: frames a second beside MMPose's inferencer, and peak memory as the video grows.

    python benchmarks/video.py speed POSE DETECTOR PHOTOS
    python benchmarks/video.py memory

POSE and DETECTOR are folders with a stock config.py and model.pth, and the detector's first class is the person.
PHOTOS has images of one person each. Five of those drift across a 1280x720 video. Times are processor time, without
loading the models.

`memory` saves CSV and JSON from a tiny model with 140 keypoints, in a process of its own for each length.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from statistics import median

import cv2
import numpy as np

import mmikl
from mmikl.cli.exits import reporting_errors
from mmikl.openmmlab.scope import host_scope

SIZE, TILE, PEOPLE, KEYPOINTS = (1280, 720), (220, 420), 5, 140


def write_video(path: Path, frames: Iterable[np.ndarray], size: tuple[int, int]) -> Path:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def crowd(tiles: Sequence[np.ndarray], moment: int) -> np.ndarray:
    """A frame with the photos side by side, each moving up and down."""
    frame = np.full((SIZE[1], SIZE[0], 3), 127, np.uint8)
    for place, tile in enumerate(tiles):
        top, left = round(150 + 120 * np.sin(moment / 20 + place)), 18 + place * SIZE[0] // PEOPLE
        frame[top : top + TILE[1], left : left + TILE[0]] = tile
    return frame


def single_people(photos: Path, detector: Path, folder: Path) -> list[np.ndarray]:
    """The first five upright photos in which the detector sees one person, and nothing that might be another."""
    images = (cv2.imread(str(path)) for path in sorted(photos.iterdir()))
    upright = (image for image in images if image is not None and 1.6 < image.shape[0] / image.shape[1] < 2.2)
    tiles = [cv2.resize(image, TILE) for image in islice(upright, 100)]
    video = write_video(folder / "trial.mp4", (crowd([tile] * PEOPLE, 0) for tile in tiles), SIZE)
    found = mmikl.iter_predictions(detector / "config.py", video, weights=detector / "model.pth", threshold=0.25)
    single = (tile for tile, frame in zip(tiles, found, strict=True) if len(frame["annotations"]) == PEOPLE)
    return list(islice(single, PEOPLE))


def speed(args: argparse.Namespace, folder: Path) -> None:
    from mmpose.apis import MMPoseInferencer

    tiles = single_people(args.photos, args.detector, folder)
    video = str(write_video(folder / "crowd.mp4", (crowd(tiles, moment) for moment in range(args.frames)), SIZE))
    (pose, pose_weights), (finder, finder_weights) = (
        (str(each / "config.py"), str(each / "model.pth")) for each in (args.pose, args.detector)
    )
    tracks: set[int] = set()

    def timed(counts: Iterable[int]) -> tuple[float, float]:
        start, found = time.process_time(), list(counts)
        return len(found) / (time.process_time() - start), sum(found) / len(found)

    def ours() -> tuple[float, float]:
        def count(frame: dict) -> int:
            tracks.update(each["track_id"] for each in frame["annotations"])
            return len(frame["annotations"])

        files = dict(weights=pose_weights, detector=finder, detector_weights=finder_weights)
        return timed(map(count, mmikl.iter_predictions(pose, video, device="cpu", **files)))

    def theirs() -> tuple[float, float]:
        with host_scope("mmpose"):
            finding = dict(det_model=finder, det_weights=finder_weights, det_cat_ids=[0])
            inferencer = MMPoseInferencer(pose2d=pose, pose2d_weights=pose_weights, device="cpu", **finding)
            return timed(len(frame["predictions"][0]) for frame in inferencer(video))

    sides: dict[str, Callable[[], tuple[float, float]]] = {"mmikl": ours, "MMPoseInferencer": theirs}
    runs = [[side() for side in sides.values()] for _ in range(args.repeats)]
    for name, results in zip(sides, zip(*runs, strict=True), strict=True):
        rates = [rate for rate, _ in results]
        each = ", ".join(f"{rate:.1f}" for rate in rates)
        print(f"{name:17} {median(rates):.1f} frames a second ({each}), {results[0][1]:.2f} people a frame")
    print(f"mmikl numbered {len(tracks)} people")


def memory(args: argparse.Namespace, folder: Path) -> None:
    rng, side = np.random.default_rng(0), 64
    cv2.imwrite(str(folder / "a.png"), picture := rng.integers(0, 255, (side, side, 3), np.uint8))
    points = [value for _ in range(KEYPOINTS) for value in (*rng.uniform(4, side - 4, 2), 2)]
    labels = dict(
        images=[dict(id=1, file_name="a.png")],
        annotations=[dict(id=1, image_id=1, category_id=1, keypoints=points)],
        categories=[dict(id=1, name="face", keypoints=[f"point{index}" for index in range(KEYPOINTS)])],
    )
    (folder / "labels.json").write_text(json.dumps(labels))
    model = mmikl.train(folder / "labels.json", folder / "model", arch="tiny", epochs=1, hold_out=0, device="cpu").path
    for count in (args.frames, 10 * args.frames):
        video = write_video(folder / "long.mp4", (np.roll(picture, index, 1) for index in range(count)), (side, side))
        outputs = ["--save", str(folder / "out.csv"), "--json", str(folder / "out.json"), "--device", "cpu"]
        with subprocess.Popen([sys.executable, "-m", "mmikl", "predict", model, video, *outputs]) as process:
            _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit("mmikl predict failed.")
        print(f"{count} frames: {used.ru_maxrss / 1024:.0f} MB at the peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    measures = parser.add_subparsers(required=True)
    timing, growth = measures.add_parser("speed"), measures.add_parser("memory")
    for name in ("pose", "detector", "photos"):
        timing.add_argument(name, type=Path)
    timing.add_argument("--repeats", type=int, default=3)
    for own, measure, frames in ((timing, speed, 60), (growth, memory, 400)):
        own.add_argument("--frames", type=int, default=frames)
        own.set_defaults(measure=measure)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.measure(args, Path(folder))


if __name__ == "__main__":
    with reporting_errors():
        main()
