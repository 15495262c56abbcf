"""A renaming and dropping of labels, and what it makes of a model's label space and history."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TypeVar

from mmikl.core.label_space import LabelSpace, Pair
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.core.scores import Scores
from mmikl.errors import InputError, listing

T = TypeVar("T")

#: The key of a step's settings under which the edits that followed the step are listed.
EDITS = "edits"
_MOST_NAMES_SHOWN = 30


@dataclass(frozen=True)
class LabelEdit:
    """Both fields go by the old names, and all changes happen at once. So two labels can trade names."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    dropped: Sequence[str] = ()

    @classmethod
    def of(cls, renamed: Mapping[str, str], dropped: Sequence[str]) -> LabelEdit:
        """From a user's arguments."""
        if isinstance(dropped, str):
            raise InputError(f"Give the names as a list, such as [{dropped!r}].")
        return cls(dict(renamed), tuple(dict.fromkeys(dropped)))

    def check(self, names: Sequence[str]) -> None:
        """Refuse an edit that does not fit a model with these labels."""
        if unknown := [name for name in (*self.renamed, *self.dropped) if name not in names]:
            near = difflib.get_close_matches(str(unknown[0]), names, 1)
            guess = f" Did you mean {near[0]!r}?" if near else ""
            raise InputError(
                f"The model has no label {listing(unknown)}.{guess} It has {listing(names, _MOST_NAMES_SHOWN)}."
            )
        if both := [name for name in self.renamed if name in self.dropped]:
            raise InputError(f"{listing(both)} is to be both renamed and dropped. Choose one of the two.")
        if blank := [old for old, new in self.renamed.items() if not isinstance(new, str) or not new.strip()]:
            raise InputError(f"The new name of {listing(blank)} is blank, or is no text. Give it a name.")
        if not self.kept(names):
            raise InputError(
                "That would drop every label of the model. Keep one, renamed if need be, or `train` a new model."
            )
        for name, count in Counter(self.names(names)).items():
            if count > 1:
                sharing = [old for old in self.kept(names) if self.name(old) == name]
                raise InputError(
                    f"{listing(sharing)} would share the name {name!r}, and each label needs its own. Choose another "
                    "name. To make one label of several, drop them and `add` the new one."
                )

    def name(self, old: str) -> str:
        return self.renamed.get(old, old)

    def kept(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those that stay, under their old names."""
        return tuple(name for name in names if name not in self.dropped)

    def names(self, names: Iterable[str]) -> tuple[str, ...]:
        """Those that stay, under their new names."""
        return tuple(map(self.name, self.kept(names)))

    def by_name(self, values: Mapping[str, T]) -> dict[str, T]:
        return {self.name(name): values[name] for name in self.kept(values)}

    def space(self, labels: LabelSpace) -> LabelSpace:
        """A pair or a link goes with either of its ends. A step that loses all its labels stays, empty."""

        def whole(pairs: Iterable[Pair]) -> tuple[Pair, ...]:
            return tuple((self.name(a), self.name(b)) for a, b in pairs if len(self.kept((a, b))) == 2)

        return LabelSpace(
            steps=tuple(map(self.names, labels.steps)),
            flip_pairs=whole(labels.flip_pairs),
            skeleton=whole(labels.skeleton),
            colours=self.by_name(labels.colours),
            sigmas=self.by_name(labels.sigmas),
        )

    def manifest(self, old: Manifest) -> Manifest:
        """The last step's record lists the edit. It loses its fingerprint, since that step made another model."""
        *earlier, last = map(self._record, old.history)
        edits = [*last.settings.get(EDITS, ()), dict(renamed=dict(self.renamed), dropped=list(self.dropped))]
        last = replace(last, settings=last.settings | {EDITS: edits}, fingerprint=None)
        return replace(old, labels=self.space(old.labels), history=(*earlier, last))

    def describe(self) -> str:
        renamed = ", ".join(f"{old!r} to {new!r}" for old, new in self.renamed.items())
        dropped = listing(self.dropped, _MOST_NAMES_SHOWN)
        return " ".join(f"{verb} {text}." for verb, text in (("Renamed", renamed), ("Dropped", dropped)) if text)

    def _record(self, record: StepRecord) -> StepRecord:
        own = {part.name: getattr(record, part.name) for part in fields(record)}
        scores = {key: self._scores(value) for key, value in own.items() if isinstance(value, Scores)}
        findings = {title: kept for title, each in record.findings.items() if (kept := self._scores(each))}
        return replace(record, **scores, findings=findings)  # type: ignore[arg-type]

    def _scores(self, scores: Scores) -> Scores | None:
        names = {name: self.name(name) for name in self.kept(scores.values)}
        return scores.relabelled(names) if names else None


def edit_notes(manifest: Manifest) -> list[str]:
    """A line for each edit that the model has been through."""
    return [
        f"After step {index}: {LabelEdit(**edit).describe()}"
        for index, record in enumerate(manifest.history)
        for edit in record.settings.get(EDITS, ())
    ]
