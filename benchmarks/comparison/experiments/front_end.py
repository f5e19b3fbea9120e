"""The PyTorch front end against the same model in C, on one device."""

from dataclasses import replace

from ..agreement import require_agreement
from ..host import Host
from ..results import Figures, Spread, compared
from ..rounds import Start, time_in_turn
from ..sides import peer_side, yoke_side
from ..work import Work
from ..workers import started

RECORDED_STEPS = 5


def speed(host: Host, work: Work) -> Figures:
    device = host.fastest()
    with (
        started(peer_side(host, "front_end", work, device)) as python,
        started(yoke_side(host, work, [device])) as c,
    ):
        starts = [Start.of(python), Start.of(c)]
        seconds = time_in_turn([python, c], starts, host.schedule)
    require_agreement(starts[0].outputs, starts[1].outputs, "C", work.precision)
    rates = [[work.rate(sample) for sample in side] for side in seconds]
    return compared(rates[0], rates[1], work.unit, f"{work}; {device}; {python.name}")


def memory(host: Host, work: Work) -> Figures:
    device = host.fastest()
    peaks = []
    for command in (
        peer_side(host, "front_end", work, device),
        yoke_side(host, work, [device]),
    ):
        with started(command) as side:
            peaks.append([side.run(3).peak_bytes / 2**20])
    conditions = f"{work}; {device}"
    return compared(peaks[0], peaks[1], "MiB", conditions, less_is_better=True)


def recording_milliseconds(host: Host, work: Work) -> Figures:
    """The processor time of the script's thread. Small pictures only shorten the wait."""
    device = host.fastest()
    work = replace(work, batch=2, side=32)
    with started(peer_side(host, "front_end", work, device)) as python:
        python.run(RECORDED_STEPS)
        times = [
            1000 * python.run(RECORDED_STEPS).recording_seconds
            for _ in host.schedule.each()
        ]
    return Figures(Spread.of(times), conditions=f"{work}; {device}; {python.name}")
