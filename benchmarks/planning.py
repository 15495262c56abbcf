"""Times `mmikl check` on ten label files, each of its own class, whose images overlap by half.

python benchmarks/planning.py --images 1000 10000
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from mmikl.report.tables import Table

FILES = 10


def write_files(folder: Path, count: int) -> list[Path]:
    noise = np.random.default_rng(0)
    for index in range((FILES + 1) * count // 2):
        Image.fromarray(noise.integers(0, 256, (32, 32), dtype=np.uint8)).save(folder / f"{index}.png")
    paths = [folder / f"team{number}.json" for number in range(FILES)]
    for number, path in enumerate(paths):
        own = range(number * count // 2, number * count // 2 + count)
        images = [dict(id=index, file_name=f"{index}.png", width=32, height=32) for index in own]
        boxes = [dict(id=index, image_id=index, category_id=1, bbox=[number, 4, 12, 20]) for index in own]
        path.write_text(json.dumps(dict(images=images, annotations=boxes, categories=[dict(id=1, name=f"c{number}")])))
    return paths


def measure(count: int) -> list[str]:
    with TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "mmikl",
            "check",
            *map(str, write_files(Path(folder), count)),
            "--arch",
            "tiny",
        ]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("`mmikl check` failed.")
    return [f"{FILES} x {count:,}", f"{usage.ru_utime + usage.ru_stime:.0f}", f"{usage.ru_maxrss / 2**20:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[100, 2500, 10000], help="in each file")
    rows = [measure(count) for count in parser.parse_args().images]
    Table("mmikl check", ("files x images", "processor seconds", "peak memory, GB"), rows).print()


if __name__ == "__main__":
    main()
