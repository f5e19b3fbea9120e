"""Runs Yoke and the installed peers in turn, on the same work and cores, checks that they compute
the same thing, and prints each ratio with its spread and its target.

The exit status is 1 if a side broke or results differed, and 2 for bad usage. A missed target or an
absent peer is only reported.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from . import output, rows
from .errors import Failure
from .host import Device, Host, list_devices
from .results import Result
from .rounds import Schedule

PROGRAMS = ("yoke", "stepper", "simulate")
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
EXAMPLES = """examples:
  benchmarks/compare --plot ratios.png
  benchmarks/compare pytorch bandwidth/softmax --rounds 15
  benchmarks/compare gpu --devices vulkan:1 --json
"""


def _positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is no whole number above 0")
    return int(word)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        metavar="ROW",
        help="a name, or its start up to a slash (all but two-ranks and tiny)",
    )
    add("--list", action="store_true", help="only name the rows")
    build = Path(__file__).resolve().parents[2] / "build"
    add("--build", type=Path, default=build, help="Yoke's build folder (build)")
    add("--devices", help="the ids that rows may use, the preferred first (all)")
    add("--rounds", type=_positive, default=7, help="of each row (7)")
    add(
        "--seconds",
        type=_positive,
        default=10,
        help="after which a row that has 3 rounds ends (10)",
    )
    add(
        "--ggml",
        default="libggml-vulkan.so",
        metavar="FILE",
        help="ggml's Vulkan back end (libggml-vulkan.so, on the loader's path)",
    )
    add(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="leave the weights and batches there",
    )
    add("--json", action="store_true", help="print one JSON object a line")
    add("--plot", type=Path, metavar="FILE", help="draw the ratios as PNG, SVG or PDF")
    return parser


def _check_paths(options: argparse.Namespace) -> None:
    """Before the minutes of measuring."""
    for name in PROGRAMS:
        if not (options.build / name).is_file():
            raise ValueError(
                f"{options.build} has no {name}; build Yoke, or give --build"
            )
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    plot = options.plot
    if plot and plot.suffix.lower() not in PICTURE_SUFFIXES:
        raise ValueError(f"--plot takes a file in {', '.join(PICTURE_SUFFIXES)}")
    if plot and (plot.is_dir() or not os.access(plot.parent, os.W_OK)):
        raise ValueError(
            f"cannot write {plot}; give --plot a file in a folder that exists"
        )
    if plot and not importlib.util.find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib; install it with pip")


def _choose_devices(options: argparse.Namespace) -> list[Device]:
    found = {device.id: device for device in list_devices(options.build / "yoke")}
    if not options.devices:
        return sorted(found.values(), key=lambda device: not device.chosen)
    names = [name.strip() for name in options.devices.split(",")]
    for name in names:
        if name not in found:
            raise ValueError(f"there is no device {name!r}, only {', '.join(found)}")
    return [found[name] for name in names]


def _describe(host: Host) -> str:
    lines = [f"{device.id}: {device.name} ({device.type})" for device in host.devices]
    return "\n".join([*lines, f"{len(host.cores)} cores"])


def _run(host: Host, chosen: Sequence[rows.Row], in_json: bool) -> list[Result]:
    if not in_json:
        print(_describe(host), output.HEADING, sep="\n\n", flush=True)
    results = []
    for row in chosen:
        results.append(row.run(host))
        print((output.as_json if in_json else output.as_text)(results[-1]), flush=True)
    return results


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    try:
        chosen = rows.select(options.rows)
        if options.list:
            print(
                *(row.name for row in (chosen if options.rows else rows.ROWS)), sep="\n"
            )
            return 0
        _check_paths(options)
        devices = _choose_devices(options)
    except (ValueError, OSError, Failure) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    schedule = Schedule(options.rounds, options.seconds)
    keep = options.keep
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder:
        host = Host(
            options.build.resolve(),
            Path(folder).resolve(),
            schedule,
            devices,
            options.ggml,
        )
        try:
            results = _run(host, chosen, options.json)
        except KeyboardInterrupt:
            print(f"{parser.prog}: interrupted", file=sys.stderr)
            return 130
    if options.plot:
        from .plot import draw

        draw(results, _describe(host), options.plot)
    return int(any(result.failed for result in results))
