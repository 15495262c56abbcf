"""Times each format's writer on the predictions for a long video, which it draws itself, and gives its peak memory.

A frame has five tracked instances of 17 keypoints. Each run is a process of its own.

    python benchmarks/writing.py --frames 500 5000 --formats coco csv
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.formats.writing import FORMATS, choose_format, write_labels

NAMES = tuple(f"point_{number}" for number in range(17))
SUBJECTS = 5
FRAMES_PER_TRACK = 100


class Footage:
    """Its frames are made as they are asked for, as those of ``predict`` are read from disk."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.points = {name: Point(100.123 + 7 * at, 200.456 + 9 * at, 2, 0.875) for at, name in enumerate(NAMES)}

    def __iter__(self) -> Iterator[ImageRecord]:
        for frame in range(self.count):
            first = frame // FRAMES_PER_TRACK * SUBJECTS
            box = Box(90.5 + frame % 7, 190.5, 140.25, 170.25)
            instances = tuple(Instance("pig", box, self.points, 0.9, track=first + n) for n in range(SUBJECTS))
            name = f"frame_{frame:06}.png"
            yield ImageRecord(name, Path("pen.mp4"), (1280, 720), None, instances, video_frame=frame, time=frame / 25)


def measure(name: str, count: int) -> tuple[float, float, float]:
    """Processor seconds, and the megabytes of the output and of the process at its peak."""
    frames: Any = Footage(count)
    with tempfile.TemporaryDirectory() as folder:
        out, start = Path(folder, "out"), time.process_time()
        write_labels(Labels("drawn", frames, ("pig",), NAMES), out, choose_format(out, name))
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return seconds, sum(file.stat().st_size for file in out.rglob("*.*")) / 1e6, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, nargs="+", default=[300, 3000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    options = parser.parse_args()
    print("| Format | Frames | Output | Frames a second | Peak memory |\n|---|---|---|---|---|")
    for name in options.formats:
        for count in options.frames:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, size, peak = pool.submit(measure, name, count).result()
            print(f"| {name} | {count:,} | {size:.1f} MB | {count / seconds:,.0f} | {peak:.1f} MB |", flush=True)


if __name__ == "__main__":
    main()
