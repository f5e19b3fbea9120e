"""Reports what AMD's compiler makes of the matrix kernels of real f16 plans, for RDNA 3.

Without a file, it plans resnet50, gpt2 and LoRA on llama, and fails if they exceed a limit. Given
files that `yoke explain --imagine rx7900xtx --kernels-to` has written, it has a line for each
distinct kernel. Nothing is run or timed.
"""

import argparse
import itertools
import json
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from assembly import COUNTED, MatrixLoop, matrix_loop
from compilers import Figures, MatrixTools, ReportError, compile_matrices, run

# The limits of the gate. The first are the other vector, shared-memory and memory instructions for
# each matrix instruction in the main loops, weighted by work, for each model and kinds of kernels.
MOST_OTHERS: dict[str, dict[tuple[str, ...], float]] = {
    "resnet50": {("convolution", "matmul"): 10},
    "gpt2": {("matmul",): 8, ("attention",): 20},
    "llama": {("matmul",): 8, ("attention",): 20},
}
MOST_DRAINS = 0.5  # for each matrix instruction in the main loops of PRODUCTS
LEAST_ON_MATRICES = 0.95  # of the multiply-adds of PRODUCTS
BATCHES = {"resnet50": (128, 32), "gpt2": (8, 2)}

LLAMA_COMMON = {
    "model_type": "llama",
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
}
LLAMA_SIZES = {
    # Four of its 32 layers, since the other layers repeat the same kernels.
    "Llama 3 8B": {
        "num_hidden_layers": 4,
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
    },
    # Its products are too small for the large blocks.
    "SmolLM2-135M": {
        "num_hidden_layers": 30,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49152,
        "tie_word_embeddings": True,
    },
}
LORA_OPTIONS = ("--lora", "8", "--sequence", "512")
LORA_BASES = ("bf16", "f16", "nf4")
LORA_BATCHES = (4, 1)
UNLIMITED_BASE = "nf4"  # is decoded in the main loops, so only kernel_faults applies

PRODUCTS = ("matmul", "convolution", "attention")


@dataclass
class Kernel:
    """All the launches of one source in a step. The first gives its line and its name."""

    line: int
    kind: str
    name: str
    source: str
    subgroup_size: int
    launches: int = 0
    work: float = 0


@dataclass(frozen=True)
class Row:
    kernel: Kernel
    figures: Figures
    loop: MatrixLoop | None  # None without a matrix instruction


def read_kernels(path: Path) -> list[Kernel]:
    kernels: dict[str, Kernel] = {}
    for number, line in enumerate(path.read_text().splitlines(), 1):
        try:
            entry = json.loads(line)
            name = entry["op"] + (f" in {entry['scope']}" if entry["scope"] else "")
            name += " (backward)" if entry["backward"] else ""
            source = entry["source"]
            first = Kernel(
                number, entry["kernel"], name, source, entry["subgroup_size"]
            )
            kernel = kernels.setdefault(source, first)
            kernel.launches += 1
            kernel.work += entry["work"]
        except (ValueError, KeyError, TypeError) as error:
            raise ReportError(
                f"{path}:{number} is not a line that --kernels-to writes: {error!r}"
            ) from error
    return list(kernels.values())


def plan(yoke: Path, model: str, *options: str) -> list[Kernel]:
    with tempfile.TemporaryDirectory(prefix="yoke-plan-") as folder:
        path = Path(folder, "kernels")
        card = ["--imagine", "rx7900xtx", "--precision", "f16"]
        command = [str(yoke), "explain", model, *card, "--kernels-to", str(path)]
        run([*command, *options], YOKE_KERNELS="")
        return read_kernels(path)


def measure(tools: MatrixTools, plans: dict[str, list[Kernel]]) -> dict[str, list[Row]]:
    """Compiles a source once, however many plans have it."""
    every = (kernel for kernels in plans.values() for kernel in kernels)
    sources = list({kernel.source: kernel.subgroup_size for kernel in every}.items())
    workers = min(len(os.sched_getaffinity(0)), len(sources))
    parts = [dict(sources[first::workers]) for first in range(workers)]
    found: dict[str, Figures] = {}
    with ThreadPoolExecutor(workers) as pool:
        for figures in pool.map(lambda part: compile_matrices(tools, part), parts):
            found |= figures
    return {
        name: [
            Row(k, found[k.source], matrix_loop(found[k.source].assembly))
            for k in kernels
        ]
        for name, kernels in plans.items()
    }


def weighted_mean(
    rows: list[Row], kinds: tuple[str, ...], figure: Callable[[MatrixLoop], float]
) -> float | None:
    """Weighted by work, over the kernels of these kinds that use matrices."""
    weighed = [
        (row.kernel.work, figure(row.loop))
        for row in rows
        if row.loop and row.kernel.kind in kinds
    ]
    total = sum(work for work, _ in weighed)
    return sum(work * value for work, value in weighed) / total if total else None


def others_per_matrix(rows: list[Row], kinds: tuple[str, ...]) -> float | None:
    return weighted_mean(rows, kinds, lambda loop: loop.others_per_matrix)


def drains_per_matrix(rows: list[Row]) -> float:
    return weighted_mean(rows, PRODUCTS, lambda loop: loop.drains_per_matrix) or 0


def share_on_matrices(rows: list[Row]) -> float:
    products = [row for row in rows if row.kernel.kind in PRODUCTS]
    total = sum(row.kernel.work for row in products)
    return sum(row.kernel.work for row in products if row.loop) / max(total, 1)


def kernel_faults(rows: list[Row]) -> Iterator[str]:
    for row in rows:
        faults = row.figures.spills()
        if row.loop and row.loop.hidden:
            faults.append(
                f"has {row.loop.hidden} instructions in rolled loops inside its main loop, "
                "which cannot be counted"
            )
        for fault in faults:
            yield f"line {row.kernel.line}, {row.kernel.name}, {fault}"


def model_faults(model: str, rows: list[Row]) -> Iterator[str]:
    for kinds, most in MOST_OTHERS[model].items():
        others = others_per_matrix(rows, kinds)
        if others is None:
            yield f"no {' or '.join(kinds)} runs on matrices"
        elif others > most:
            yield (
                f"{' and '.join(kinds)}: {others:.1f} other instructions for each matrix "
                f"instruction, and the limit is {most:g}"
            )
    if (drains := drains_per_matrix(rows)) > MOST_DRAINS:
        yield (
            f"{drains:.2f} drains of shared memory for each matrix instruction, "
            f"and the limit is {MOST_DRAINS:g}"
        )
    if (share := share_on_matrices(rows)) < LEAST_ON_MATRICES:
        yield f"only {share:.1%} of the products' multiply-adds run on matrices"


def print_kernels(rows: list[Row]) -> None:
    table = [["line", "launches", "work %", "others", "matrix+vector+shared+memory"]]
    table[0] += ["registers", "spilled B", "shared KiB", "subgroups", "first launch"]
    total = max(sum(row.kernel.work for row in rows), 1)
    for row in sorted(rows, key=lambda row: -row.kernel.work):
        kernel, figures, loop = row.kernel, row.figures, row.loop
        counts = Counter(loop.counts if loop else {})
        counts["vector"] += counts["multiply_add"]
        table.append(
            [
                str(kernel.line),
                str(kernel.launches),
                f"{100 * kernel.work / total:.1f}",
                f"{loop.others_per_matrix:.1f}" if loop else "-",
                "+".join(str(counts[k]) for k in ("matrix", *COUNTED[1:]))
                if loop
                else "-",
                str(figures.registers),
                str(figures.spilled_bytes + 4 * figures.spilled_scalars),
                str(round(figures.shared_bytes / 1024)),
                str(figures.subgroups),
                kernel.name,
            ]
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_summary(name: str, rows: list[Row]) -> None:
    figures = [
        f"{kind} {others:.1f}"
        for kind in PRODUCTS
        if (others := others_per_matrix(rows, (kind,))) is not None
    ]
    if len(figures) > 1:
        figures.append(f"all {others_per_matrix(rows, PRODUCTS):.1f}")
    print(
        f"{name}: other instructions for each matrix instruction: {', '.join(figures) or 'none'};",
        f"{drains_per_matrix(rows):.2f} drains for each;",
        f"{share_on_matrices(rows):.1%} of the products on matrices",
    )


def judge(faults: list[str]) -> int:
    """Prints the verdict, and gives the exit status."""
    for fault in faults:
        print(f"FAILED: {fault}")
    print(f"{len(faults)} faults; static, not measured")
    return 1 if faults else 0


def plan_lora(yoke: Path, size: str, base: str, batch: int) -> list[Kernel]:
    with tempfile.TemporaryDirectory(prefix="yoke-llama-") as folder:
        Path(folder, "config.json").write_text(
            json.dumps(LLAMA_COMMON | LLAMA_SIZES[size])
        )
        options = ["--init", folder, "--base-type", base, "--batch", str(batch)]
        return plan(yoke, "llama", *LORA_OPTIONS, *options)


def report_models(tools: MatrixTools, yoke: Path, each: bool) -> int:
    plans = {
        f"{model} at batch {batch}": plan(yoke, model, "--batch", str(batch))
        for model, batches in BATCHES.items()
        for batch in batches
    }
    unlimited = set()
    for size, base, batch in itertools.product(LLAMA_SIZES, LORA_BASES, LORA_BATCHES):
        name = f"llama with LoRA on {base} at batch {batch}, as {size}"
        plans[name] = plan_lora(yoke, size, base, batch)
        if base == UNLIMITED_BASE:
            unlimited.add(name)
    faults = []
    for name, rows in measure(tools, plans).items():
        if each:
            print_kernels([row for row in rows if row.kernel.kind in PRODUCTS])
        print_summary(name, rows)
        found = [] if name in unlimited else [*model_faults(name.split()[0], rows)]
        found += kernel_faults(rows)
        faults += [f"{name}: {fault}" for fault in found]
    return judge(faults)


def choose(path: Path, arguments: argparse.Namespace) -> list[Kernel]:
    kernels = read_kernels(path)
    if arguments.assembly:
        chosen = [kernel for kernel in kernels if kernel.line == arguments.assembly]
    else:
        chosen = [
            kernel
            for kernel in kernels
            if (arguments.all or kernel.kind in PRODUCTS)
            and arguments.only.search(kernel.name)
        ]
    if not chosen:
        raise ReportError(
            f"no kernel of {path} is chosen; --all lists them with their lines"
        )
    return chosen


def report_files(tools: MatrixTools, arguments: argparse.Namespace) -> int:
    plans = {str(path): choose(path, arguments) for path in arguments.files}
    faults = []
    for name, rows in measure(tools, plans).items():
        if arguments.assembly:
            print(rows[0].figures.assembly)
        print_kernels(rows)
        print_summary(name, rows)
        faults += [f"{name}: {fault}" for fault in kernel_faults(rows)]
    return judge(faults)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/compilers matrices", description=__doc__
    )
    add = parser.add_argument
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    add("files", type=Path, nargs="*", metavar="FILE", help="written by --kernels-to")
    add(
        "--each",
        action="store_true",
        help="without a file: a line for each product too",
    )
    add(
        "--all",
        action="store_true",
        help="every kernel of the files, not only the products",
    )
    add(
        "--only",
        type=re.compile,
        default="",
        metavar="REGEX",
        help="of first launches' names",
    )
    add(
        "--assembly",
        type=int,
        metavar="LINE",
        help="print that of the kernel with this line",
    )
    try:
        arguments = parser.parse_args()
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    if not arguments.files and (
        arguments.all or arguments.only.pattern or arguments.assembly
    ):
        parser.error(
            "--all, --only and --assembly choose among the kernels of a file; name one"
        )
    return arguments


def main() -> int:
    arguments = parse_arguments()
    tools = MatrixTools.of_build(arguments.build)
    try:
        if arguments.files:
            return report_files(tools, arguments)
        return report_models(tools, arguments.build / "yoke", arguments.each)
    except (ReportError, OSError, UnicodeError) as error:
        print(f"scripts/compilers: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
