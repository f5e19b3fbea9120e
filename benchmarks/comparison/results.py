"""What a row measured, and whether that meets its target."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Spread:
    median: float
    min: float
    max: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class Figures:
    """`value` is what the target is about. Where that is a ratio, the others are its sides."""

    value: Spread
    ours: Spread | None = None
    theirs: Spread | None = None
    unit: str = ""  # of the sides
    conditions: str = ""  # the work, the device and the peer's version


def compared(
    ours: Sequence[float],
    theirs: Sequence[float],
    unit: str,
    conditions: str,
    less_is_better: bool = False,
) -> Figures:
    """Ratios are taken within each round, where a disturbance of the host touches both sides.

    One above 1 is in Yoke's favour.
    """
    ratios = [
        other / own if less_is_better else own / other
        for own, other in zip(ours, theirs, strict=True)
    ]
    return Figures(
        Spread.of(ratios), Spread.of(ours), Spread.of(theirs), unit, conditions
    )


@dataclass(frozen=True)
class Target:
    bound: float
    at_most: bool = False

    def is_met(self, value: float) -> bool:
        return value <= self.bound if self.at_most else value >= self.bound

    def __str__(self) -> str:
        return f"{'<=' if self.at_most else '>='} {self.bound:g}"


@dataclass(frozen=True)
class Result:
    name: str
    against: str
    unit: str
    target: Target | None
    simulated: bool = False
    figures: Figures | None = None
    disturbed: bool = False  # other programs used the cores
    failed: bool = False
    reason: str = ""  # why there are no figures

    @property
    def status(self) -> str:
        if self.figures is None:
            return "failed" if self.failed else "not measured"
        if self.target is None:
            return "measured"
        return "met" if self.target.is_met(self.figures.value.median) else "missed"
