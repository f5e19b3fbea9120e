"""Indexing by tensors, and the ops whose result's shape depends on values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._errors import UnsupportedError
from .._metas import Meta
from .._nodes import Node, require, where, yk
from .._places import Placed
from .._reading import read
from .._recording import call, on_devices
from .._rules import indexing as rules
from .table import composition

Indices = Sequence[torch.Tensor | None]


def _on_host(x: torch.Tensor) -> torch.Tensor:
    return read(x) if isinstance(x, Placed) else x


@composition("nonzero.default")
def nonzero(x: Placed) -> torch.Tensor:
    """The result's shape depends on the values, so they have to come to the host."""
    return _on_host(x if x.dtype == torch.bool else x.ne(0)).nonzero()


def _is_mask(index: torch.Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _without_masks(shape: Sequence[int], indices: Indices) -> list[torch.Tensor | None]:
    plain: list[torch.Tensor | None] = []
    for index in indices:
        if index is None or not _is_mask(index):
            plain.append(index)
        elif index.shape != tuple(shape[len(plain) : len(plain) + index.dim()]):
            raise IndexError(f"the mask {list(index.shape)} does not fit the tensor {list(shape)}")
        else:
            plain += _on_host(index).nonzero().unbind(1)
    if len(plain) > len(shape):
        raise IndexError(f"too many indices for a tensor of {len(shape)} axes")
    return plain


def _wrapped_on_devices(_: Meta, index: Node, count: int) -> Node:
    require(yk.logical_and(index >= -count, index < count), "an index is out of range")
    return where(index < 0, index + count, index)


def _from_start(index: torch.Tensor, count: int) -> torch.Tensor:
    if index.is_floating_point():
        raise IndexError("tensors used as indices must be long, int, byte or bool tensors")
    if isinstance(index, Placed):
        return call(_wrapped_on_devices, index.shape, torch.int32, index, count)
    for extreme in map(int, torch.aminmax(index)) if index.numel() else ():
        if not -count <= extreme < count:
            raise IndexError(f"index {extreme} is out of bounds for an axis of size {count}")
    return torch.where(index < 0, index + count, index).int()


class Selection:
    """Indices along several axes, as one index along one axis that joins them."""

    def __init__(self, shape: Sequence[int], indices: Indices) -> None:
        given = {a: i for a, i in enumerate(_without_masks(shape, indices)) if i is not None}
        axes = list(given)
        others = [axis for axis in range(len(shape)) if axis not in given]
        self.axis = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
        self.order = [*others[: self.axis], *axes, *others[self.axis :]]
        self.before = [shape[axis] for axis in others[: self.axis]]
        self.after = [shape[axis] for axis in others[self.axis :]]
        self.joined = [*self.before, math.prod(shape[axis] for axis in axes), *self.after]
        self.index = _from_start(given[axes[0]], shape[axes[0]])
        for axis in axes[1:]:
            self.index = self.index * shape[axis] + _from_start(given[axis], shape[axis])
        self.shape = [*self.before, *self.index.shape, *self.after]

    def join(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(self.order).reshape(self.joined)


@composition("index.Tensor _unsafe_index.Tensor")
def index(x: torch.Tensor, indices: Indices) -> torch.Tensor:
    chosen = Selection(x.shape, indices)
    return call(rules.select, chosen.shape, x.dtype, chosen.join(x), chosen.axis, chosen.index)


@composition("index_put.default _unsafe_index_put.default")
def index_put(x: torch.Tensor, indices: Indices, values: torch.Tensor, adds: bool) -> torch.Tensor:
    x = on_devices(x)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and _is_mask(given[0][1]) and values.numel() == 1:
        axis, mask = given[0]
        mask = mask.bool().reshape(*mask.shape, *[1] * (x.dim() - axis - mask.dim()))
        filling = values.reshape(()).to(x.dtype)
        return torch.where(mask, x + filling if adds else filling, x)
    chosen = Selection(x.shape, indices)
    if chosen.index.numel() == 0 or x.numel() == 0:
        return x.clone()
    values = values.reshape(values.shape[max(values.dim() - len(chosen.shape), 0) :])
    arguments = (
        chosen.axis,
        chosen.index,
        values.expand(chosen.shape),
        rules.ADD if adds else rules.REPLACE,
    )
    result = call(rules.scatter_slices, chosen.joined, x.dtype, chosen.join(x), *arguments)
    inverse = [chosen.order.index(axis) for axis in range(x.dim())]
    return result.reshape([x.shape[axis] for axis in chosen.order]).permute(inverse)


@composition("_index_put_impl.default")
def index_put_unchecked(*arguments: Any) -> torch.Tensor:
    return index_put(*arguments[:4])


@composition("masked_select.default")
def masked_select(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return index(x.reshape(-1), [mask.reshape(-1)])


@composition("masked_scatter.default")
def masked_scatter(x: torch.Tensor, mask: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    if source.numel() == 0:
        return x.clone()
    places = (mask.reshape(-1).cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, source.reshape(-1).index_select(0, places).view(x.shape), x)


@composition("take.default")
def take(x: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    return index(x.reshape(-1), [places])


@composition("one_hot")
def one_hot(labels: Placed, classes: int) -> torch.Tensor:
    classes = int(labels.max()) + 1 if classes < 0 else classes
    return call(rules.one_hot, (*labels.shape, classes), torch.int64, labels)


@composition("repeat_interleave.Tensor")
def repeated_positions(counts: Placed, size: int | None) -> torch.Tensor:
    return torch.repeat_interleave(read(counts), output_size=size)


@composition("searchsorted.Tensor")
def search_sorted(
    bounds: torch.Tensor, x: torch.Tensor, narrow: bool, right: bool, side: Any, order: Any
) -> torch.Tensor:
    """Counts the bounds before each element, which suits the few bounds that models have."""
    bounds = bounds if order is None else bounds.gather(-1, order)
    bounds = bounds.unsqueeze(-2) if bounds.dim() > 1 else bounds
    column = x.unsqueeze(-1)
    is_after = bounds > column if right or side == "right" else bounds >= column
    return (~is_after).sum(-1, dtype=torch.int32 if narrow else torch.int64)


@composition("bucketize.Tensor")
def bucketize(x: torch.Tensor, bounds: torch.Tensor, narrow: bool, right: bool) -> torch.Tensor:
    return search_sorted(bounds, x, narrow, right, None, None)


def _ranked(x: Placed, axis: int, rank: int, keeps_axis: bool) -> tuple[torch.Tensor, ...]:
    if x.dim() == 0:
        return tuple(x.sort())
    found = tuple(part.narrow(axis, rank, 1) for part in x.sort(dim=axis, stable=True))
    return found if keeps_axis else tuple(part.squeeze(axis) for part in found)


@composition("kthvalue.default")
def kth_value(x: Placed, k: int, axis: int, keeps_axis: bool) -> tuple[torch.Tensor, ...]:
    return _ranked(x, axis, k - 1, keeps_axis)


@composition("median.dim")
def median_along(x: Placed, axis: int, keeps_axis: bool) -> tuple[torch.Tensor, ...]:
    """A NaN sorts last, and makes the median a NaN."""
    count = x.shape[axis] if x.dim() else 1
    middle, last = (_ranked(x, axis, rank, keeps_axis) for rank in ((count - 1) // 2, count - 1))
    return tuple(torch.where(last[0].isnan(), a, b) for a, b in zip(last, middle, strict=True))


@composition("median.default")
def median(x: Placed) -> torch.Tensor:
    """The elements that equal the median share its gradient."""
    middle = median_along(x.detach().reshape(-1), 0, False)[0]
    return torch.where((x == middle) | x.isnan(), x, _lowest(x.dtype)).max()


def _lowest(dtype: torch.dtype) -> float:
    return -math.inf if dtype.is_floating_point else max(torch.iinfo(dtype).min, -(2**31))


def _with_values_on_host(op: Any) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        tensors = [a for a in arguments if isinstance(a, Placed)]
        if torch.is_grad_enabled() and any(tensor.place.tracks() for tensor in tensors):
            raise UnsupportedError("it has no gradient; call it on .detach()")
        return op(*(read(a) if isinstance(a, Placed) else a for a in arguments))

    return run


# As with nonzero, the shapes of their results depend on the values.
for _name in ("_unique2", "bincount", "unique_consecutive", "unique_dim"):
    composition(f"{_name}.default")(_with_values_on_host(getattr(torch.ops.aten, _name).default))
