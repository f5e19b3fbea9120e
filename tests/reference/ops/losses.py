"""The twins of tests/ops/losses.c."""

import torch
from torch.nn import functional

from . import Rows

LABELS = torch.tensor([3, -100, 0, 10, 10, -100, 7])


ROWS: Rows = {
    "cross_entropy": (lambda x: functional.cross_entropy(x * 30, LABELS), [(7, 11)]),
    "sample_losses": (
        lambda x: functional.cross_entropy(x, LABELS, reduction="none"),
        [(7, 11)],
    ),
}
