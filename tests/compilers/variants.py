"""The kernels that catalogue.c prints, with names for their variants."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from compilers import run

# Origins of kernels that no GPU gets unless they are asked for.
OPTIONAL = ("baseline", "tuned")
DIRECTIONS = ("forward", "input", "weight")
MODES = ("online", "statistics", "sums", "queries", "keys", "mask", "values")


@dataclass(frozen=True)
class Kernel:
    origin: str
    operation: str  # the launch's name
    variant: str  # the operation, and what selects its code
    name: str  # unique in one language
    source: str

    @property
    def is_default(self) -> bool:
        return self.origin not in OPTIONAL

    @property
    def is_tiled_product(self) -> bool:
        """Whether it is a matmul or a convolution, with enough rows for tiles."""
        direct = self.variant.endswith(("thin", "depthwise"))
        return self.operation in ("matmul", "convolution") and not direct


def constants_of(source: str) -> dict[str, int]:
    found = re.findall(r"^#define (\w+) (\d+)u?$", source, re.MULTILINE)
    return {name: int(value) for name, value in reversed(found)}


def name_variant(origin: str, operation: str, c: dict[str, int]) -> str:
    words = [operation]
    if "DIRECTION" in c:
        words.append(DIRECTIONS[c["DIRECTION"]])
    if operation == "attention":
        words.append(MODES[c["MODE"]])
    elif "STRIP" in c and "DIRECTION" in c:
        words.append("depthwise")
    elif "BLOCK_M" in c:
        words.append(f"{c['BLOCK_M']}x{c['BLOCK_N']}x{c['BLOCK_K']}")
    elif "TILE_M" in c:
        words.append("plain" if origin == "baseline" else "thin")
    return " ".join(words)


def name_operand(c: dict[str, int], letter: str, outer: str) -> str:
    """Such as k4: vectors along k."""
    axis = "k" if c[f"{letter}_ALONG_DEPTH"] else outer
    return axis + ("4" if c[f"{letter}_VECTORS"] else "1")


def name_details(c: dict[str, int]) -> list[str]:
    words = []
    if "WINDOW_HEIGHT" in c:
        words.append(f"{c['WINDOW_HEIGHT']}x{c['WINDOW_WIDTH']}/{c['STRIDE_Y']}")
    if "A_VECTORS" in c:
        words.append(f"{name_operand(c, 'A', 'm')},{name_operand(c, 'B', 'n')}")
    return words + [
        flag.lower() for flag in ("CAUSAL", "MASKED", "DROPS") if c.get(flag)
    ]


def list_kernels(programs: Path, language: str) -> list[Kernel]:
    """Each distinct source once, under its first origin."""
    kernels: dict[str, Kernel] = {}
    seen: Counter[str] = Counter()
    for line in run([str(programs / "kernel_catalogue"), language]).splitlines():
        entry = json.loads(line)
        origin, operation, source = entry["origin"], entry["name"], entry["source"]
        if source not in kernels:
            constants = constants_of(source)
            variant = name_variant(origin, operation, constants)
            name = " ".join([variant, *name_details(constants), origin])
            seen[name] += 1
            kernels[source] = Kernel(
                origin, operation, variant, f"{name} {seen[name]}", source
            )
    return list(kernels.values())


def one_of_each_variant(kernels: list[Kernel]) -> list[Kernel]:
    """The one with the most scalar operands and then the most fused work: the nearest to spilling."""

    def pressure(kernel: Kernel) -> tuple[int, int]:
        return kernel.source.count("_VECTORS 0\n"), len(kernel.source)

    defaults = [kernel for kernel in kernels if kernel.is_default]
    return list(
        {kernel.variant: kernel for kernel in sorted(defaults, key=pressure)}.values()
    )
