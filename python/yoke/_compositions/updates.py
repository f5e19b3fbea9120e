"""The ops that optimizers and GradScaler use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .. import _native as native
from .._metas import Meta
from .._nodes import Node, concat, yk
from .._recording import call
from .table import composition


@composition("addcmul.default")
def add_product(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, factor: Any) -> torch.Tensor:
    return x + factor * a * b


@composition("addcdiv.default")
def add_quotient(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, factor: Any) -> torch.Tensor:
    return x + factor * a / b


def _any_not_finite(_: Meta, gradients: Sequence[Node], earlier: Node) -> Node:
    counts = [yk.sum(yk.logical_not(yk.is_finite(g)), native.ALL_AXES) for g in gradients]
    return yk.sum(concat([count.reshape((1,)) for count in (*counts, earlier)], 0), 0) > 0.0


def check_and_unscale(
    gradients: list[torch.Tensor], found: torch.Tensor, inverse: torch.Tensor
) -> None:
    """Does what GradScaler asks for. `found` moves to the devices, so that nothing is read."""
    with torch.no_grad():
        filled = [gradient for gradient in gradients if gradient.numel() > 0]
        found.copy_(call(_any_not_finite, found.shape, found.dtype, filled, found))
        if float(inverse) != 1:
            for gradient in filled:
                gradient.mul_(inverse)
