"""Rows that one of Yoke's own programs measures whole."""

from functools import cache

from ..errors import Absent
from ..host import Device, Host
from ..results import Figures, Spread
from ..sides import on_cores
from ..workers import Command, output_of

PREDICTED_WORK = ("--depth", "18", "--side", "64", "--batch", "16")
PREDICTIONS = 5  # each rests on three samples, which a core that slows down can spoil


@cache
def _bench(host: Host, name: str, device: Device) -> dict[str, Spread]:
    """By the ends of the names. `yoke bench` checks its results, and samples in turn."""
    words = [host.program("yoke"), "bench", name, "--devices", device.id, "--json"]
    return {
        line["name"].removeprefix(name): Spread(line["value"], line["min"], line["max"])
        for line in output_of(on_cores(host.cores, *words))
    }


def bandwidth(host: Host, name: str) -> Figures:
    device = host.fastest()
    found = _bench(host, name, device)
    return Figures(found["/of-copy"], found[""], found["/copy"], "GB/s", str(device))


def replay(host: Host) -> Figures:
    device = host.vulkan()
    found = _bench(host, "host/resnet18", device)
    return Figures(
        found["/ratio"], found["/replayed"], found["/planned"], "ms", str(device)
    )


def replay_milliseconds(host: Host) -> Figures:
    device = host.vulkan()
    return Figures(
        _bench(host, "host/resnet18", device)["/replayed"], conditions=str(device)
    )


def simulation(host: Host, options: list[str]) -> Figures:
    (line,) = output_of(Command([host.program("simulate"), "--json", *options]))
    conditions = " ".join(["simulate", *options])
    return Figures(Spread.of([line["speedup"]]), conditions=conditions)


def prediction(host: Host) -> Figures:
    """How far the simulator, given measured rates, is from a run on two sub-devices."""
    device = host.opencl_cpu()
    if len(host.cores) < 2:
        raise Absent("it needs two cores")
    options = ["--predict", f"{device.id},{device.id}", *PREDICTED_WORK]
    command = on_cores(host.cores[:2], host.program("simulate"), "--json", *options)
    errors = [
        100 * abs(output_of(command)[-1]["error"])
        for _ in host.schedule.each(least=PREDICTIONS)
    ]
    return Figures(Spread.of(errors), conditions=" ".join(["simulate", *options]))
