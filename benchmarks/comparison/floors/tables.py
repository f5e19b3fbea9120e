"""A step's launches as text: in all, by op, and by size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .launches import COPY, Launch, Total, totals
from .rates import Rates

COLUMNS = "{:>8} {:>8} {:>6} {:>5} {:>9} {:>7} {:>8} {:>7}  {}"
HEADINGS = ("ms", "floor", "times", "count", "us each", "GB/s", "TFLOP/s", "shared")


def _name(launch: Launch) -> str:
    kind = f"{launch.kernel} on matrices" if launch.matrices else launch.kernel
    return f"{kind}: {launch.op}{' <' if launch.backward else ''}"


def _name_and_size(launch: Launch) -> str:
    sizes = [f"{launch.bytes / 1e6:.4g} MB"]
    sizes += [f"{launch.work / 1e9:.4g} G multiply-adds"] if launch.work else []
    sizes += [f"{launch.groups} groups"] if launch.groups else []
    scope = f"; as in {launch.scope}" if launch.scope else ""
    return f"{_name(launch)} ({', '.join(sizes)}{scope})"


def _line(total: Total, name: str) -> str:
    def rate(amount: float, digits: int) -> str:
        return (
            f"{amount / total.seconds:.{digits}f}" if amount and total.seconds else ""
        )

    return COLUMNS.format(
        f"{total.seconds * 1e3:.3f}",
        f"{total.floor * 1e3:.3f}" if total.floor else "",
        f"{total.seconds / total.floor:.1f}" if total.floor else "",
        f"{total.count:g}",
        f"{total.seconds / total.count * 1e6:.1f}",
        rate(total.bytes / 1e9, 1),
        rate(2 * total.work / 1e12, 3),
        f"{total.overlapping:.0%}" if total.overlapping else "",
        name,
    )


def describe_rates(rates: Rates) -> str:
    return (
        f"Floors are at Yoke's best rates here: {rates.copy / 1e9:.4g} GB/s, "
        f"{rates.product / 5e11:.4g} TFLOP/s in f32, and "
        f"{rates.matrix_product / 5e11:.4g} for kernels on matrices."
    )


def describe_launches(
    launches: Sequence[Launch], steps: int, rates: Rates
) -> Iterator[str]:
    yield f"Times are those of one step, averaged over {steps} traced ones; < marks backward."
    if any(launch.overlaps for launch in launches):
        yield "Shared launches have no barrier before or after them. They overlap, and each is"
        yield "given the time since the one before it ended, so only their sum is exact."
    kernels = [launch for launch in launches if launch.kernel != COPY]
    yield "\n" + COLUMNS.format(*HEADINGS, "by kind")
    yield _line(Total.of(kernels, steps, rates), "all kernels")
    for total in totals(launches, lambda launch: launch.kernel, steps, rates):
        yield _line(total, total.first.kernel)
    yield "\n" + COLUMNS.format(*HEADINGS, "by op")
    for total in totals(launches, _name, steps, rates):
        yield _line(total, _name(total.first))
    yield "\n" + COLUMNS.format(*HEADINGS, "by op and size")
    for total in totals(launches, _identity, steps, rates):
        yield _line(total, _name_and_size(total.first))


def _identity(launch: Launch) -> Launch:
    """Layers that repeat have equal launches."""
    return replace(launch, scope="", seconds=0, overlaps=False)
