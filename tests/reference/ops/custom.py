"""The twins of tests/ops/table/custom.c."""

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows


def smooth_gradient(x: Tensor, scale: Tensor) -> Tensor:
    padded = functional.pad(x, (0, 0, 1, 1))
    smooth = scale * (padded[:-2] + padded[2:])
    return torch.autograd.grad(smooth.square().sum(), x, create_graph=True)[0]


ROWS: Rows = {
    "distances": (lambda x, c: torch.cdist(x, c.T) + 1, [(7, 5), (5, 6)]),
    "across_the_batch_twice_differentiated": (smooth_gradient, [(7, 9), ()]),
}
