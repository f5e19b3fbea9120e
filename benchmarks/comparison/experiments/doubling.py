"""The speed-up of two cores over one, with the same batch on each, beside that of PyTorch's DDP."""

import shutil
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

from ..agreement import require_agreement
from ..errors import Absent
from ..host import Host
from ..results import Figures, compared
from ..rounds import CHECKED_STEPS, Reply, Side, Start, time_in_turn
from ..sides import peer_side, threads, training_command, yoke_side
from ..work import Work
from ..workers import Command, output_of, started


class Ranks:
    """`yoke train` under MPI, with a core for each rank. Each run starts anew."""

    name = "Yoke"

    def __init__(self, host: Host, work: Work, count: int) -> None:
        self._host, self._work, self._count = host, work, count

    def run(self, repeats: int) -> Reply:
        """The command's rate leaves out its first step, which comes on top."""
        host, words = self._host, []
        train = training_command(host, self._work, host.opencl_cpu(), repeats + 1)
        for core in host.cores[: self._count]:
            words += [":", "-n", "1", "taskset", "--cpu-list", str(core), *train]
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none"]
        events = output_of(Command(launcher + words[1:], threads(1)))
        return Reply(
            repeats * self._work.batch / events[-1]["samples_per_second"],
            [event["loss"] for event in events if event["event"] == "step"],
        )

    def start(self) -> Start:
        repeats = CHECKED_STEPS - 1
        reply = self.run(repeats)
        return Start(reply.outputs, Reply(reply.seconds / repeats, []))


def _ddp_commands(host: Host, work: Work, count: int) -> list[Command]:
    group = {"ranks": count, "store": str(host.folder / f"store-{uuid.uuid4()}")}
    return [
        peer_side(host, "pytorch", work, host.opencl_cpu(), [core], rank=rank, **group)
        for rank, core in enumerate(host.cores[:count])
    ]


@dataclass(frozen=True)
class Rates:
    """Samples a second in each round, on one core and on two."""

    one: list[float]
    two: list[float]

    def speedups(self) -> list[float]:
        return [two / one for one, two in zip(self.one, self.two, strict=True)]


@cache
def _measure(host: Host, work: Work, by_ranks: bool) -> tuple[Rates, Rates, str]:
    device = host.opencl_cpu()
    if len(host.cores) < 2:
        raise Absent("it needs two cores")
    if by_ranks and not shutil.which("mpirun"):
        raise Absent("there is no mpirun; install Open MPI, and build Yoke with it")
    works = {1: work, 2: work.doubled()}
    with ExitStack() as stack:
        sides: list[Side] = []
        starts: list[Start] = []
        for count, part in works.items():
            ddp = stack.enter_context(started(*_ddp_commands(host, part, count)))
            ours: Side
            if by_ranks:
                ours = ranks = Ranks(host, part, count)
                own = ranks.start()
            else:
                command = yoke_side(host, part, [device] * count, host.cores[:count])
                ours = stack.enter_context(started(command))
                own = Start.of(ours)
            other = Start.of(ddp)
            require_agreement(own.outputs, other.outputs, ddp.name, work.precision)
            sides += [ours, ddp]
            starts += [own, other]
        seconds = time_in_turn(sides, starts, host.schedule)
    rates = [
        [works[1 + index // 2].rate(sample) for sample in side]
        for index, side in enumerate(seconds)
    ]
    conditions = f"{work} on each; {device}; {ddp.name}"
    return Rates(*rates[0::2]), Rates(*rates[1::2]), conditions


def speedup(host: Host, work: Work, by_ranks: bool) -> Figures:
    ours, _, conditions = _measure(host, work, by_ranks)
    return compared(ours.two, ours.one, work.unit, conditions)


def speedup_over_ddp(host: Host, work: Work, by_ranks: bool) -> Figures:
    ours, theirs, conditions = _measure(host, work, by_ranks)
    return compared(ours.speedups(), theirs.speedups(), "x", conditions)
