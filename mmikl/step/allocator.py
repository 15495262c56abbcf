"""Keeps glibc from handing an iteration's memory back to the system, only to ask for it again in the next."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_FROM_THE_HEAP = 32 << 20
_NEVER = 2**31 - 1


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Afterwards the thresholds are those that glibc reaches by itself in a process that has had large tensors."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_FROM_THE_HEAP)
    libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_FROM_THE_HEAP)
        libc.malloc_trim(0)
