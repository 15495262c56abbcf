"""Tells which of MMDetection's ways a part of a model follows."""

from collections.abc import Collection


class NoOnnxForm(Exception):
    """The message is the name of the part that has none."""


def known_kind(part: object, kinds: Collection[type], *methods: str) -> type:
    """The last class to have redefined any of these methods, which must be one of ``kinds``.

    So a subclass that only changes its layers or its losses is taken, and one that predicts in its own way is not.
    """
    kind = next((each for each in type(part).__mro__ if any(name in vars(each) for name in methods)), object)
    if kind not in kinds:
        raise NoOnnxForm(type(part).__name__)
    return kind
