"""Traces training steps on one device, and prints the time of each kernel beside its floor: the
longer of the time that its bytes take at the device's best copy, and the time that its
multiply-adds take at its best matmul. The work is that of the gpu rows of benchmarks/compare.

The exit status is 1 if a program broke, and 2 for bad usage.
"""

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from ..errors import Failure
from ..host import Device, Host, list_devices
from ..rounds import Schedule, Start, time_in_turn
from ..sides import yoke_side
from ..work import GPT2, RESNET50, TINY_CNN, TINY_GPT2, Work
from ..workers import started
from . import rates, tables
from .launches import COPY, launches_of

WORKS = {"resnet50": (RESNET50, TINY_CNN), "gpt2": (GPT2, TINY_GPT2)}
TRACED_STEPS = 5
SCHEDULE = Schedule(rounds=3, seconds=10)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("model", choices=WORKS)
    add("--precision", choices=("f32", "f16"), default="f16", help="(f16)")
    add("--batch", type=int, help="(128 pictures, or 8 x 1,024 tokens)")
    add("--device", help="an id of yoke devices (the first that a run would choose)")
    build = Path(__file__).resolve().parents[3] / "build"
    add("--build", type=Path, default=build, help="Yoke's build folder (build)")
    add(
        "--rates",
        type=Path,
        metavar="FILE",
        help="keeps the device's rates for the next run",
    )
    add("--trace", type=Path, metavar="FILE", help="leave the trace there")
    add(
        "--untimed", action="store_true", help="only compile, by taking the first steps"
    )
    add("--tiny", action="store_true", help="use a tiny cnn or gpt2, to try this out")
    return parser


def _choose_work(options: argparse.Namespace) -> Work:
    work = replace(WORKS[options.model][options.tiny], precision=options.precision)
    if options.batch is not None and options.batch < 1:
        raise ValueError("--batch takes a whole number above 0")
    return replace(work, batch=options.batch or work.batch).on_device()


def _choose_device(options: argparse.Namespace) -> Device:
    for name in ("yoke", "stepper"):
        if not (options.build / name).is_file():
            raise ValueError(
                f"{options.build} has no {name}; build Yoke, or give --build"
            )
    found = list_devices(options.build / "yoke")
    for device in found:
        if device.id == options.device or (device.chosen and not options.device):
            return device
    ids = ", ".join(device.id for device in found)
    raise ValueError(f"give --device one of the devices that there are: {ids}")


def _rates_of(host: Host, device: Device, options: argparse.Namespace) -> rates.Rates:
    if options.rates and options.rates.exists():
        return rates.read(options.rates)
    side = 4096 if device.type == "discrete" and not options.tiny else 512
    measured = rates.measure(host, device, f"{side}x{side}x{side}")
    if options.rates:
        rates.write(measured, options.rates)
    return measured


def _time_steps(host: Host, work: Work, device: Device, trace: Path) -> None:
    """Timestamps slow a step down, so it is timed without them first."""
    began = time.monotonic()
    with started(yoke_side(host, work, [device], trace_file=str(trace))) as worker:
        start = Start.of(worker)
        starting = time.monotonic() - began
        seconds = statistics.median(time_in_turn([worker], [start], host.schedule)[0])
        print(
            f"A step takes {seconds * 1e3:.2f} ms by the host's clock, which is "
            f"{work.rate(seconds):,.1f} {work.unit}, in {start.last.peak_bytes / 2**20:,.0f} MiB.\n"
            f"The first three took {starting:.1f} s with compiling, and their losses were "
            f"{', '.join(f'{loss:.5f}' for loss in start.outputs)}.",
            flush=True,
        )
        worker.run(TRACED_STEPS, traced=True)


def _compile(host: Host, work: Work, device: Device) -> None:
    began = time.monotonic()
    with started(yoke_side(host, work, [device])) as worker:
        Start.of(worker)
    print(f"{work}: the first steps took {time.monotonic() - began:.1f} s")


def _report(
    host: Host, work: Work, device: Device, options: argparse.Namespace
) -> None:
    print(f"{work}; {device.id}: {device.name} ({device.type}), {device.driver}")
    trace = options.trace or host.folder / "trace.json"
    _time_steps(host, work, device, trace)
    events = json.loads(trace.read_text())["traceEvents"]
    launches = launches_of(events, may_overlap=device.id.startswith("vulkan:"))
    if all(launch.kernel == COPY for launch in launches):
        raise Failure(f"{device.id} has no clock, so its kernels cannot be timed")
    best = rates.UNKNOWN
    try:
        best = _rates_of(host, device, options)
        print(tables.describe_rates(best))
    finally:  # the times are of use without their floors too
        print(*tables.describe_launches(launches, TRACED_STEPS, best), sep="\n")


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        work, device = _choose_work(options), _choose_device(options)
    except (ValueError, Failure) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    with tempfile.TemporaryDirectory() as folder:
        host = Host(options.build.resolve(), Path(folder), SCHEDULE, [device], "")
        try:
            if options.untimed:
                _compile(host, work, device)
            else:
                _report(host, work, device, options)
        except (Failure, OSError) as error:
            parser.exit(1, f"{parser.prog}: {error}\n")
        except KeyboardInterrupt:
            parser.exit(130, f"{parser.prog}: interrupted\n")
    return 0
