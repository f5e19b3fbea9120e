"""What the peers share: the request that starts one, and the face that it shows."""

import ctypes
from dataclasses import dataclass
from typing import Protocol

from ..errors import Absent
from ..host import Device
from ..work import Work

SAMPLED_ELEMENTS = 64


@dataclass(frozen=True)
class Request:
    work: Work
    device: Device
    batch_file: str  # "inputs" and "labels", or the matrices "first" and "second"
    weights_file: str
    ggml: str = ""
    channels_last: bool = False
    tf32: bool = False  # PyTorch keeps its defaults, under which cuDNN rounds to TF32
    counts_memory: bool = False
    ranks: int = 0  # of DDP, which meet at the file `store`
    rank: int = 0
    store: str = ""


class Peer(Protocol):
    name: str

    def run(self, repeats: int) -> None:
        """Returns when the device is idle."""

    def observe(self) -> dict[str, object]:
        """The fields of a Reply but its seconds. This is not timed."""


def sampled_positions(count: int) -> list[int]:
    """The elements of a product that are compared, as in benchmarks/stepper.c."""
    return [i * (count - 1) // (SAMPLED_ELEMENTS - 1) for i in range(SAMPLED_ELEMENTS)]


def load_library(name: str, remedy: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(name)
    except OSError as error:
        raise Absent(f"{error}; {remedy}") from None
