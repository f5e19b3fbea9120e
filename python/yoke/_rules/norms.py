"""Normalisations."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import torch

from .._metas import Meta
from .._nodes import ABSENT, Node, divided, yk
from .table import rule


@rule("layer_norm")
def layer_norm(
    _: Meta,
    x: Node,
    last: Sequence[int],
    weight: Node | None,
    bias: Node | None,
    epsilon: float,
    __: bool,
) -> Node:
    x = divided(x) if x.rank > len(last) else x
    return yk.normalize_layer(x, len(last), weight or ABSENT, bias or ABSENT, epsilon)


@rule("rms_norm")
def rms_norm(
    _: Meta, x: Node, last: Sequence[int], weight: Node | None, epsilon: float | None
) -> Node:
    epsilon = torch.finfo(torch.float32).eps if epsilon is None else epsilon
    x = divided(x) if x.rank > len(last) else x
    return yk.normalize_rms(x, len(last), weight or ABSENT, epsilon)


@rule("group_norm")
def group_norm(
    _: Meta, x: Node, groups: int, weight: Node | None, bias: Node | None, epsilon: float, *__: Any
) -> Node:
    return yk.normalize_groups(divided(x), groups, weight or ABSENT, bias or ABSENT, epsilon)


def by_batch(
    _: Meta, x: Node, weight: Node | None, bias: Node | None, epsilon: float
) -> tuple[Node, Node, Node]:
    """Returns the result, and the batch's mean and unbiased variance."""
    mean, variance = Node(), Node()
    places = ctypes.byref(mean), ctypes.byref(variance)
    y = yk.normalize_batch(divided(x), 0, weight or ABSENT, bias or ABSENT, epsilon, *places)
    return y, mean, variance


def blend(_: Meta, running: Node, results: Sequence[Node], index: int, momentum: float) -> Node:
    return running * (1.0 - momentum) + results[index] * float(momentum)


def by_running_statistics(
    out: Meta,
    x: Node,
    weight: Node | None,
    bias: Node | None,
    mean: Node,
    variance: Node,
    epsilon: float,
) -> Node:
    channels = (-1,) + (1,) * (x.rank - 2)
    deviation = yk.sqrt(variance + float(epsilon))
    scale = 1 / deviation if weight is None else weight / deviation
    y = yk.cast_like(divided(x) - mean.reshape(channels), x) * scale.reshape(channels)
    return yk.cast_like(y if bias is None else y + bias.reshape(channels), x)
