"""Other processes for a test. They are forked from one that has imported the hosts, which saves seconds each."""

import gc
import multiprocessing
import os
import runpy
import socket
import sys
from multiprocessing.connection import wait
from types import SimpleNamespace

_PRELOADED = ["mmikl.step.request", "mmikl.api.scripts", "mmikl.pose", "mmikl.det", "mmikl.cgcrl", "torch._dynamo"]
_PATIENCE_SECONDS = 300


def in_child(function, *arguments, **options):
    """A started process that has not had to import the hosts."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    child = context.Process(target=_without_old_garbage, args=(function, arguments, options))
    child.start()
    return child


def _without_old_garbage(function, arguments, options):
    """The collector would visit, and so copy, every page that the child shares with its parent."""
    gc.freeze()
    function(*arguments, **options)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return str(free.getsockname()[1])


def _run_script(words, environment, logs):
    import torch

    torch.set_num_threads(1)
    os.environ.update(environment)
    for stream, path in zip((sys.stdout, sys.stderr), logs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), stream.fileno())
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")


def as_two_ranks(words, folder):
    """Runs a script twice at once, with the variables that torchrun sets. Both must succeed. Gives what they wrote."""
    logs = folder / "ranks.out", folder / "ranks.err"
    for path in logs:
        path.write_text("")
    shared = dict(os.environ, WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", GLOO_SOCKET_IFNAME="lo")
    shared |= dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    ranks = [in_child(_run_script, [*map(str, words)], shared | dict(RANK=n, LOCAL_RANK=n), logs) for n in "01"]
    try:
        # One that has failed would leave the other waiting for it.
        while not any(rank.exitcode for rank in ranks) and (running := [r.sentinel for r in ranks if r.is_alive()]):
            if not wait(running, _PATIENCE_SECONDS):
                break
        statuses = [rank.exitcode for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
            rank.join()
    done = SimpleNamespace(stdout=logs[0].read_text(), stderr=logs[1].read_text())
    assert statuses == [0, 0], done.stderr
    return done
