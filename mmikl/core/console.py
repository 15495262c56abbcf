"""Notes and progress bars, on standard error and from the first process only."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from mmikl.errors import itemised

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 30
_collectors: list[tuple[list[str], bool]] = []


def _console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=os.environ.get("RANK", "0") != "0")


def note(text: str) -> None:
    """Tell the user something that they should know, and go on."""
    for notes, _ in _collectors:
        notes.append(text)
    if not any(quietly for _, quietly in _collectors):
        _console().print(text, soft_wrap=True)


def note_each(source: str, items: Collection[object], words: str) -> None:
    """Count and name some ``items`` of a label file, if there are any. See :func:`~mmikl.errors.itemised`."""
    if items:
        note(f"{source}: {itemised(items, words)}")


@contextmanager
def collected_notes(quietly: bool = False) -> Iterator[list[str]]:
    """Yield a list that gathers the block's notes. ``quietly`` keeps them off standard error."""
    _collectors.append(([], quietly))
    try:
        yield _collectors[-1][0]
    finally:
        _collectors.pop()


@contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[str], None]]:
    """Yield a function to call, with a status text, after each unit of work.

    Where standard error is a file, a plain line is written now and then instead.
    """
    console = _console()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=2)
    task = bar.add_task(title, total=total, completed=done, status="")
    last_line = time.monotonic()

    def advance(status: str) -> None:
        nonlocal last_line
        bar.update(task, advance=1, status=status)
        if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            console.print(f"{title}: {bar.tasks[0].completed:.0f}/{total} {status}", soft_wrap=True)

    if console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance


def track(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Iterate under a progress bar."""
    with progress_bar(title, total) as advance:
        for item in items:
            yield item
            advance("")
