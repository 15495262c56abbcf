"""Keeps predictions on disk as they come, so that an interruption leaves every finished video whole."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmikl.annotations.records import ImageRecord, Labels
from mmikl.core.console import collected_notes, note
from mmikl.core.spool import Spool, spooling
from mmikl.core.video import Video
from mmikl.errors import InputError

_STILLS = "images"


@dataclass(frozen=True)
class Destination:
    """``write`` makes a whole file or folder, or none. With no ``path``, it writes to a stream."""

    path: Path | None
    suffix: str
    write: Callable[[Labels, Any], None]
    #: What is kept of an image's predictions.
    kept: Callable[[ImageRecord], ImageRecord] = lambda image: image


class Results:
    """The destination is written at the end. Until then, each of several videos gets a file of its own when it ends."""

    def __init__(self, destination: Destination, layout: Labels, spool: Spool, folder: Path | None) -> None:
        self._destination, self._layout, self._spool, self._folder = destination, layout, spool, folder
        self._start, self.parts = 0, list[Path]()
        self._shares_folder = bool(folder and folder.exists())  # with what an earlier run finished

    def add(self, image: ImageRecord) -> None:
        self._spool.append(self._destination.kept(image))

    def finish(self, video: Video | None) -> None:
        """All that was added since the last call is this video, or the still images."""
        if self._folder:
            part = self._folder / f"{video.name if video else _STILLS}{self._destination.suffix}"
            part.parent.mkdir(parents=True, exist_ok=True)
            if part.is_dir():
                shutil.rmtree(part)
            # The whole file will have the same notes. A format may have no way to say that a video shows nothing.
            with collected_notes(quietly=True), suppress(InputError):
                self._write(self._spool[self._start :], part)
                self.parts.append(part)
            self._start = len(self._spool)

    def write(self) -> None:
        self._write(self._spool, self._destination.path)
        if not (self._folder and self._folder.exists()):
            return
        for part in self.parts if self._shares_folder else ():
            _remove(part)
        if not (self._shares_folder and any(path.is_file() for path in self._folder.rglob("*"))):
            shutil.rmtree(self._folder)

    def _write(self, images: Any, path: Path | None) -> None:
        self._destination.write(replace(self._layout, source=str(path), images=images), path)


def _remove(part: Path) -> None:
    if part.is_dir():
        shutil.rmtree(part)
    else:
        part.unlink()


@contextmanager
def collecting(destination: Destination, layout: Labels, in_parts: bool) -> Iterator[Results]:
    """Yield the results to add to, and write them if the block ends well."""
    path = destination.path
    if path and path.exists() and not (path.is_file() or path.is_dir()):  # a device or a pipe
        path = None
    if path:
        path = path.absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
    folder = path.with_name(f"{path.name}.finished") if path and in_parts else None
    with spooling(path.parent if path else None) as spool:
        results = Results(destination, layout, spool, folder)
        try:
            yield results
            results.write()
        except BaseException:
            if results.parts:
                note(f"{path} was not written. What was finished is in {folder}, with a file for each video.")
            raise
