"""A list of image records that lies on disk, so that its length costs no memory."""

import os
import pickle
import tempfile
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from mmikl.annotations.records import ImageRecord


class Spool(Sequence[ImageRecord]):
    """A slice of it is a view of the same file."""

    def __init__(self, file: IO[bytes], starts: "array[int]") -> None:
        self._file, self._starts = file, starts

    def append(self, image: ImageRecord) -> None:
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(pickle.dumps(image, pickle.HIGHEST_PROTOCOL))
        self._starts.append(start)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Spool(self._file, self._starts[index])
        self._file.seek(self._starts[index])
        return pickle.load(self._file)  # the file has no name, so it holds only what this process wrote


@contextmanager
def spooling(folder: Path | None = None) -> Iterator[Spool]:
    """Its file is on the disk of ``folder``, and is gone at the end, even after a kill."""
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield Spool(file, array("Q"))
    finally:
        with suppress(OSError):  # on a full disk, closing fails to flush what is no longer wanted
            file.close()
