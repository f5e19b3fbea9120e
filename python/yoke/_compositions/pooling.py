"""Max pooling that also gives the places of its maxima. Those are computed only if they are used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._metas import Meta, dense
from .._nodes import Node, constant, positions, where, yk
from .._places import Placed, tensor_of
from .._recording import call
from .._rules import windows
from .table import composition

Sizes = Sequence[int]


def _winners(_: Meta, x: Node, sides: Sequence[Callable[[], list[list[int]]]]) -> Node:
    """Each of `sides` lists, for one axis, the positions that each window covers."""
    places = torch.zeros(1, 1, dtype=torch.int32)  # [windows, elements of a window]
    for count, side in zip(x.shape[-len(sides) :], sides, strict=True):
        covered = side()
        longest = max(map(len, covered))
        own = torch.tensor([row + row[-1:] * (longest - len(row)) for row in covered])
        places = (places[:, None, :, None] * count + own[None, :, None, :]).flatten(2).flatten(0, 1)
    listed = constant(places)
    candidates = yk.select(x.reshape((*x.shape[: -len(sides)], -1)), -1, listed)
    first = yk.argmax(candidates, -1).reshape((*candidates.shape[:-1], 1))
    return yk.sum_i32(where(positions(candidates.shape, -1).equals(first), listed, 0), -1)


def _with_winners(x: Placed, maxima: torch.Tensor, sides: Sequence[Any]) -> tuple[Any, Any]:
    meta = dense(maxima.shape, torch.int64)
    return maxima, tensor_of(x.place.get().derive(meta, _winners, tuple(sides)))


def _even_windows(count: int, size: int) -> Callable[[], list[list[int]]]:
    return lambda: [[*range(i * count // size, -(-(i + 1) * count // size))] for i in range(size)]


def _sliding_windows(count: int, number: int, *window: int) -> Callable[[], list[list[int]]]:
    size, stride, padding, dilation = window
    starts = range(-padding, number * stride - padding, stride)
    reach = size * dilation
    return lambda: [[p for p in range(s, s + reach, dilation) if 0 <= p < count] for s in starts]


def _register(axes: int) -> None:
    @composition(f"adaptive_max_pool{axes}d.default")
    def adaptive(x: Placed, sizes: Sizes) -> tuple[Any, Any]:
        maxima = call(windows.adaptive_max_pool, (*x.shape[:-axes], *sizes), x.dtype, x, axes)
        return _with_winners(x, maxima, list(map(_even_windows, x.shape[-axes:], sizes)))

    @composition(f"max_pool{axes}d_with_indices.default")
    def sliding(x: Placed, sizes: Sizes, strides: Sizes, *rest: Any) -> tuple[Any, Any]:
        maxima = getattr(torch, f"max_pool{axes}d")(x, sizes, strides, *rest)
        window = (
            windows.for_each_axis(given, axes) for given in (sizes, strides or sizes, *rest[:2])
        )
        sides = map(_sliding_windows, x.shape[-axes:], maxima.shape[-axes:], *window)
        return _with_winners(x, maxima, list(sides))


for _axes in (1, 2, 3):
    _register(_axes)
