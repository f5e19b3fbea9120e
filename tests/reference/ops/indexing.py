"""The twins of tests/ops/table/indexing.c."""

from math import prod

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows, Shape


def indices(shape: Shape, limit: int) -> Tensor:
    i = torch.arange(prod(shape))
    return ((5 * i + i // 3) % limit).reshape(shape)


def tied_lookup(x: Tensor, table: Tensor) -> Tensor:
    rows = functional.embedding(indices((7, 6), 37), table)
    return (rows * x).reshape(42, 3) @ table.T


ROWS: Rows = {
    "views": (lambda x: x.transpose(0, 2).reshape(4, 21).T.reshape(6, 14), [(7, 3, 4)]),
    "permute": (lambda x: x.permute(2, 0, 3, 1), [(7, 2, 3, 4)]),
    "overlapping_slices": (
        lambda x: x[:, :3] * x[:, -3:] * x[:, 2:5] + x[6:, 1:4],
        [(7, 8)],
    ),
    "slices_of_batch_and_parameter": (lambda x, w: x[2:6] * w[1:5], [(7, 5), (6, 5)]),
    "concat_of_many": (
        lambda a, b, c: torch.cat([a, b, c, a, a, c, b], -1),
        [(7, 3), (7, 1), (7, 2)],
    ),
    "concat_of_batches": (lambda *x: torch.cat(x), [(7, 3), (4, 3), (2, 3)]),
    "pad": (
        lambda x: functional.pad(
            functional.pad(x, (0, 0, 2, 1), value=0.5), (-1, 3), value=-2
        ),
        [(7, 4)],
    ),
    "gather": (lambda x: x.gather(1, indices((7, 6, 2), 4)), [(7, 4, 3)]),
    "gather_of_batch": (lambda x: x.gather(0, indices((9, 5), 7)), [(7, 5)]),
    "tied_lookup": (tied_lookup, [(7, 6, 3), (40, 3)]),
    "lookup_of_batch": (lambda x: x[indices((5,), 7)], [(7, 2, 35)]),
    "top_k": (lambda x: x.topk(3).values, [(7, 6)]),
}
