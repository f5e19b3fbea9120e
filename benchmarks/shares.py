#!/usr/bin/env python3
"""Compares `--shares auto` with hand-set shares on two devices, run in turn.

Each round measures `auto` afresh, with an empty profile. The hand-set shares give the second device
0, 1/16, 2/16, ... 8/16 of the batch, so name the faster device first.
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", help="two, such as opencl:0,vulkan:0")
    parser.add_argument("--model", default="cnn")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--yoke", default="build/yoke")
    parser.add_argument("--steps", type=int, default=11)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    by_hand = [
        f"{BATCH - rows},{rows}" for rows in range(0, BATCH // 2 + 1, BATCH // 16)
    ]
    runs: dict[str, list[Run]] = {shares: [] for shares in [*by_hand, "auto"]}
    for _ in range(arguments.rounds):
        for shares, done in runs.items():
            done.append(train(arguments, shares))
    check([run for done in runs.values() for run in done])

    rates = {
        shares: [run.samples_per_second for run in done]
        for shares, done in runs.items()
    }
    for shares, each in rates.items():
        spread = f"{min(each):.0f} to {max(each):.0f}"
        print(f"{shares:>8} {statistics.median(each):8.0f} samples/s ({spread})")
    best = max(by_hand, key=lambda shares: statistics.median(rates[shares]))
    ratio = statistics.median(rates["auto"]) / statistics.median(rates[best])
    print(
        f"auto chose {' and '.join(run.shares for run in runs['auto'])}: {ratio:.2f} of {best}"
    )


if __name__ == "__main__":
    main()
