#!/usr/bin/env python3
"""Compares `--shares auto` with hand-set shares on two devices, run in turn.

The hand-set shares give the second device 0, 1/16, 2/16, ... 8/16 of the batch, so name the faster
device first. The best of them then runs again in pairs with `auto`, because the best of many noisy
figures is too high. Each run of `auto` measures afresh, with an empty profile.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass

BATCH = 128


@dataclass
class Run:
    shares: str
    samples_per_second: float
    losses: list[float]


def train(arguments: argparse.Namespace, shares: str) -> Run:
    command = [arguments.yoke, "train", arguments.model, "--json", "--optimizer", "sgd"]
    command += [
        "--no-checkpoint",
        "--data",
        arguments.data,
        "--devices",
        arguments.devices,
        "--shares",
        shares,
    ]
    command += ["--batch", str(BATCH), "--steps", str(arguments.steps)]
    with tempfile.TemporaryDirectory() as profile:
        environment = os.environ | {"YOKE_PROFILE_DIR": profile}
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    chosen = re.search(r"shares are (\S+)", done.stderr)
    return Run(
        chosen[1] if chosen else shares,
        events[-1]["samples_per_second"],
        [event["loss"] for event in events if event["event"] == "step"],
    )


def check(runs: list[Run]) -> None:
    for run in runs:
        for loss, expected in zip(run.losses[:5], runs[0].losses, strict=False):
            if abs(loss - expected) > 1e-4 * expected:
                raise SystemExit(
                    f"the shares {run.shares} gave the loss {loss}, not {expected}"
                )


def summary(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def find_best(arguments: argparse.Namespace) -> str:
    by_hand = [
        f"{BATCH - rows},{rows}" for rows in range(0, BATCH // 2 + 1, BATCH // 16)
    ]
    rounds = [
        [train(arguments, shares) for shares in by_hand]
        for _ in range(arguments.rounds)
    ]
    check([run for runs in rounds for run in runs])
    rates = {
        s: [runs[i].samples_per_second for runs in rounds]
        for i, s in enumerate(by_hand)
    }
    for shares, each in rates.items():
        print(f"{shares:>8}: {summary(each, 0)} samples/s")
    return max(rates, key=lambda shares: statistics.median(rates[shares]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", help="two, such as opencl:0,vulkan:0")
    parser.add_argument("--model", default="cnn")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--yoke", default="build/yoke")
    parser.add_argument("--steps", type=int, default=11)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=9)
    arguments = parser.parse_args()

    best = find_best(arguments)
    pairs = [
        (train(arguments, "auto"), train(arguments, best))
        for _ in range(arguments.pairs)
    ]
    check([run for pair in pairs for run in pair])
    ratios = [
        auto.samples_per_second / by_hand.samples_per_second for auto, by_hand in pairs
    ]
    print("auto chose", *(auto.shares for auto, _ in pairs))
    print(f"auto over {best}: {summary(ratios, 2)}")


if __name__ == "__main__":
    main()
