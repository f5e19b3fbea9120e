"""Matrix products, attention and dropout."""

from __future__ import annotations

import math

import torch

from .. import _native as native
from .._errors import UnsupportedError
from .._metas import Meta
from .._nodes import ABSENT, Node, api, as_batch, context, divided, where, yk
from .table import rule


def factor(x: Node) -> Node:
    """Skips autocast's cast. The library rounds a factor itself, and keeps a weight's rounded copy."""
    if x.is_integer:
        raise UnsupportedError("the devices multiply only floats; convert with .float() first")
    return x.unrounded or x


def _multiply(a: Node, b: Node) -> Node:
    a, b = factor(a), factor(b)
    if a.batch_axis < 0 and b.batch_axis < 0:
        if a.from_data and a.rank > 1:
            a = divided(a)
        elif b.rank > 1:
            b = divided(b, 0 if b.rank > 2 else 1)
    return yk.matmul(a, b)


@rule("matmul mm.default bmm.default mv.default dot.default vdot.default", is_product=True)
def matmul(_: Meta, a: Node, b: Node) -> Node:
    return _multiply(a, b)


@rule("addmm.default baddbmm.default addmv.default", is_product=True)
def add_product(_: Meta, start: Node, a: Node, b: Node, beta: float, alpha: float) -> Node:
    product = _multiply(a, b)
    product = product if alpha == 1 else product * float(alpha)
    if beta == 0:
        return product
    return product + (factor(start) if beta == 1 else factor(start) * float(beta))


def _rows_through(x: Node, weight: Node, bias: Node | None) -> Node:
    """As in the library's own layer, the bias is added to the matrix of all the rows."""
    y = yk.matmul(x.reshape((-1, x.shape[-1])), yk.transpose(weight, 0, 1))
    if bias is not None:
        y = y + factor(bias)
    return y.reshape((*x.shape[:-1], weight.shape[0]))


@rule("linear.default", is_product=True)
def linear(out: Meta, x: Node, weight: Node, bias: Node | None) -> Node:
    x, weight = factor(x), factor(weight)
    if weight.rank != 2 or (bias is not None and bias.rank > 1):
        product = _multiply(x, yk.transpose(weight, 0, -1))
        return product if bias is None else product + factor(bias)
    is_folded = x.unfolded is not None and x.unfolded.shape[-1] == x.shape[-1]
    rows = x.unfolded if x.unfolded and is_folded else as_batch(x) if x.rank > 1 else x
    axis = rows.batch_axis
    if not 0 < axis < rows.rank - 1:
        return _rows_through(rows, weight, bias)
    y = yk.transpose(_rows_through(yk.transpose(rows, 0, axis), weight, bias), 0, axis)
    result = y.reshape(out.shape)
    result.unfolded = y
    return result


def _four_axes(x: Node, leading: tuple[int, ...]) -> Node:
    """Returns [B, H, rows, columns], where B joins all the axes before the heads."""
    dims = (1,) * (len(leading) + 3 - x.rank) + x.shape
    if len(leading) > 1 and math.prod(dims[:-3]) > 1:
        x = x.expand((*leading, *dims[-3:]))
    return x.reshape((-1, *dims[-3:]))


def attention(
    out: Meta,
    queries: Node,
    keys: Node,
    values: Node,
    mask: Node | None,
    is_causal: bool,
    scale: float | None,
    probability: float,
    key: int,
) -> Node:
    leading = out.shape[:-3]
    operands = [_four_axes(factor(x), leading) for x in (queries, keys, values)]
    if queries.from_data and operands[0].shape[0] > 1:
        operands = [yk.with_batch_axis(x, 0) if x.shape[0] > 1 else x for x in operands]
    if mask is not None:
        added = where(mask, 0.0, -math.inf) if mask.dtype == torch.bool else mask
        mask = _four_axes(added, leading)
    if probability > 0:
        api.set_random_key(context.pointer, key)
    options = native.options(
        "attention_options",
        causal=is_causal,
        mask=mask or ABSENT,
        scale=0 if scale is None else native.number(scale),
        dropout=probability,
        name=b"dropout",
    )
    return yk.attention(*operands, options)


def dropout(_: Meta, x: Node, probability: float, key: int) -> Node:
    api.set_random_key(context.pointer, key)
    return yk.dropout(x if x.rank > 0 else x.reshape((1,)), b"dropout", probability)
