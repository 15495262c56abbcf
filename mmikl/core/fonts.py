"""Finds a font for names in scripts that matplotlib's own lacks, such as Chinese."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from matplotlib import rc_context
from matplotlib.font_manager import FontEntry, FontProperties, findfont, fontManager
from matplotlib.ft2font import FT2Font

from mmikl.core.console import note
from mmikl.errors import listing

#: It has a placeholder for every character.
_PLACEHOLDERS = "Last Resort"
_REGULAR = 400


@contextmanager
def font_for(names: Iterable[str]) -> Iterator[None]:
    """Within the block, matplotlib and the hosts' visualisers write in an installed font that has these names."""
    names, usual = list(names), findfont(FontProperties())
    family = None
    if lacking := [name for name in names if not _has(usual, name)]:
        fonts = sorted((font for font in fontManager.ttflist if _PLACEHOLDERS not in font.name), key=_plainest_first)
        family = next((font.name for font in fonts if _has(font.fname, "".join(names))), None)
        if family is None:
            note(f"No installed font has the letters of {listing(lacking, 3)}, so the drawings show boxes for them.")
    with rc_context({"font.sans-serif": [family]} if family else None):
        yield


def _plainest_first(font: FontEntry) -> tuple[bool, bool, bool, str]:
    return font.style != "normal", font.weight not in (_REGULAR, "normal"), "Sans" not in font.name, font.name


def _has(file: str, text: str) -> bool:
    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):  # matplotlib's list outlives a font that is removed
        return False
    return all(font.get_char_index(ord(letter)) for letter in set(text) if letter.isprintable())
