"""The commands that start each side, on the same data and cores."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path

from .host import Device, Host
from .work import Work
from .workers import Command, output_of

THREAD_VARIABLES = (
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_CPU_MAX_CU_COUNT",
    "LP_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
)


def threads(count: int) -> dict[str, str]:
    return dict.fromkeys(THREAD_VARIABLES, str(count))


def on_cores(cores: Sequence[int], *words: str, **variables: str) -> Command:
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    return Command([*pinned, *words], threads(len(cores)) | variables)


@cache
def files_of(host: Host, work: Work) -> dict[str, str]:
    """Has the stepper save the weights and the batch that it will generate again."""
    stem = f"{work.model}-{hashlib.sha256(repr(work).encode()).hexdigest()[:8]}"
    files = {
        f"{part}_file": str(host.folder / f"{stem}-{part}.safetensors")
        for part in ("batch", "weights")
    }
    request = asdict(work) | files | {"devices": host.fastest().id}
    output_of(Command([host.program("stepper"), json.dumps(request)]))
    return files


def yoke_side(
    host: Host,
    work: Work,
    devices: Sequence[Device],
    cores: Sequence[int] = (),
    trace_file: str = "",
) -> Command:
    ids = ",".join(device.id for device in devices)
    request = asdict(work) | {"devices": ids, "trace_file": trace_file}
    return on_cores(cores or host.cores, host.program("stepper"), json.dumps(request))


def peer_side(
    host: Host,
    peer: str,
    work: Work,
    device: Device,
    cores: Sequence[int] = (),
    **options: object,
) -> Command:
    """`peer` is a module of comparison.peers, and the options are more fields of its Request."""
    request = {
        "work": asdict(work),
        "device": asdict(device),
        **files_of(host, work),
        **options,
    }
    words = [sys.executable, "-m", "comparison.peers", peer, json.dumps(request)]
    path = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH", "")]
    return on_cores(
        cores or host.cores, *words, PYTHONPATH=":".join(filter(None, path))
    )


def training_command(host: Host, work: Work, device: Device, steps: int) -> list[str]:
    """`yoke train` on the same work."""
    files = files_of(host, work)
    options = {
        "data": files["batch_file"],
        "init": files["weights_file"],
        "devices": device.id,
        "steps": steps,
        "batch": work.batch,
        "norm-group": work.norm_group or work.batch,
        "optimizer": "sgd",
        "lr": work.learning_rate,
        "momentum": work.momentum,
    }
    words = [
        word for key, value in options.items() for word in (f"--{key}", str(value))
    ]
    flags = ["--json", "--no-shuffle", "--no-checkpoint"]
    return [host.program("yoke"), "train", work.model, *flags, *words]
