"""Timing sides in turn."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from .errors import Failure

CHECKED_STEPS = 3  # later ones would part by rounding, as soon as it flips a ReLU
MIN_ROUNDS = 3
SAMPLE_SECONDS = 0.5
PAUSE_SECONDS = 0.02  # for the last side's idle threads to stop spinning


@dataclass(frozen=True)
class Reply:
    seconds: float  # of all the repeats, until the device was idle
    outputs: list[float]  # of the last
    peak_bytes: int = 0
    recording_seconds: float = 0  # of one step in the PyTorch front end


class Side(Protocol):
    name: str

    def run(self, repeats: int) -> Reply: ...


@dataclass(frozen=True)
class Schedule:
    rounds: int
    seconds: float  # after which a row makes do with fewer rounds

    def each(self, least: int = MIN_ROUNDS) -> Iterator[int]:
        deadline = time.monotonic() + self.seconds
        for number in range(self.rounds):
            if number >= least and time.monotonic() > deadline:
                return
            yield number


@dataclass(frozen=True)
class Start:
    """A side's first steps, which warm it up and give the outputs that are checked."""

    outputs: list[float]
    last: Reply

    @classmethod
    def of(cls, side: Side) -> "Start":
        replies = [side.run(1) for _ in range(CHECKED_STEPS)]
        return cls([value for reply in replies for value in reply.outputs], replies[-1])


def _sample(side: Side, repeats: int) -> float:
    time.sleep(PAUSE_SECONDS)
    reply = side.run(repeats)
    if not all(map(math.isfinite, reply.outputs)):
        raise Failure(f"{side.name}'s results stopped being finite while it was timed")
    return reply.seconds / repeats


def _choose_repeats(side: Side, start: Start) -> int:
    """A lone short step is slower than one in a run, so its estimate is refined."""
    repeats = math.ceil(SAMPLE_SECONDS / start.last.seconds)
    if repeats > 4:
        return math.ceil(SAMPLE_SECONDS / _sample(side, repeats))
    return repeats


def time_in_turn(
    sides: Sequence[Side], starts: Sequence[Start], schedule: Schedule
) -> list[list[float]]:
    """Each side's seconds for one step, in each round.

    Every other round runs backwards, so that a drift in the cores' speed favours no side.
    """
    repeats = [_choose_repeats(*pair) for pair in zip(sides, starts, strict=True)]
    seconds: list[list[float]] = [[] for _ in sides]
    for number in schedule.each():
        for index in sorted(range(len(sides)), reverse=number % 2 == 1):
            seconds[index].append(_sample(sides[index], repeats[index]))
    return seconds
