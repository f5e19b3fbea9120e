"""The twins of tests/ops/table/elementwise.c."""

import torch
from torch import Tensor
from torch.nn import functional

from . import Rows


def arithmetic(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return (a * b - c) / (b.exp() + 1) + (a * a + 1).log() * (c.relu() + 1).sqrt()


def smooth_activations(*x: Tensor) -> Tensor:
    return (
        functional.gelu(x[0] * 5)
        + functional.gelu(x[1] * 5, approximate="tanh")
        + functional.silu(x[2] * 5)
        + functional.softplus(x[3] * 5)
        + (x[4] * 5).sigmoid()
        + (x[5] * 3).tanh()
    )


def functions(*x: Tensor) -> Tensor:
    return (
        (x[0] * 9).sin()
        + (x[1] * 9).cos()
        + (x[2] * 3).erf()
        + (x[3] + 1.5).rsqrt()
        + x[4] ** 3
        + (x[5] + 2) ** -1.5
    )


def kinks(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    return functional.leaky_relu(a, 0.2) - b.abs() + c.clamp(-0.5, 0.25) + d.square()


def choices(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.where(a < b, a, c) + a.maximum(b) * b.minimum(c)


def comparisons(x: Tensor, y: Tensor) -> Tensor:
    a, b = (x * 2).int(), (y * 2).int()
    bits = a.maximum(b)
    for test in (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge):
        bits = bits * 2 + test(a, b)
    return bits * (x + y)


def constants(x: Tensor) -> Tensor:
    hot = functional.one_hot(torch.tensor([2, 0, 0, 1, 2, 1, 0]), 3)
    return (hot * torch.tensor([3, -1, 2]) + torch.arange(7)[:, None]) * x


ROWS: Rows = {
    "arithmetic": (arithmetic, [(7, 3, 5), (3, 1), (5,)]),
    "detach": (lambda a, b: a * (a * b).detach() + b, [(7, 5), (5,)]),
    "smooth_activations": (smooth_activations, [(7, 9)] * 6),
    "functions": (functions, [(7, 9)] * 6),
    "kinks": (kinks, [(7, 9)] * 4),
    "choices": (choices, [(7, 9), (9,), (7, 1)]),
    "comparisons": (comparisons, [(7, 9), (9,)]),
    "constants": (constants, [(7, 3)]),
}
