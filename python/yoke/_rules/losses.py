"""Losses that reach the library whole."""

from __future__ import annotations

import math

import torch

from .. import _native as native
from .._metas import Meta
from .._nodes import ABSENT, Node, constant, context, divided, positions, require, where, yk
from .reductions import total
from .table import rule

NONE, MEAN, SUM = range(3)  # PyTorch's reductions
_REDUCTIONS = {MEAN: 0, SUM: 1, NONE: 2}  # as yk_reduction
NO_CLASS = "nll_loss got a target that is no class"


def _reduced(losses: Node, reduction: int) -> Node:
    if reduction == NONE:
        return losses
    return total(losses) / float(math.prod(losses.shape)) if reduction == MEAN else total(losses)


def _labels(given: Node, classes: int, ignored: int) -> tuple[Node, Node | bool]:
    """Returns the labels with the library's mark on the ignored ones, and whether any counts."""
    if given.host is None:
        context.checks += 1
        counts = given.differs(ignored)
        mistaken = where(given.equals(native.IGNORED_LABEL), -1, given)
        return where(counts, mistaken, native.IGNORED_LABEL), yk.max(counts, native.ALL_AXES)
    host = given.host.long()
    counted = host[host != ignored]
    for extreme in map(int, torch.aminmax(counted)) if counted.numel() else ():
        if not 0 <= extreme < classes:
            raise IndexError(f"Target {extreme} is out of bounds.")
    if ignored != native.IGNORED_LABEL:
        given = constant(host.masked_fill(host == ignored, native.IGNORED_LABEL))
    return given, bool(counted.numel())


@rule("cross_entropy_loss")
def cross_entropy(
    _: Meta,
    logits: Node,
    target: Node,
    weights: Node | None,
    reduction: int,
    ignored: int,
    smoothing: float,
) -> Node:
    any_counts: Node | bool = True
    is_soft = not target.is_integer
    if not is_soft:
        target, any_counts = _labels(target, logits.shape[min(1, logits.rank - 1)], ignored)
    if logits.rank == 1:
        logits, target = logits.reshape((1, -1)), target.reshape((1, -1) if is_soft else (1,))
    options = native.options(
        "cross_entropy_options",
        reduction=_REDUCTIONS[reduction],
        class_weights=weights or ABSENT,
        smoothing=smoothing,
    )
    logits = divided(logits)
    if logits.batch_axis == 0 and target.batch_axis < 0:
        target = yk.with_batch_axis(target, 0)
    loss = yk.cross_entropy(logits, target, options)
    if reduction != MEAN or any_counts is True:
        return loss
    # The library's mean over no labels is 0, and PyTorch's is NaN.
    return loss + (where(any_counts, 0.0, math.nan) if any_counts else math.nan)


@rule("nll_loss_nd nll_loss.default nll_loss2d.default")
def negative_log_likelihood(
    _: Meta, scores: Node, target: Node, weights: Node | None, reduction: int, ignored: int
) -> Node:
    axis = min(1, scores.rank - 1)
    labels = _labels(target, scores.shape[axis], ignored)[0]
    labels = labels.reshape((*scores.shape[:axis], 1, *scores.shape[axis + 1 :]))
    if target.host is None:
        is_class = yk.logical_and(labels >= 0, labels < scores.shape[axis])
        require(yk.logical_or(is_class, labels.equals(native.IGNORED_LABEL)), NO_CLASS)
    is_label = positions(scores.shape, axis).equals(labels)
    counts = is_label
    if weights is not None:
        counts = is_label * weights.reshape((-1,) + (1,) * (scores.rank - 1 - axis))
    losses = -total(where(is_label, scores, 0.0) * counts, axis)
    if reduction != MEAN:
        return _reduced(losses, reduction)
    count = total(counts)
    is_empty = count.equals(0.0)
    return total(losses) / where(is_empty, 1.0, count) + where(is_empty, math.nan, 0.0)


@rule("mse_loss.default")
def squared_error(_: Meta, a: Node, b: Node, reduction: int) -> Node:
    return _reduced(yk.square(yk.cast(a, native.F32) - b), reduction)


@rule("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    _: Meta, logits: Node, target: Node, weights: Node | None, positive: Node | None, reduction: int
) -> Node:
    options = native.options("loss_options", reduction=_REDUCTIONS[NONE])
    losses = yk.binary_cross_entropy_with_logits(logits, target, options)
    if positive is not None:
        losses = losses + (positive - 1.0) * target * yk.softplus(-logits)
    return _reduced(losses if weights is None else losses * weights, reduction)


@rule("binary_cross_entropy.default")
def binary_cross_entropy(
    _: Meta, given: Node, target: Node, weights: Node | None, reduction: int
) -> Node:
    """PyTorch bounds the logarithms at -100, and the gradient's divisor at 1e-12."""
    require(
        yk.logical_and(given >= 0.0, given <= 1.0),
        "all elements of input should be between 0 and 1",
    )
    # Away from the bounds, the plain formula has all its derivatives.
    fixed = yk.detach(given)
    is_extreme = fixed * (1.0 - fixed) < 1e-12
    inner = where(is_extreme, 0.5, given)
    plain = (target - 1.0) * yk.log1p(-inner) - target * yk.log(inner)
    floor = given.like(-100.0)
    bounded = (target - 1.0) * yk.maximum(yk.log1p(-fixed), floor)
    bounded = bounded - target * yk.maximum(yk.log(fixed), floor)
    slope = yk.detach(given - target) * 1e12
    losses = where(is_extreme, bounded + (given - fixed) * slope, plain)
    return _reduced(losses if weights is None else losses * weights, reduction)
