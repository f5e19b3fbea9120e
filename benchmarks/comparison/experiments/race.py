"""Yoke and one peer on the same work and device."""

from collections.abc import Callable
from statistics import median

from ..agreement import require_agreement
from ..errors import Failure
from ..host import Device, Host
from ..results import Figures, compared
from ..rounds import Start, time_in_turn
from ..sides import peer_side, yoke_side
from ..work import Work
from ..workers import started

Place = Callable[[Host], Device]


def speed(
    host: Host,
    place: Place,
    work: Work,
    peer: str,
    channels_last: bool = False,
    tf32: bool = False,
) -> Figures:
    """Sides that differ are timed all the same, since a borrowed GPU may not come again."""
    device = place(host)
    options = {"channels_last": channels_last, "tf32": tf32, "ggml": host.ggml}
    with (
        started(peer_side(host, peer, work, device, (), **options)) as theirs,
        started(yoke_side(host, work, [device])) as ours,
    ):
        starts = [Start.of(ours), Start.of(theirs)]
        seconds = time_in_turn([ours, theirs], starts, host.schedule)
    own, other = ([work.rate(sample) for sample in side] for side in seconds)
    precision = "tf32" if tf32 and work.precision == "f32" else work.precision
    try:
        require_agreement(starts[0].outputs, starts[1].outputs, theirs.name, precision)
    except Failure as difference:
        rates = f"{median(own):.4g} against {median(other):.4g} {work.unit}"
        raise Failure(
            f"{difference}; so it does not count that it ran at {rates}"
        ) from None
    return compared(own, other, work.unit, f"{work}; {device}; {theirs.name}")


def memory(host: Host, work: Work) -> Figures:
    """Neither side's count of bytes depends on timing, so one round is enough."""
    device = host.fastest()
    peer = peer_side(host, "pytorch", work, device, counts_memory=True)
    with started(peer) as theirs:
        other = Start.of(theirs)
    with started(yoke_side(host, work, [device])) as ours:
        own = Start.of(ours)
    require_agreement(own.outputs, other.outputs, theirs.name, work.precision)
    return compared(
        [own.last.peak_bytes / 2**20],
        [other.last.peak_bytes / 2**20],
        "MiB",
        f"{work}; {device}; {theirs.name}",
        less_is_better=True,
    )
