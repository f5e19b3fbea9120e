"""Reports what AMD's and Intel's compilers make of the GPU kernels. Nothing is run or timed.

Fails if a default kernel spills, or if on RDNA 2 multiply-adds are under 60% of the vector and
memory instructions in the main loop of a default matmul or convolution, in f32 or in 16 bits.
"""

import argparse
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from assembly import COUNTED
from compilers import TARGETS, Figures, ReportError, compile_all, language_of
from variants import Kernel, list_kernels, one_of_each_variant

GATED_TARGET = "rdna2"
LEAST_SHARE = 0.6
BATCH = 24  # kernels for one start of a compiler


@dataclass(frozen=True)
class Row:
    kernel: Kernel
    target: str
    figures: Figures


def find_faults(row: Row) -> list[str]:
    """What would fail the report if the kernel were a default one."""
    figures = row.figures
    faults = figures.spills()
    if row.target == GATED_TARGET and row.kernel.is_tiled_product:
        share = figures.mix.share if figures.mix.in_loop else 0
        if share < LEAST_SHARE:
            faults.append(f"has {share:.1%} multiply-adds in its main loop")
    return faults


def measure(programs: Path, chosen: dict[str, list[Kernel]]) -> list[Row]:
    def measure_batch(target: str, kernels: list[Kernel]) -> list[Row]:
        found = compile_all(programs, target, [kernel.source for kernel in kernels])
        return [
            Row(k, target, figures) for k, figures in zip(kernels, found, strict=True)
        ]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        batches = [
            pool.submit(measure_batch, target, kernels[first : first + BATCH])
            for target, kernels in chosen.items()
            for first in range(0, len(kernels), BATCH)
        ]
        try:
            return [row for batch in batches for row in batch.result()]
        finally:
            pool.shutdown(cancel_futures=True)


def choose(arguments: argparse.Namespace) -> dict[str, list[Kernel]]:
    languages = {language_of(target) for target in arguments.targets}
    listed = {
        language: list_kernels(arguments.programs, language) for language in languages
    }
    chosen = {}
    for target in arguments.targets:
        kernels = [
            k for k in listed[language_of(target)] if arguments.only.search(k.name)
        ]
        if not kernels:
            raise ReportError(
                f"no kernel's name matches --only {arguments.only.pattern}"
            )
        sampled = arguments.quick and target != GATED_TARGET
        chosen[target] = one_of_each_variant(kernels) if sampled else kernels
    return chosen


def span(values: list[int]) -> str:
    if not values:
        return "-"
    return (
        f"{min(values)}"
        if min(values) == max(values)
        else f"{min(values)}-{max(values)}"
    )


def print_table(rows: list[Row], each: bool) -> None:
    groups: dict[tuple[str, int], list[Figures]] = {}
    for row in rows:
        variant = row.kernel.variant + (
            "" if row.kernel.is_default else f" ({row.kernel.origin})"
        )
        key = (row.kernel.name if each else variant, TARGETS.index(row.target))
        groups.setdefault(key, []).append(row.figures)
    table = [
        ["kernel", "target", "kernels", "registers", "spilled B", "shared KiB", "lanes"]
    ]
    table[0] += ["subgroups", "multiply-add %", "loop: mad+vector+shared+memory"]
    for (name, target), group in sorted(groups.items()):
        poorest = min(
            (figures.mix for figures in group), key=lambda mix: mix.share
        ).counts
        table.append(
            [
                name,
                TARGETS[target],
                str(len(group)),
                span([figures.registers for figures in group]),
                str(max(f.spilled_bytes + 4 * f.spilled_scalars for f in group)),
                span([round(figures.shared_bytes / 1024) for figures in group]),
                span([figures.lanes for figures in group]),
                span([figures.subgroups for figures in group if figures.subgroups]),
                span([int(100 * figures.mix.share) for figures in group]),
                "+".join(str(poorest.get(kind, 0)) for kind in COUNTED),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def describe(row: Row) -> dict[str, object]:
    numbers = {
        key: value for key, value in vars(row.figures).items() if isinstance(value, int)
    }
    return {
        "kernel": row.kernel.name,
        "variant": row.kernel.variant,
        "default": row.kernel.is_default,
        "target": row.target,
        **numbers,
        "has_loop": row.figures.mix.in_loop,
        "main_loop": row.figures.mix.counts,
        "multiply_add_share": round(row.figures.mix.share, 4),
        "faults": find_faults(row),
    }


def keep_texts(rows: list[Row], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for row in rows:
        stem = re.sub(r"\W", "_", row.kernel.name)
        (folder / f"{stem}.{language_of(row.target)}").write_text(row.kernel.source)
        (folder / f"{stem}.{row.target}.s").write_text(row.figures.assembly)


def judge(rows: list[Row]) -> int:
    """Prints the verdict, and gives the exit status."""
    faults = [
        f"FAILED: {row.kernel.name} on {row.target} {fault}"
        for row in rows
        if row.kernel.is_default
        for fault in find_faults(row)
    ]
    print(
        *faults,
        f"{len(rows)} compilations, {len(faults)} faults; static, not measured",
        sep="\n",
    )
    return 1 if faults else 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/compilers", description=__doc__)
    add = parser.add_argument
    add("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    add("--targets", nargs="+", choices=TARGETS, default=TARGETS, help="default: all")
    add(
        "--only", type=re.compile, default="", metavar="REGEX", help="of kernels' names"
    )
    add(
        "--quick",
        action="store_true",
        help="one kernel of each variant, except on RDNA 2",
    )
    add(
        "--each",
        action="store_true",
        help="a line for each kernel, not for each variant",
    )
    add("--json", type=Path, metavar="FILE", help="write every kernel's figures")
    add("--keep", type=Path, metavar="FOLDER", help="write sources and assembly")
    try:
        return parser.parse_args()
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")


def main() -> int:
    arguments = parse_arguments()
    try:
        rows = measure(arguments.programs, choose(arguments))
        print_table(rows, arguments.each)
        if arguments.json:
            arguments.json.write_text(
                json.dumps(list(map(describe, rows)), indent=1) + "\n"
            )
        if arguments.keep:
            keep_texts(rows, arguments.keep)
    except (ReportError, OSError) as error:
        print(f"scripts/compilers: {error}", file=sys.stderr)
        return 2
    return judge(rows)


if __name__ == "__main__":
    sys.exit(main())
