"""The kernels and copies of a trace of one device, and their floors."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .rates import Rates

PRODUCTS = ("matmul", "convolution", "attention")
BACKWARD = " (backward)"
COPY = "copy"


@dataclass(frozen=True)
class Launch:
    kernel: str  # its kind, or COPY
    op: str
    scope: str
    backward: bool
    work: float  # the multiply-adds of a product, else 0
    bytes: int
    groups: int
    matrices: bool
    seconds: float
    overlaps: (
        bool  # no barrier separates it from a neighbour, with which it shares its time
    )

    def floor(self, rates: Rates) -> float:
        """A copy has none, since most cross the bus."""
        rate = rates.matrix_product if self.matrices else rates.product
        moving = 0 if self.kernel == COPY else self.bytes / rates.copy
        return max(moving, self.work / rate)


def _launch(event: dict[str, Any], overlaps: bool) -> Launch:
    details = event["args"]
    op, _, scope = event["name"].removesuffix(BACKWARD).partition(" in ")
    kernel = details.get("kernel", COPY)
    return Launch(
        kernel,
        op,
        scope,
        event["name"].endswith(BACKWARD),
        # The work of other kernels is an estimate for the schedule, and no count.
        details["work"] if kernel in PRODUCTS else 0,
        details["bytes"],
        details.get("groups", 0),
        details.get("matrices", False),
        event["dur"] / 1e6,
        overlaps,
    )


def launches_of(events: Iterable[dict[str, Any]], may_overlap: bool) -> list[Launch]:
    """`may_overlap` says that only barriers order a queue's work, as in Vulkan."""
    queues = defaultdict(list)
    for event in events:
        if event.get("cat") in ("kernel", "copy"):
            queues[event["tid"]].append(event)
    launches = []
    for queue in queues.values():
        waits = [event["args"]["barrier"] for event in queue[1:]]
        for event, own, next_one in zip(
            queue, [True, *waits], [*waits, True], strict=True
        ):
            launches.append(_launch(event, may_overlap and not (own and next_one)))
    return launches


@dataclass(frozen=True)
class Total:
    """Of some launches, in one step."""

    first: Launch
    count: float
    seconds: float
    floor: float
    work: float
    bytes: float
    overlapping: float  # the part of the launches that share their time

    @classmethod
    def of(cls, launches: Sequence[Launch], steps: int, rates: Rates) -> "Total":
        return cls(
            launches[0],
            len(launches) / steps,
            sum(launch.seconds for launch in launches) / steps,
            sum(launch.floor(rates) for launch in launches) / steps,
            sum(launch.work for launch in launches) / steps,
            sum(launch.bytes for launch in launches) / steps,
            sum(launch.overlaps for launch in launches) / len(launches),
        )


def totals(
    launches: Iterable[Launch],
    key: Callable[[Launch], Hashable],
    steps: int,
    rates: Rates,
) -> list[Total]:
    """One for each key, from the one that is furthest above its floor."""
    groups = defaultdict(list)
    for launch in launches:
        groups[key(launch)].append(launch)
    found = [Total.of(group, steps, rates) for group in groups.values()]
    return sorted(found, key=lambda total: total.floor - total.seconds)
