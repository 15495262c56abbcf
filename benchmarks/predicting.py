"""Times `mmikl.predict` on a folder beside the host's inferencer, and `mmikl --help`.

    python benchmarks/predicting.py MODEL IMAGES

Both sides load the model directory and mark every image, each as one instance for keypoints. Imports are not counted.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import mmikl
from mmikl.openmmlab.scope import host_scope
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.task import task_of


def with_inferencer(folder: Path, images: Path) -> None:
    from mmdet.apis import DetInferencer
    from mmpose.apis import MMPoseInferencer

    task, config, weights = task_of(open_model(folder)), str(folder / "config.py"), str(folder / "model.pth")
    with host_scope(task.architecture.scope):
        if task.architecture.scope == "mmdet":
            DetInferencer(config, weights, show_progress=False)(str(images))
        else:
            list(MMPoseInferencer(pose2d=config, pose2d_weights=weights, det_model="whole_image")(str(images)))


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    jobs: dict[str, Callable[[], object]] = {
        "mmikl.predict": lambda: mmikl.predict(args.model, args.images),
        "the host's inferencer": lambda: with_inferencer(args.model, args.images),
        "mmikl --help": lambda: subprocess.run([sys.executable, "-m", "mmikl", "-h"], check=True, capture_output=True),
    }
    runs = [[seconds(job) for job in jobs.values()] for _ in range(1 + args.repeats)][1:]
    for name, times in zip(jobs, zip(*runs, strict=True), strict=True):
        print(f"{name:22} {median(times):.2f} s ({', '.join(f'{each:.2f}' for each in times)})")


if __name__ == "__main__":
    main()
