"""The twins of tests/ops/elementwise.c."""

from torch import Tensor

from . import Rows


def arithmetic(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return (a * b - c) / (b.exp() + 1) + (a * a + 1).log() * (c.relu() + 1).sqrt()


ROWS: Rows = {
    "arithmetic": (arithmetic, [(7, 3, 5), (3, 1), (5,)]),
    "detach": (lambda a, b: a * (a * b).detach() + b, [(7, 5), (5,)]),
}
