"""The test that a model must pass to take an earlier one's place in a pipeline."""

from dataclasses import dataclass

from mmikl.core.scores import Measured

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Gate:
    """``drops`` says by how much each label that both models were scored on has got worse, the worst first."""

    max_drop: float
    drops: dict[str, float]

    @classmethod
    def of(cls, measured: Measured, max_drop: float) -> "Gate":
        drops = {name: measured.drop([name]) + 0.0 for name in measured.compared}
        return cls(max_drop, dict(sorted(drops.items(), key=lambda each: -each[1])))

    @property
    def failed(self) -> list[str]:
        """By the point estimate, so that too few images are no way through."""
        return [name for name, drop in self.drops.items() if drop > self.max_drop + _ROUNDING]

    @property
    def passed(self) -> bool:
        return bool(self.drops) and not self.failed
