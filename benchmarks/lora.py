"""Times LoRA on SmolLM2 at 512 tokens, with Yoke on PoCL and with transformers and PEFT.

Both sides train the same adapter on the same tokens and cores, and must give the same losses.
It needs transformers and peft, and downloads the weights. docs/internals/benchmarks.md has the
method.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from comparison.agreement import require_agreement
from comparison.errors import Absent, Failure
from comparison.host import Host, list_devices
from comparison.rounds import Schedule
from comparison.sides import on_cores
from comparison.workers import Command

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS, RANK, RATE = 512, 8, 0.001
STEPS = 4  # of which the first is not timed
MIB = 1 << 20


@dataclass(frozen=True)
class Run:
    losses: list[float]
    tokens_per_second: float
    peak_bytes: int


def observe(command: Command) -> tuple[list[dict[str, Any]], int]:
    """A program's lines of JSON, and its peak resident memory in bytes.

    Linux starts a child's peak at the size of its parent, so this script never imports PyTorch.
    """
    variables = {**os.environ, **command.variables}
    with subprocess.Popen(
        command.words, env=variables, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout
        lines = child.stdout.readlines()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        raise Failure(f"{' '.join(command.words)} ended with status {child.returncode}")
    return [json.loads(line) for line in lines], usage.ru_maxrss * 1024


def train(command: Command) -> Run:
    events, peak_bytes = observe(command)
    losses = [event["loss"] for event in events if event["event"] == "step"]
    return Run(losses, TOKENS * events[-1]["samples_per_second"], peak_bytes)


def prepare_sides(host: Host, base_type: str) -> dict[str, Command]:
    device = host.opencl_cpu()
    data, adapter = host.folder / "tokens.safetensors", host.folder / "adapter"

    def command(*words: object, **options: object) -> Command:
        shared = {"data": data, "adapter": adapter, "steps": STEPS}
        for key, value in (shared | options).items():
            words += (f"--{key.replace('_', '-')}", value)
        return on_cores(host.cores, *map(str, words))

    peer = (sys.executable, Path(__file__).with_name("lora_peft.py"))
    (made,), _ = observe(
        command(*peer, "prepare", init=REPOSITORY, lora=RANK, sequence=TOKENS)
    )
    print(f"Yoke on {device} with its base in {base_type}, against {made['name']}")
    print(f"Cores: {len(host.cores)}; tokens in a step: {TOKENS}; rank: {RANK}")
    yoke = (host.program("yoke"), "train", "llama")
    flags = ("--json", "--no-shuffle", "--no-checkpoint")
    both = {"init": made["base"], "lr": RATE}
    return {
        "Yoke": command(
            *yoke, *flags, **both, batch=1, devices=device.id, base_type=base_type
        ),
        "PEFT": command(*peer, "train", **both),
    }


def print_spread(name: str, values: list[float], digits: int) -> None:
    middle, low, high = (f"{pick(values):.{digits}f}" for pick in (median, min, max))
    print(f"{name}: {middle} ({low} to {high})")


def compare(host: Host, base_type: str) -> None:
    sides = prepare_sides(host, base_type)
    runs: dict[str, list[Run]] = {name: [] for name in sides}
    busy = host.is_busy()
    for number in host.schedule.each():
        for name in sorted(sides, reverse=number % 2 == 0):
            run = train(sides[name])
            runs[name].append(run)
            busy |= host.is_busy()
            print(
                f"Round {number + 1}, {name}: {run.tokens_per_second:.0f} tokens/s,",
                f"{run.peak_bytes / MIB:.0f} MiB, losses",
                *(f"{loss:.5f}" for loss in run.losses),
                flush=True,
            )
        ours, theirs = runs["Yoke"][-1], runs["PEFT"][-1]
        require_agreement(ours.losses, theirs.losses, "PEFT", "f32")
    for name, side in runs.items():
        print_spread(f"{name}, tokens/s", [run.tokens_per_second for run in side], 0)
        print_spread(f"{name}, peak MiB", [run.peak_bytes / MIB for run in side], 0)
    pairs = list(zip(runs["Yoke"], runs["PEFT"], strict=True))
    speeds = [a.tokens_per_second / b.tokens_per_second for a, b in pairs]
    memories = [b.peak_bytes / a.peak_bytes for a, b in pairs]
    print_spread("Yoke's speed over PEFT's", speeds, 2)
    print_spread("PEFT's memory over Yoke's", memories, 2)
    if busy:
        print("Other programs were using these cores, so discard the speeds.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="the folder with yoke")
    add("--rounds", type=int, default=3, help="how often each side runs")
    add(
        "--base-type",
        choices=("bf16", "f32"),
        default="bf16",
        help="how Yoke stores the frozen weights",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    schedule = Schedule(arguments.rounds, float("inf"))
    try:
        devices = list_devices(arguments.build.absolute() / "yoke")
        with TemporaryDirectory(prefix="yoke-lora-") as folder:
            host = Host(arguments.build.absolute(), Path(folder), schedule, devices, "")
            compare(host, arguments.base_type)
    except (Absent, Failure) as error:
        sys.exit(f"benchmarks/lora.py: {error}")


if __name__ == "__main__":
    main()
