"""The Slurm scripts, with a stand-in for srun that prints its arguments."""

import os
import subprocess

import pytest


@pytest.mark.parametrize(("kind", "place"), [("train", ["--work-dir", "my run"]), ("test", ["my run"])])
def test_srun_gets_one_task_for_each_gpu_and_the_arguments_whole(root, tmp_path, kind, place):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    settings = dict(PATH=f"{tmp_path}:{os.environ['PATH']}", GPUS="16", SRUN_ARGS="--time=60 --quiet", PYTHON="py")
    words = [root / f"tools/slurm_{kind}.sh", "gpus", "job", "a b.py", "my run", "--cfg-options", "x=[1, 2]"]
    given = subprocess.run(words, env=os.environ | settings, capture_output=True, text=True).stdout.splitlines()
    assert {"--partition=gpus", "--ntasks=16", "--ntasks-per-node=8", "--gres=gpu:8", "--time=60"} <= set(given)
    script = ["py", "-u", str(root / f"tools/{kind}.py"), "a b.py", *place, "--launcher", "slurm"]
    assert given[given.index("py") :] == [*script, "--cfg-options", "x=[1, 2]"]
