"""The twins of tests/ops/table/products.c."""

from torch import Tensor

from . import Rows


def shared_weight(x: Tensor, w: Tensor) -> Tensor:
    return (x @ w).relu() @ w.T @ w + (w * w).sum()


ROWS: Rows = {
    "similarities": (lambda x: x @ x.T, [(7, 9)]),
    "transposed_product": (lambda a, b: a.T @ b.T, [(7, 5), (6, 7)]),
    "shared_weight": (shared_weight, [(7, 6), (6, 5)]),
    "stacked_similarities": (lambda a, b: a @ b.mT, [(5, 2, 6, 3), (5, 2, 7, 3)]),
    "broadcast_stacks": (lambda a, b: a @ b, [(5, 1, 2, 3), (3, 3, 2)]),
    "stacks_of_rank_six": (lambda a, b: a @ b, [(3, 1, 2, 1, 2, 3), (2, 1, 2, 3, 2)]),
    "stack_by_matrix": (lambda a, b: a @ b, [(5, 3, 7), (7, 6)]),
    "vectors": (lambda x, a, b: a @ x @ b + b @ b, [(5, 3, 7), (3,), (7,)]),
}
