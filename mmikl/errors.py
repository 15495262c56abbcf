"""The errors that mmikl reports as one message, with no traceback."""

import re
from collections.abc import Collection, Iterable, Sized

_FORMS = re.compile(r"\[([a-z ,]*)\|([a-z ,]*)]")


class InputError(Exception):
    """A fault in the user's files or options. The message names the place and the way out."""


class Divergence(InputError):
    """Training reached a loss or weights that are not finite."""


class SetupError(ImportError):
    """A host library is missing or cannot load. The message gives the command that mends it."""


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, for a message: ``'a', 'b' and 3 more``."""
    quoted = [repr(str(item)) for item in items]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def counted(items: int | Sized, words: str) -> str:
    """``counted(3, "box[ is|es are]")`` gives "3 boxes are". The count comes first, unless a ``{}`` marks its place."""
    count = len(items) if isinstance(items, Sized) else items
    words = _FORMS.sub(r"\1" if count == 1 else r"\2", words)
    return words.replace("{}", str(count), 1) if "{}" in words else f"{count} {words}"


def itemised(items: Collection[object], words: str) -> str:
    """A sentence that counts the items in ``words``, as :func:`counted` does, and then names the first three."""
    return f"{counted(items, words)}: {listing(items, 3)}."


def first_line(error: BaseException) -> str:
    """The gist of a library's exception, for use inside a message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
