"""The folder in which a step trains: who may use it, and which checkpoint a resume goes on from."""

import errno
import shlex
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mmikl.core.checkpoint import read_checkpoint
from mmikl.core.console import note
from mmikl.core.writing import write_whole
from mmikl.errors import InputError
from mmikl.openmmlab.ranks import on_first_process
from mmikl.step.plan import Plan

#: The arguments of an unfinished ``train`` or ``add``.
REQUEST = "request.py"
_FINGERPRINT = "fingerprint.txt"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def occupying(work: Path, out: Path) -> Iterator[None]:
    """Keep any other run out of the folder, and say how to go on if this one is stopped.

    The system frees the lock when its process ends, so a killed run leaves none behind.
    """

    def lock() -> None:
        work.mkdir(parents=True, exist_ok=True)
        try:
            held.enter_context(FileLock(work / "lock", timeout=0))
        except Timeout:
            raise InputError(f"Another run is training {out}. Wait for it, or choose another --out.") from None

    with ExitStack() as held:
        on_first_process(lock)
        try:
            yield
        except KeyboardInterrupt:
            note(f"Stopped. {_way_on(work, out)}")
            raise
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise OSError(f"There is no room in {work} ({error.strerror}). Make some. {_way_on(work, out)}") from error


def _way_on(work: Path, out: Path) -> str:
    short = f", or run `mmikl add --resume {shlex.quote(str(out))}`" if (work / REQUEST).exists() else ""
    return f"To go on, repeat the command with --resume{short}."


def _checkpoints(work: Path) -> list[Path]:
    """The latest first. MMEngine's own pointer is not used: it is an absolute path, and a kill can leave it empty."""
    numbered = (path for path in work.glob("epoch_*.pth") if path.stem[6:].isdecimal())
    return sorted(numbered, key=lambda path: -int(path.stem[6:]))


def check_resumable(plan: Plan) -> None:
    """Refuse the checkpoints of another plan."""
    marker = plan.work / _FINGERPRINT
    if _checkpoints(plan.work) and (not marker.exists() or marker.read_text() != plan.record.fingerprint):
        raise InputError(
            f"{plan.work} was started with other labels, options or old weights, so it cannot be resumed. "
            "Use the same ones, or leave out --resume to start afresh."
        )


def _is_whole(checkpoint: Path) -> bool:
    try:
        with zipfile.ZipFile(checkpoint) as archive:  # PyTorch does not look at its own checksums
            return archive.testzip() is None and "optimizer" in read_checkpoint(checkpoint)
    except (zipfile.BadZipFile, InputError, EOFError):
        return False


def set_up(plan: Plan) -> Path | None:
    """Write the files that the step needs. Returns the latest checkpoint that is whole, if there is one."""
    check_resumable(plan)
    for name, text in {**plan.files, _FINGERPRINT: str(plan.record.fingerprint)}.items():
        write_whole(plan.work / name, text)
    for checkpoint in _checkpoints(plan.work):
        if _is_whole(checkpoint):
            note(f"Going on from {checkpoint.name}.")
            return checkpoint
        note(f"{checkpoint} is damaged or lacks the optimiser, so its epochs are trained again.")
    return None


def start_afresh(work: Path) -> None:
    if _checkpoints(work):
        note(f"Starting afresh over the unfinished run in {work}.")
    remove_checkpoints(work)


def remove_checkpoints(work: Path) -> None:
    """Free the work folder of its large files. The config, the labels and the log stay."""
    for path in (work / "last_checkpoint", *_checkpoints(work)):
        path.unlink(missing_ok=True)
