"""The twins of tests/ops/table/attention.c."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows


def masked(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    hidden = torch.tensor([[0, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]]).bool()
    mask = bias + torch.zeros(3, 4).masked_fill(hidden, -math.inf)
    return functional.scaled_dot_product_attention(q, k, v, mask, scale=2)


ROWS: Rows = {
    "causal": (
        lambda q, k, v: functional.scaled_dot_product_attention(
            q, k, v, is_causal=True
        ),
        [(3, 2, 5, 4)] * 3,
    ),
    "masked": (masked, [(4, 2, 3, 5), (4, 1, 4, 5), (4, 1, 4, 3), (2, 1, 4)]),
}
