"""Finds the main loop of AMD's or Intel's assembly, and counts its instructions by kind."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "matrix", "multiply_add", "vector", "shared", "memory", "barrier", "drain", "other"
]
COUNTED: tuple[Kind, ...] = ("multiply_add", "vector", "shared", "memory")


@dataclass(frozen=True)
class Syntax:
    label: re.Pattern[str]  # of a whole line
    instruction: re.Pattern[str]  # its group is the operation
    jump: re.Pattern[str]  # of an operation
    classify: Callable[[str, str], Kind]  # an operation and its line


@dataclass(frozen=True)
class Mix:
    """Each instruction counts once, however often it runs."""

    in_loop: bool  # else the kernel has no loop, and these are all its instructions
    counts: dict[Kind, int]

    @property
    def share(self) -> float:
        """Of multiply-adds among the vector and memory instructions."""
        total = sum(self.counts.get(kind, 0) for kind in COUNTED)
        return self.counts.get("multiply_add", 0) / max(total, 1)


@dataclass(frozen=True)
class MatrixLoop:
    """The loop of a kernel that has the most other instructions for each matrix instruction."""

    counts: dict[Kind, int]
    # Counted instructions in loops without a matrix instruction that lie inside one with some.
    # Their trips are unknown, so the figure says too little.
    hidden: int

    @property
    def others_per_matrix(self) -> float:
        return sum(self.counts.get(kind, 0) for kind in COUNTED) / self.counts["matrix"]

    @property
    def drains_per_matrix(self) -> float:
        """A drain waits until no access to shared memory is under way."""
        return self.counts.get("drain", 0) / self.counts["matrix"]


def classify_amd(operation: str, line: str) -> Kind:
    if operation.startswith("v_wmma"):
        return "matrix"
    if re.match(r"v_(fma|mad|mac)(c|ak|mk)?_f32", operation):
        return "multiply_add"
    if operation.startswith("v_"):
        return "vector"
    if operation.startswith("ds_"):
        return "shared"
    if re.match(
        r"t?buffer_(load|store|atomic)|global_|flat_|scratch_|s_(buffer_)?load",
        operation,
    ):
        return "memory"
    if operation == "s_waitcnt" and "lgkmcnt(0)" in line:
        return "drain"
    return "barrier" if operation == "s_barrier" else "other"


def classify_intel(operation: str, line: str) -> Kind:
    if operation == "sync.bar":
        return "barrier"
    if re.match(
        r"sync|nop|goto|join|jmpi|while|if|else|endif|break|send.gtwy", operation
    ):
        return "other"
    if re.match(r"send|load|store|atomic", operation):
        # Before the load-store cache, shared memory is binding 254 of a data port.
        local = ".slm" in operation or re.search(r"0x[0-9A-F]{6}FE\b", line)
        return "shared" if local else "memory"
    if "(1|" in line:
        return "other"
    return "multiply_add" if re.search(r"\bmad \(\S+ +\S+:f ", line) else "vector"


AMD = Syntax(
    re.compile(r"(BB\d+):"),
    re.compile(r"\t(\w+)"),
    re.compile("s_c?branch"),
    classify_amd,
)
INTEL = Syntax(
    re.compile(r"(\w+):"),
    re.compile(r"(?:\(\S+\))? +([a-z][\w.]*)"),
    re.compile("goto|jmpi|while"),
    classify_intel,
)


def parse(assembly: str, syntax: Syntax) -> tuple[list[Kind], list[range]]:
    """Gives the kinds of the instructions, and the span of each jump backwards."""
    kinds: list[Kind] = []
    labels: dict[str, int] = {}
    loops = []
    for line in assembly.splitlines():
        if label := syntax.label.fullmatch(line):
            labels[label[1]] = len(kinds)
        elif instruction := syntax.instruction.match(line):
            kinds.append(syntax.classify(instruction[1], line))
            if syntax.jump.match(instruction[1]):
                earlier = (labels[word] for word in line.split() if word in labels)
                loops += [range(start, len(kinds)) for start in earlier]
    if not kinds:
        raise ValueError(f"the assembly has no instruction: {assembly[:200]}")
    return kinds, loops


def main_loop(assembly: str, syntax: Syntax) -> Mix:
    """The main loop is the first that multiplies, with all the loops around and inside it.

    So neither an inner loop without the loads nor fused work after the sums can stand in for it.
    If no loop multiplies, it is the longest.
    """
    kinds, loops = parse(assembly, syntax)
    outermost: list[range] = []
    for loop in sorted(loops, key=lambda loop: loop.start):
        if outermost and loop.start < outermost[-1].stop:
            outermost[-1] = range(
                outermost[-1].start, max(outermost[-1].stop, loop.stop)
            )
        else:
            outermost.append(loop)
    bodies = [kinds[loop.start : loop.stop] for loop in outermost]
    longest = max(bodies, key=len, default=kinds)
    body = next((body for body in bodies if "multiply_add" in body), longest)
    return Mix(bool(bodies), dict(Counter(body)))


def matrix_loop(assembly: str) -> MatrixLoop | None:
    """Of AMD's assembly; None if it has no matrix instruction.

    Every loop with matrix instructions is counted whole, with its inner loops once. Whatever their
    trips, the kernel's true figure is then no worse than that of the worst. Without such a loop,
    the whole kernel counts.
    """
    kinds, jumps = parse(assembly, AMD)
    if "matrix" not in kinds:
        return None
    # Several jumps may go back to one start.
    ends = {jump.start: jump.stop for jump in jumps}
    loops = [range(start, stop) for start, stop in ends.items()]
    multiplying = [loop for loop in loops if "matrix" in kinds[loop.start : loop.stop]]
    hidden = {
        place
        for loop in loops
        if loop not in multiplying and any(loop.start in outer for outer in multiplying)
        for place in loop
        if kinds[place] in COUNTED
    }
    candidates = [
        MatrixLoop(dict(Counter(kinds[loop.start : loop.stop])), len(hidden))
        for loop in multiplying or [range(len(kinds))]
    ]
    return max(candidates, key=lambda loop: loop.others_per_matrix)
