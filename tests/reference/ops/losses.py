"""The twins of tests/ops/table/losses.c."""

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows

LABELS = torch.tensor([3, -100, 0, 10, 10, -100, 7])


def weighted_and_smoothed(x: Tensor) -> Tensor:
    weights = torch.arange(11).double() + 1
    return functional.cross_entropy(x * 3, LABELS, weights, label_smoothing=0.2)


def binary(x: Tensor, y: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(x * 30, y * y, reduction="none")


def distances(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    total = functional.l1_loss(a, b, reduction="sum")
    each = functional.mse_loss(a, b, reduction="none").mean((1, 2))
    return total * 0.01 + each + functional.mse_loss(a, c)


ROWS: Rows = {
    "cross_entropy": (lambda x: functional.cross_entropy(x * 30, LABELS), [(7, 11)]),
    "sample_losses": (
        lambda x: functional.cross_entropy(x, LABELS, reduction="none"),
        [(7, 11)],
    ),
    "weighted_and_smoothed": (weighted_and_smoothed, [(7, 11)]),
    "smoothed_sum": (
        lambda x: functional.cross_entropy(
            x, LABELS, reduction="sum", label_smoothing=0.1
        ),
        [(7, 11)],
    ),
    "binary_for_each_element": (binary, [(7, 11)] * 2),
    "distances": (distances, [(7, 3, 2)] * 3),
}
