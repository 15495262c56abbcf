"""The ordered names of a model's keypoints or classes, grouped by the step that brought them."""

from __future__ import annotations

import colorsys
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from mmikl.errors import InputError, listing

Pair = tuple[str, str]
Colour = tuple[int, int, int]

DEFAULT_SIGMA = 0.05
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
# 'left' or 'right' anywhere, a lone L or R, or the first letter of 'LWrist' and the last of 'wristL'.
_SIDE = re.compile(r"(?i:left|right)|(?<![A-Za-z])[LRlr](?![a-z])(?![A-Z]{2})|(?<=[a-z])[LR]$")
_NUMBERED = re.compile(r"\d")


def mirrored_name(name: str) -> str | None:
    """The name on the other side of the body, in lower case, or None if ``name`` names no side."""
    mirrored, sides = _SIDE.subn(lambda match: _OTHER_SIDE[match[0].lower()], name)
    return mirrored.lower() if sides else None


def _possible_partners(name: str) -> list[str]:
    """In lower case: the mirrored name, or else those that differ by one l or r, as in 'LASI' and 'FL_hoof'."""
    lower = name.lower()
    swaps = [lower[:i] + _OTHER_SIDE[letter] + lower[i + 1 :] for i, letter in enumerate(lower) if letter in "lr"]
    short = len(name) < 3 and not name.isupper()  # 'Ar' and 'Al' are two landmarks of the skull
    return [mirrored] if (mirrored := mirrored_name(name)) else [] if short else swaps


def _bare(name: str) -> str:
    return re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", name).casefold())


def _colour(index: int) -> Colour:
    """Hues a golden angle apart, so that any number of neighbours stay distinct."""
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(index * 0.381966 % 1, 0.85, 1))
    return red, green, blue


@dataclass(frozen=True)
class LabelSpace:
    """A model's labels, in order and grouped by step.

    A label's index is its output channel, and never changes as the space grows.
    """

    steps: tuple[tuple[str, ...], ...] = ()
    flip_pairs: tuple[Pair, ...] = ()
    skeleton: tuple[Pair, ...] = ()
    colours: Mapping[str, Colour] = field(default_factory=dict)
    sigmas: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        repeated = [name for name, count in Counter(self.names).items() if count > 1]
        if repeated:
            raise InputError(f"Each label needs a name of its own, but {listing(repeated)} occurs twice.")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for step in self.steps for name in step)

    @property
    def old(self) -> tuple[str, ...]:
        """The labels of every step but the last."""
        return tuple(name for step in self.steps[:-1] for name in step)

    @property
    def new(self) -> tuple[str, ...]:
        """The labels of the last step."""
        return self.steps[-1]

    @property
    def partners(self) -> dict[str, str]:
        """What each label of a left/right pair turns into in a mirror."""
        return {a: b for pair in self.flip_pairs for a, b in (pair, pair[::-1])}

    def grow(self, names: Sequence[str], flip_pairs: Iterable[Pair] = (), skeleton: Iterable[Pair] = ()) -> LabelSpace:
        """This space with one more step. ``flip_pairs`` outrank the pairs that the names suggest."""
        everything = (*self.names, *names)
        pairs = list(self.flip_pairs)
        taken = self.partners
        for a, b in flip_pairs:
            if a == b or not {a, b} <= set(everything) or (taken.get(a, b), taken.get(b, a)) != (b, a):
                raise InputError(f"Cannot pair {a!r} with {b!r}: a flip pair is two labels that have no other partner.")
            if a not in taken:
                pairs.append((a, b))
                taken |= {a: b, b: a}
        by_lower_case = {name.lower(): name for name in everything}
        for name in names:
            other = next((by_lower_case[each] for each in _possible_partners(name) if each in by_lower_case), None)
            if other is not None and name not in taken and other not in taken:
                pairs.append((name, other))
                taken |= {name: other, other: name}
        links = [link for link in dict.fromkeys((*self.skeleton, *skeleton)) if set(link) <= set(everything)]
        return LabelSpace(
            steps=(*self.steps, tuple(names)),
            flip_pairs=tuple(pairs),
            skeleton=tuple(links),
            colours={name: self.colours.get(name, _colour(index)) for index, name in enumerate(everything)},
            sigmas={name: self.sigmas.get(name, DEFAULT_SIGMA) for name in everything},
        )

    def can_flip(self, names: Collection[str]) -> bool:
        """Whether an image labelled for ``names`` alone is still fully labelled in a mirror.

        With no pair among them, they are taken for the midline of a subject that other pairs show to be symmetric.
        Numbered points are not, since their names would not say so if they had sides.
        """
        partners = self.partners
        if sided := [name for name in names if name in partners or mirrored_name(name)]:
            return all(partners.get(name) in names for name in sided)
        return bool(partners) and not any(_NUMBERED.search(name) for name in names)

    def knows_mirror_of(self, name: str) -> bool:
        """Whether a label has a partner, or names no side and came with labels that have one."""
        step = next(step for step in self.steps if name in step)
        return name in self.partners or (not mirrored_name(name) and not self.partners.keys().isdisjoint(step))

    def look_alikes(self, names: Iterable[str]) -> dict[str, str]:
        """For each of ``names`` that differs from one of these labels only in case or separators, that label."""
        known = {_bare(name): name for name in self.names}
        return {name: known[_bare(name)] for name in names if name not in self.names and _bare(name) in known}
