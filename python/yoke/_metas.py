"""The shapes, strides and types of tensors, and those of an op's results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from . import _native as native
from ._errors import UnsupportedError

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
INTEGERS = frozenset((torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8))
_HELD = frozenset((*FLOATS, *INTEGERS, torch.bool))

# A script whose shapes never repeat would otherwise fill the memory with these caches.
MAX_CACHED = 100_000


class Meta:
    """Equal metas are usually one object, so that they hash quickly."""

    __slots__ = ("count", "dtype", "is_float", "is_integer", "shape", "size", "strides")

    def __init__(self, size: torch.Size, strides: tuple[int, ...], dtype: torch.dtype) -> None:
        self.size = size
        self.shape: tuple[int, ...] = tuple(size)
        self.strides = strides
        self.dtype = dtype
        self.count: int = math.prod(size)
        self.is_float: bool = dtype.is_floating_point
        self.is_integer = dtype in INTEGERS

    def check(self) -> None:
        if self.dtype not in _HELD:
            raise UnsupportedError(f"the devices have no {self.dtype}; convert with .float() first")
        if len(self.shape) > native.MAX_RANK:
            raise UnsupportedError(f"{list(self.shape)} has more than {native.MAX_RANK} axes")

    def example(self) -> torch.Tensor:
        return torch.empty_strided(self.size, self.strides, dtype=self.dtype, device="meta")


_metas: dict[Any, Meta] = {}


def meta_of(tensor: torch.Tensor) -> Meta:
    key = (tensor.shape, tensor.stride(), tensor.dtype)
    found = _metas.get(key)
    if found is None:
        if len(_metas) > MAX_CACHED:
            _metas.clear()
        found = _metas[key] = Meta(*key)
    return found


def dense(shape: Sequence[int], dtype: torch.dtype) -> Meta:
    key = (shape if isinstance(shape, tuple) else tuple(shape), dtype)
    found = _metas.get(key)
    if found is None:
        found = _metas[key] = meta_of(torch.empty(key[0], dtype=dtype, device="meta"))
    return found
