"""Ops that select, move and join elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from .._errors import UnsupportedError
from .._metas import Meta
from .._nodes import Node, concat, context, divided, positions, require, scalar, where, yk
from .elementwise import Operand, truth, typed, wrapped
from .table import rule

REPLACE, ADD, MAX, MIN = range(4)  # yk_scatter_mode
REFLECT, REPLICATE, CIRCULAR = range(3)  # yk_pad_mode


def checked(indices: Node, count: int) -> Node:
    """Indices that the host knows fail at the script's own line, and the others with their step."""
    if indices.host is None:
        context.checks += 1
        return indices
    for extreme in map(int, torch.aminmax(indices.host)):
        if not 0 <= extreme < count:
            raise IndexError(f"index {extreme} is out of range for an axis of size {count}")
    context.checks += indices.rank == 0
    return indices


def _line(x: Node) -> Node:
    return x if x.rank > 0 else x.reshape((1,))


def _are_positions(ids: Node) -> bool:
    """Position embeddings look up 0, 1, 2 and so on, once for the whole batch."""
    if ids.host is None or ids.rank != 2 or ids.shape[0] != 1 or ids.shape[1] == 1:
        return False
    return bool(ids.host[0].tolist() == list(range(ids.shape[1])))


@rule("embedding")
def embedding(_: Meta, table: Node, ids: Node, padding: int, by_frequency: bool, __: bool) -> Node:
    if by_frequency:
        raise UnsupportedError("it cannot take scale_grad_by_freq=True")
    ids = divided(checked(ids, table.shape[0]))
    if padding < 0 and _are_positions(ids):
        return yk.slice(table, 0, 0, ids.shape[1])
    rows = yk.lookup(table, ids)
    if padding < 0:
        return rows
    return where(ids.reshape((*ids.shape, 1)).equals(padding), yk.detach(rows), rows)


@rule("index_select.default")
def select(_: Meta, x: Node, axis: int, indices: Node) -> Node:
    """The compositions also call it with indices of several axes."""
    x = _line(x)
    indices = checked(indices, x.shape[axis])
    return yk.select(x, axis, divided(indices) if x.batch_axis < 0 and not x.from_data else indices)


@rule("gather.default")
def gather(_: Meta, x: Node, axis: int, indices: Node, __: bool) -> Node:
    x = _line(x)
    return yk.gather(x, axis, _line(checked(indices, x.shape[axis])))


def _in_type(out: Meta, x: Node) -> Node:
    return truth(x) if out.dtype == torch.bool else wrapped(out, x)


def _scatter(out: Meta, x: Node, axis: int, indices: Node, values: Operand, mode: int) -> Node:
    x = _line(x)
    indices = _line(checked(indices, x.shape[axis]))
    given = typed(out, values)
    given = _line(given) if given.rank > 0 else given.expand(indices.shape)
    for other, count in enumerate(indices.shape):
        given = yk.slice(given, other, 0, count)
    return _in_type(out, yk.scatter(x, axis, indices, given, mode))


@rule("scatter.src scatter.value")
def scatter(out: Meta, x: Node, axis: int, indices: Node, values: Operand) -> Node:
    return _scatter(out, x, axis, indices, values, REPLACE)


@rule("scatter_add.default")
def scatter_add(out: Meta, x: Node, axis: int, indices: Node, values: Node) -> Node:
    return _scatter(out, x, axis, indices, values, ADD)


@rule("scatter_reduce.two scatter.reduce scatter.value_reduce")
def scatter_reduce(
    out: Meta, x: Node, axis: int, indices: Node, values: Operand, how: str, with_self: bool = True
) -> Node:
    mode = {"add": ADD, "sum": ADD, "mean": ADD, "amax": MAX, "amin": MIN}.get(how)
    if mode is None or (how == "mean" and not out.is_float):
        raise UnsupportedError(f'it cannot reduce {out.dtype} by "{how}"')
    zeros = typed(out, 0).expand(out.shape)
    hits = _scatter(out, zeros, axis, indices, 1, ADD if how == "mean" else REPLACE)
    if not with_self:
        lowest, highest = (-(2**31), 2**31 - 1) if out.is_integer else (-math.inf, math.inf)
        x = where(hits, {ADD: 0, MAX: lowest, MIN: highest}[mode], _line(x))
    result = _scatter(out, x, axis, indices, values, mode)
    if how != "mean":
        return result
    return result / (hits + 1.0 if with_self else yk.maximum(hits, hits.like(1.0)))


def scatter_slices(out: Meta, x: Node, axis: int, indices: Node, values: Node, mode: int) -> Node:
    x = _line(x)
    indices = checked(indices, x.shape[axis]).reshape((-1,))
    shape = list(x.shape)
    shape[axis] = indices.shape[0]
    given = typed(out, values)
    given = given.reshape(shape) if given.rank > 0 else given.expand(shape)
    return _in_type(out, yk.scatter_slices(x, axis, indices, given, mode))


@rule("index_fill.int_Tensor index_fill.int_Scalar")
def index_fill(out: Meta, x: Node, axis: int, indices: Node, filling: Operand) -> Node:
    x = _line(x)
    count = x.shape[axis]
    indices = checked(where(indices < 0, indices + count, indices), count).reshape((-1,))
    hits = yk.scatter_slices(
        scalar(0).expand((count,)), 0, indices, scalar(1).expand(indices.shape), REPLACE
    )
    return yk.where(hits.reshape(positions(x.shape, axis).shape), typed(out, filling), x)


@rule("index_copy.default")
def index_copy(out: Meta, x: Node, axis: int, indices: Node, values: Node) -> Node:
    return scatter_slices(out, x, axis, indices, values, REPLACE)


@rule("index_add.default")
def index_add(out: Meta, x: Node, axis: int, indices: Node, values: Node, alpha: float) -> Node:
    return scatter_slices(
        out, x, axis, indices, values if alpha == 1 else values * typed(out, alpha), ADD
    )


@rule("cat.default")
def join(out: Meta, parts: Sequence[Node], axis: int) -> Node:
    return concat([typed(out, part) for part in parts], axis)


@rule("stack.default")
def stack(out: Meta, parts: Sequence[Node], axis: int) -> Node:
    shape = list(out.shape)
    shape[axis] = 1
    return concat([typed(out, part).reshape(shape) for part in parts], axis)


@rule("repeat")
def repeat(_: Meta, x: Node, counts: Sequence[int]) -> Node:
    dims = [1] * (len(counts) - x.rank) + list(x.shape)
    for axis, count in enumerate(counts):
        if count > 1:
            before, after = math.prod(dims[:axis]), math.prod(dims[axis:])
            first = [dims[0], before // dims[0]] if axis > 0 else []  # the batch keeps its axis
            x = x.reshape((*first, 1, after)).expand((*first, count, after))
            dims[axis] *= count
    return x.reshape(dims)


@rule("flip")
def flip(_: Meta, x: Node, axes: Sequence[int]) -> Node:
    for axis in axes if x.rank > 0 else ():
        x = yk.flip(x, axis)
    return x


@rule("roll")
def roll(_: Meta, x: Node, shifts: Sequence[int], axes: Sequence[int]) -> Node:
    if not axes:
        return yk.roll(x.reshape((-1,)), 0, shifts[0])
    for shift, axis in zip(shifts, axes, strict=True):
        x = yk.roll(x, axis, shift)
    return x


def _sides(amounts: Sequence[int]) -> list[tuple[int, int, int]]:
    pairs = enumerate(zip(amounts[::2], amounts[1::2], strict=True))
    return [(-1 - index, before, after) for index, (before, after) in pairs if before or after]


@rule("constant_pad_nd")
def pad(out: Meta, x: Node, amounts: Sequence[int], filling: float) -> Node:
    for axis, before, after in _sides(amounts):
        x = yk.pad(
            x,
            axis,
            max(before, 0),
            max(after, 0),
            bool(filling) if out.dtype == torch.bool else filling,
        )
        x = yk.slice(x, axis, max(-before, 0), out.shape[axis])
    return x


def _edge_padding(mode: int) -> Any:
    def pad_edges(out: Meta, x: Node, amounts: Sequence[int]) -> Node:
        for axis, before, after in _sides(amounts):
            if mode == CIRCULAR:
                x = yk.pad(x, axis, min(before, 0), min(after, 0), 0.0)
            x = yk.pad_edges(x, axis, max(before, 0), max(after, 0), mode)
            x = x if mode == CIRCULAR else yk.slice(x, axis, max(-before, 0), out.shape[axis])
        return x

    return pad_edges


rule("reflection_pad1d reflection_pad2d reflection_pad3d")(_edge_padding(REFLECT))
rule("replication_pad1d replication_pad2d replication_pad3d")(_edge_padding(REPLICATE))
rule("_pad_circular")(_edge_padding(CIRCULAR))


def one_hot(out: Meta, labels: Node) -> Node:
    count = out.shape[-1]
    if labels.host is None:
        require(yk.logical_and(labels >= 0, labels < count), "one_hot got a label that is no class")
    return labels.reshape((*labels.shape, 1)).equals(positions(out.shape, -1))
