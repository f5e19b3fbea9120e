"""Reductions, and ops that run along an axis."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _native as native
from .._metas import Meta
from .._nodes import Node, as_float, concat, positions, where, yk
from .elementwise import check_range, log_add_exp, truth, typed, wrapped
from .table import rule

Axes = Sequence[int] | int | None


def _axes(x: Node, given: Axes) -> list[int]:
    if x.rank == 0:
        return []
    listed = [given] if isinstance(given, int) else given
    return sorted(axis % x.rank for axis in listed) if listed else list(range(x.rank))


def _count(x: Node, given: Axes) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, given))


def _joined(x: Node, given: Axes) -> tuple[Node, int]:
    """Returns x with those axes as one, and that axis."""
    axes = _axes(x, given)
    if len(axes) == 1:
        return x, axes[0]
    first = axes[0] if axes else 0
    others = [axis for axis in range(x.rank) if axis not in axes]
    dims = [x.shape[axis] for axis in others]
    together = x.permute([*others[:first], *axes, *others[first:]])
    return together.reshape([*dims[:first], _count(x, given), *dims[first:]]), first


def _reduce(op: Callable[[Node, int], Node], x: Node, given: Axes) -> Node:
    if len(_axes(x, given)) == x.rank:
        return op(x, native.ALL_AXES)
    return op(*_joined(x, given))


def total(x: Node, given: Axes = None) -> Node:
    op = yk.sum_i32 if x.is_integer else yk.sum
    axes = _axes(x, given)
    if len(axes) == x.rank:
        return op(x, native.ALL_AXES)
    for axis in reversed(axes):
        x = op(x, axis)
    return x


@rule("sum.dim_IntList")
def sum_along(out: Meta, x: Node, axes: Axes, *_: Any) -> Node:
    if x.dtype == torch.bool and _count(x, axes) <= 2**24:
        result = total(x, axes)
    else:
        check_range(out, lambda: total(as_float(x), axes))
        result = total(typed(out, x), axes)
    return truth(result) if out.dtype == torch.bool else wrapped(out, typed(out, result))


@rule("sum.default")
def sum_all(out: Meta, x: Node, _: Any) -> Node:
    return sum_along(out, x, None)


@rule("mean.dim")
def mean_along(_: Meta, x: Node, axes: Axes, *__: Any) -> Node:
    if x.rank == 4 and _axes(x, axes) == [2, 3] and max(x.shape[2:]) < 2**15:
        return yk.adaptive_average_pool(as_float(x), 1, 1)
    return total(as_float(x), axes) / float(_count(x, axes))


@rule("mean.default")
def mean_all(out: Meta, x: Node, _: Any) -> Node:
    return mean_along(out, x, None)


@rule("amax max.default")
def largest(_: Meta, x: Node, axes: Axes = None, *__: Any) -> Node:
    return _reduce(yk.max_i32 if x.is_integer else yk.max, x, axes)


@rule("amin min.default")
def smallest(_: Meta, x: Node, axes: Axes = None, *__: Any) -> Node:
    return _reduce(yk.min_i32 if x.is_integer else yk.min, x, axes)


@rule("any")
def any_true(_: Meta, x: Node, axes: Axes = None, *__: Any) -> Node:
    return truth(x) if axes == [] else _reduce(yk.max, truth(x), axes)


@rule("all")
def all_true(_: Meta, x: Node, axes: Axes = None, *__: Any) -> Node:
    return truth(x) if axes == [] else _reduce(yk.min, truth(x), axes)


def _reversed_order(x: Node) -> Node:
    return yk.bitwise_not(x) if x.is_integer else -x


@rule("argmax")
def place_of_largest(_: Meta, x: Node, axis: int | None, __: bool) -> Node:
    return yk.argmax(*_joined(x, axis))


@rule("argmin")
def place_of_smallest(_: Meta, x: Node, axis: int | None, __: bool) -> Node:
    return yk.argmax(*_joined(_reversed_order(x), axis))


def _element_at(x: Node, axis: int, places: Node) -> tuple[Node, Node]:
    """Unlike a gather, this needs no check of the places. The first of equals gets the gradient."""
    kept = places.reshape([*x.shape[:axis], 1, *x.shape[axis + 1 :]])
    return total(where(positions(x.shape, axis).equals(kept), x, 0), axis), places


@rule("max.dim")
def largest_with_place(_: Meta, x: Node, axis: int, __: bool) -> tuple[Node, Node]:
    x, axis = _joined(x, axis)
    return _element_at(x, axis, yk.argmax(x, axis))


@rule("min.dim")
def smallest_with_place(_: Meta, x: Node, axis: int, __: bool) -> tuple[Node, Node]:
    x, axis = _joined(x, axis)
    return _element_at(x, axis, yk.argmax(_reversed_order(x), axis))


@rule("logsumexp")
def log_sum_exp(_: Meta, x: Node, axes: Axes, __: bool) -> Node:
    return _reduce(yk.logsumexp, x, axes)


def _product(x: Node, axis: int) -> Node:
    while (count := x.shape[axis]) > 1:
        half = (count + 1) // 2
        x = yk.pad(x, axis, 0, count % 2, 1.0) if count % 2 else x
        x = yk.slice(x, axis, 0, half) * yk.slice(x, axis, half, half)
    return x


@rule("prod.dim_int")
def product_along(out: Meta, x: Node, axis: int | None, *_: Any) -> Node:
    check_range(out, lambda: _product(*_joined(as_float(x), axis)))
    return wrapped(out, _product(*_joined(typed(out, x), axis)))


@rule("prod.default")
def product_of_all(out: Meta, x: Node, _: Any) -> Node:
    return product_along(out, x, None)


@rule("var.correction")
def variance(_: Meta, x: Node, axes: Axes, correction: float | None, __: bool) -> Node:
    count = _count(x, axes)
    correction = 1 if correction is None else correction
    joined, axis = _joined(x, axes)
    if isinstance(correction, int) and 0 <= correction < count:
        return yk.variance(joined, axis, correction)
    return yk.variance(joined, axis, 0) * float(count) / float(max(count - correction, 0))


def root(x: Node, degree: float = 2) -> Node:
    """Its gradient at 0 is 0, as that of PyTorch's norms is."""
    is_zero = x.equals(0.0)
    safe = where(is_zero, 1.0, x)
    return where(is_zero, 0.0, yk.sqrt(safe) if degree == 2 else yk.power(safe, 1 / degree))


@rule("std.correction")
def deviation(out: Meta, x: Node, *arguments: Any) -> Node:
    return root(variance(out, x, *arguments))


@rule("linalg_vector_norm")
def norm(out: Meta, x: Node, order: float, axes: Axes, *_: Any) -> Node:
    if order == 2:
        return root(total(yk.square(x), axes))
    if order == 0:
        return total(x.differs(0.0), axes)
    sizes = yk.abs(x)
    if math.isinf(order):
        return (largest if order > 0 else smallest)(out, sizes, axes)
    if order == 1:
        return total(sizes, axes)
    if order < 0:
        return yk.power(total(yk.power(sizes, order), axes), 1 / order)
    return root(total(root(sizes, 1 / order), axes), order)


@rule("softmax.int _softmax special_softmax")
def softmax(_: Meta, x: Node, axis: int, __: Any) -> Node:
    return yk.softmax(*_joined(x, axis))


@rule("log_softmax.int _log_softmax special_log_softmax")
def log_softmax(_: Meta, x: Node, axis: int, __: Any) -> Node:
    return yk.log_softmax(*_joined(x, axis))


@rule("cumsum.default")
def running_sum(out: Meta, x: Node, axis: int, _: Any) -> Node:
    line, axis = _joined(x, axis)
    if x.dtype != torch.bool:
        check_range(out, lambda: yk.cumsum(as_float(line), axis))
    return wrapped(out, yk.cumsum(typed(out, line), axis))


def _scan(combine: Callable[[Node, Node], Node], x: Node, axis: int) -> Node:
    """Each round doubles the number of earlier elements that a result covers."""
    count, reach = x.shape[axis], 1
    while reach < count:
        later = combine(
            yk.slice(x, axis, 0, count - reach), yk.slice(x, axis, reach, count - reach)
        )
        x = concat([yk.slice(x, axis, 0, reach), later], axis)
        reach *= 2
    return x


@rule("cumprod.default")
def running_product(out: Meta, x: Node, axis: int, _: Any) -> Node:
    line, axis = _joined(x, axis)
    check_range(out, lambda: _scan(yk.multiply, as_float(line), axis))
    return wrapped(out, _scan(yk.multiply, typed(out, line), axis))


@rule("logcumsumexp.default")
def running_log_sum_exp(out: Meta, x: Node, axis: int) -> Node:
    return _scan(lambda a, b: log_add_exp(out, a, b), *_joined(x, axis))


def _sorted(x: Node, axis: int, descending: bool) -> tuple[Node, Node]:
    places = Node()
    return yk.sort(x, axis, descending, ctypes.byref(places)), places


@rule("sort.default")
def sort(_: Meta, x: Node, axis: int, descending: bool) -> tuple[Node, Node]:
    return _sorted(*_joined(x, axis), descending)


@rule("sort.stable")
def sort_stably(out: Meta, x: Node, _: bool, axis: int, descending: bool) -> tuple[Node, Node]:
    return sort(out, x, axis, descending)


# Each round of the library's top-k is two passes over the input, and more than this cost a sort.
MOST_ROUNDS = 16


@rule("topk")
def top(_: Meta, x: Node, count: int, axis: int, is_largest: bool, __: bool) -> tuple[Node, Node]:
    x, axis = _joined(x, axis)
    if is_largest and count <= MOST_ROUNDS:
        places = Node()
        values = yk.top_k(yk.transpose(x, axis, -1), count, ctypes.byref(places))
        return yk.transpose(values, axis, -1), yk.transpose(places, axis, -1)
    values, places = _sorted(x, axis, is_largest)
    return yk.slice(values, axis, 0, count), yk.slice(places, axis, 0, count)
