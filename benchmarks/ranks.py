#!/usr/bin/env python3
"""Trains resnet18 on one and on two ranks of one core each, with Yoke and with PyTorch's DDP.

Each rank has the same batch, of generated pictures. Yoke runs on PoCL with one thread, and DDP over
gloo. The four run in turn, and each speed-up is taken within a round. Needs torchvision and Open MPI.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torchvision
from safetensors.torch import save_file
from torch import Tensor, distributed

CLASSES = 10


def generate(samples: int, side: int) -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    return torch.randn(samples, 3, side, side), torch.arange(samples) % CLASSES


def be_ddp_rank(arguments: argparse.Namespace) -> None:
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    ranks = int(os.environ["OMPI_COMM_WORLD_SIZE"])
    torch.set_num_threads(1)
    distributed.init_process_group(
        "gloo", f"file://{arguments.ddp_store}", rank=rank, world_size=ranks
    )
    model = torch.nn.parallel.DistributedDataParallel(
        torchvision.models.resnet18(num_classes=CLASSES)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    inputs, labels = generate(arguments.batch, arguments.side)
    times = []
    for _ in range(arguments.steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        times.append(time.perf_counter())
    rate = (len(times) - 1) * ranks * arguments.batch / (times[-1] - times[0])
    if rank == 0:
        print(json.dumps({"samples_per_second": rate}))
    distributed.destroy_process_group()


def launch(ranks: int, command: list[str]) -> float:
    environment = os.environ | {
        "POCL_MAX_PTHREAD_COUNT": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    done = subprocess.run(
        ["mpirun", "--bind-to", "hwthread", "--use-hwthread-cpus", "-n", str(ranks)]
        + command,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return float(json.loads(done.stdout.splitlines()[-1])["samples_per_second"])


def train(trainer: str, ranks: int, arguments: argparse.Namespace, data: Path) -> float:
    if trainer == "DDP":
        store = data.with_name(f"store{time.time_ns()}")
        return launch(ranks, [sys.executable, *sys.argv, f"--ddp-store={store}"])
    options = (
        f"--json --devices opencl:0 --optimizer sgd --momentum 0.9 --steps {arguments.steps} "
        f"--batch {ranks * arguments.batch} --norm-group {arguments.batch}"
    )
    command = [arguments.yoke, "train", "resnet18", "--data", str(data)]
    return launch(ranks, command + options.split())


def summary(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def compare(arguments: argparse.Namespace) -> None:
    rates: dict[tuple[str, int], list[float]] = {
        (trainer, ranks): [] for trainer in ("Yoke", "DDP") for ranks in (1, 2)
    }
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "samples.safetensors")
        inputs, labels = generate(2 * arguments.batch, arguments.side)
        save_file({"inputs": inputs, "labels": labels}, data)
        for _ in range(arguments.rounds):
            for (trainer, ranks), measured in rates.items():
                measured.append(train(trainer, ranks, arguments, data))
    for trainer in ("Yoke", "DDP"):
        one, two = rates[trainer, 1], rates[trainer, 2]
        ratios = [b / a for a, b in zip(one, two, strict=True)]
        print(
            f"{trainer}: samples/s on one rank {summary(one)}, on two {summary(two)}; "
            f"speed-up {summary(ratios)}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--yoke", default="build/yoke")
    parser.add_argument("--batch", type=int, default=16, help="on each rank")
    parser.add_argument("--side", type=int, default=224, help="of a picture")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ddp-store", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (be_ddp_rank if arguments.ddp_store else compare)(arguments)


if __name__ == "__main__":
    main()
