"""The twins of tests/ops/products.c."""

from torch import Tensor

from . import Rows


def shared_weight(x: Tensor, w: Tensor) -> Tensor:
    return (x @ w).relu() @ w.T @ w + (w * w).sum()


ROWS: Rows = {
    "similarities": (lambda x: x @ x.T, [(7, 9)]),
    "transposed_product": (lambda a, b: a.T @ b.T, [(7, 5), (6, 7)]),
    "shared_weight": (shared_weight, [(7, 6), (6, 5)]),
}
