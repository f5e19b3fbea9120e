"""Yoke's random numbers, written from their definition: Threefry-2x32 under a hashed name."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import TypeAlias

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor

Words: TypeAlias = NDArray[np.uint32]
ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)


def threefry(key: int, low: Words, high: Words) -> tuple[Words, Words]:
    first, second = key & 0xFFFFFFFF, key >> 32
    keys = np.array([first, second, first ^ second ^ 0x1BD11BDA], dtype=np.uint32)
    low, high = low + keys[0], high + keys[1]
    for turn in range(20):
        rotation = ROTATIONS[turn % 8]
        low = low + high
        high = (high << rotation | high >> (32 - rotation)) ^ low
        if turn % 4 == 3:
            injection = turn // 4 + 1
            low = low + keys[injection % 3]
            high = high + keys[(injection + 1) % 3] + injection
    return low, high


def stream_key(name: str, step: int, use: int) -> int:
    """For seed 0."""
    key: int = xxhash.xxh64_intdigest(name.encode())
    for counter in (step, use):
        low, high = threefry(
            key, np.array([counter], np.uint32), np.zeros(1, np.uint32)
        )
        key = int(high[0]) << 32 | int(low[0])
    return key


def unit(words: Words) -> Tensor:
    return torch.from_numpy((words >> 8) * 2.0**-24)


def initial_uniform(name: str, shape: Sequence[int], spread: float) -> Tensor:
    counters = np.arange(prod(shape), dtype=np.uint32)
    low, _ = threefry(stream_key(name, 0, 0), counters, np.zeros_like(counters))
    return (spread * (2 * unit(low) - 1)).reshape(tuple(shape)).float()


def batch_uniform(key: int, shape: Sequence[int]) -> Tensor:
    """An element's counter is its place in its sample, then the sample's in the batch."""
    rows, places = np.indices((shape[0], prod(shape[1:])), dtype=np.uint32)
    return unit(threefry(key, places, rows)[0]).reshape(tuple(shape))


class Streams:
    """The draws of one training step after another."""

    def __init__(self) -> None:
        self.step = 1
        self.uses: Counter[str] = Counter()

    def end_step(self) -> None:
        self.step += 1
        self.uses.clear()

    def next_key(self, name: str) -> int:
        self.uses[name] += 1
        return stream_key(name, self.step, self.uses[name] - 1)

    def dropout(self, x: Tensor, name: str, probability: float) -> Tensor:
        kept = batch_uniform(self.next_key(name), x.shape).float() >= probability
        return x * kept / (1 - probability)

    def normal(self, name: str, shape: Sequence[int]) -> Tensor:
        """Box and Muller's method, on the streams of a key and of its complement."""
        key = self.next_key(name)
        radius = (-2 * (1 - batch_uniform(key, shape)).log()).sqrt()
        return radius * (2 * torch.pi * batch_uniform(key ^ (2**64 - 1), shape)).cos()
