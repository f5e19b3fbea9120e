"""Layers that change their buffers or draw random bits, and a few that are made of other ops."""

from __future__ import annotations

from typing import Any, TypeAlias

import torch

from .._errors import UnsupportedError
from .._metas import dense
from .._places import Placed, tensor_of
from .._reading import read
from .._recording import HALVES, call, compute, part, value_of
from .._rules import norms, products
from .._session import session
from .._values import Value
from .table import composition

Optional: TypeAlias = torch.Tensor | None


def _update_running(running: Optional, results: Value, index: int, momentum: float) -> None:
    if running is None:
        return
    earlier = value_of(running)
    inputs = (earlier, results)
    blended = Value(earlier.meta, norms.blend, (*inputs, index, momentum), inputs)
    if earlier.meta.count != results.meta.shape[1]:
        raise RuntimeError(f"the running statistics must have {results.meta.shape[1]} elements")
    blended.from_data = False
    blended.is_exact = True
    if isinstance(running, Placed):
        running.place.put(blended)
    else:
        running.copy_(tensor_of(blended))


@composition("batch_norm")
def batch_norm(
    x: torch.Tensor,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    training: bool,
    momentum: float,
    epsilon: float,
    _: bool,
) -> torch.Tensor:
    meta = dense(x.shape, x.dtype)
    meta.check()
    if meta.count == 0:
        return x.clone()
    if not training:
        for statistic in (mean, variance):
            if statistic is None or statistic.shape != x.shape[1:2]:
                raise RuntimeError(f"the running statistics must have {x.shape[1]} elements")
        return call(
            norms.by_running_statistics, x.shape, x.dtype, x, weight, bias, mean, variance, epsilon
        )
    # The result does not depend on the running statistics, so its graph can outlive their change.
    results = compute(norms.by_batch, meta, (x, weight, bias, epsilon))
    normalized = part(results, 0, meta)
    normalized.is_exact = True
    y = tensor_of(normalized)
    _update_running(mean, results, 1, momentum)
    _update_running(variance, results, 2, momentum)
    return y


@composition("instance_norm")
def instance_norm(
    x: torch.Tensor,
    weight: Optional,
    bias: Optional,
    mean: Optional,
    variance: Optional,
    by_input: bool,
    momentum: float,
    epsilon: float,
    _: bool,
) -> torch.Tensor:
    if not by_input:
        return batch_norm(x, weight, bias, mean, variance, False, momentum, epsilon, False)
    with torch.no_grad():
        planes = x.flatten(2)
        if mean is not None:
            mean.copy_(mean.lerp(planes.mean((0, 2)), momentum))
        if variance is not None:
            variance.copy_(variance.lerp(planes.var(2).mean(0), momentum))
    return torch.group_norm(x, x.shape[1], weight, bias, epsilon)


@composition("dropout")
def dropout(x: Placed, probability: float, training: bool) -> torch.Tensor:
    if not 0 <= probability <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {probability}")
    if not training or probability == 0 or x.numel() == 0:
        return x
    return call(products.dropout, x.shape, x.dtype, x, probability, session.random_key())


@composition("scaled_dot_product_attention")
def attention(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    mask: Optional,
    probability: float,
    is_causal: bool,
    scale: float | None,
    has_groups: bool,
) -> torch.Tensor:
    if not queries.dtype == keys.dtype == values.dtype:
        raise RuntimeError("the queries, the keys and the values must have one dtype")
    heads = queries.shape[-3:-2] if has_groups else None
    leading = torch.broadcast_shapes(
        queries.shape[:-2],
        *((*x.shape[:-3], *heads) if heads else x.shape[:-2] for x in (keys, values)),
    )
    if len(leading) == 1 and not has_groups:  # the one leading axis is the batch, and not the heads
        queries, keys, values = (x.unsqueeze(-3) for x in (queries, keys, values))
        mask = mask.unsqueeze(-3) if mask is not None and mask.dim() > 2 else mask
        return attention(queries, keys, values, mask, probability, is_causal, scale, False).squeeze(
            -3
        )
    if queries.dtype in HALVES:
        session.adopt_precision(queries.dtype)
    key = session.random_key() if probability > 0 else 0
    shape = (*leading, queries.shape[-2], values.shape[-1])
    options = (is_causal, scale, probability, key)
    return call(products.attention, shape, queries.dtype, queries, keys, values, mask, *options)


@composition("_weight_norm")
def weight_norm(direction: torch.Tensor, length: torch.Tensor, axis: int) -> torch.Tensor:
    return direction * (length / torch.norm_except_dim(direction, 2, axis))


@composition("bilinear")
def bilinear(
    a: torch.Tensor, b: torch.Tensor, weight: torch.Tensor, bias: Optional
) -> torch.Tensor:
    pairs = (a.unsqueeze(-1) * b.unsqueeze(-2)).flatten(-2)
    return torch.nn.functional.linear(pairs, weight.flatten(1), bias)


@composition("_cdist_forward.default")
def distances(a: torch.Tensor, b: torch.Tensor, order: float, _: Any) -> torch.Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), order, -1)


@composition("_pdist_forward.default")
def distances_within(x: torch.Tensor, order: float) -> torch.Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1)
    return torch.linalg.vector_norm(x[first] - x[second], order, -1)


@composition("cosine_similarity")
def cosine_similarity(a: torch.Tensor, b: torch.Tensor, axis: int, epsilon: float) -> torch.Tensor:
    def unit(x: torch.Tensor) -> torch.Tensor:
        length = torch.linalg.vector_norm(x, 2, axis, keepdim=True)
        return x / (length + (length.clamp(min=epsilon) - length).detach())

    a, b = torch.broadcast_tensors(a, b)
    return (unit(a) * unit(b)).sum(axis)


@composition("rrelu")
def random_relu(x: torch.Tensor, low: float, high: float, training: bool, generator: Any) -> Any:
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    slopes = torch.empty(x.shape, dtype=x.dtype).uniform_(low, high, generator=generator)
    return torch.where(x > 0, x, x * slopes)


@composition("multilabel_margin_loss.default")
def multilabel_margin_loss(x: torch.Tensor, target: torch.Tensor, reduction: int) -> torch.Tensor:
    loss = torch.ops.aten.multilabel_margin_loss_forward(x, target, reduction)[0]
    return loss.reshape(()) if x.dim() < 2 else loss


@composition("embedding_bag.padding_idx")
def embedding_bag(
    table: torch.Tensor, ids: torch.Tensor, offsets: torch.Tensor, *options: Any
) -> Any:
    """The functional form uses only the first of the four results."""
    by_frequency, mode, _, weights, has_last_offset, padding = options
    offsets = read(offsets) if isinstance(offsets, Placed) else offsets
    count = len(offsets) - has_last_offset
    ids = ids[: int(offsets[-1])] if has_last_offset else ids
    if ids.numel() == 0:
        return (0 * table[:1]).repeat(count, 1), offsets, offsets, offsets
    # The padding goes into one more bag.
    bags = torch.bucketize(torch.arange(len(ids)), offsets[:count].contiguous(), right=True) - 1
    bags = bags if padding is None else torch.where(ids == padding % len(table), count, bags)
    rows = torch.embedding(table, ids, -1, by_frequency)
    rows = rows if weights is None else rows * weights[: len(ids)].unsqueeze(1)
    sums = table.new_zeros(count + 1, table.shape[1])
    if mode == 2:
        raise UnsupportedError('it cannot take mode="max"')
    result = sums.index_add(0, bags, rows)
    if mode == 1:
        sizes = torch.zeros(count + 1).index_add(0, bags, torch.ones(len(bags)))
        result = result / sizes.clamp(min=1).unsqueeze(1).to(table.dtype)
    return result[:count], offsets, offsets, offsets
