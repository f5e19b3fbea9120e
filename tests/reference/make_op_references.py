"""Writes tests/data/ops.safetensors: PyTorch's f64 values and gradients for tests/test_ops.c.

Operand i of every case is noise(i + 1), and the gradient that flows back is noise(0).
"""

from collections.abc import Callable
from math import prod
from pathlib import Path

import torch
from make_references import noise
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

Shape = tuple[int, ...]
LABELS = torch.tensor([3, -100, 0, 10, 10, -100, 7])


def fill(key: int, shape: Shape) -> Tensor:
    return noise(key, prod(shape)).double().reshape(shape)


def arithmetic(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return (a * b - c) / (b.exp() + 1) + (a * a + 1).log() * (c.relu() + 1).sqrt()


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True)


def shared_weight(x: Tensor, w: Tensor) -> Tensor:
    return (x @ w).relu() @ w.T @ w + (w * w).sum()


CASES: dict[str, tuple[Callable[..., Tensor], list[Shape]]] = {
    "arithmetic": (arithmetic, [(7, 3, 5), (3, 1), (5,)]),
    "detach": (lambda a, b: a * (a * b).detach() + b, [(7, 5), (5,)]),
    "views": (lambda x: x.transpose(0, 2).reshape(4, 21).T.reshape(6, 14), [(7, 3, 4)]),
    "sum_of_batch": (lambda x: x.sum(0), [(7, 33)]),
    "mean_of_middle": (lambda x: x.mean(1), [(7, 33, 3)]),
    "max_of_batch": (lambda x: x.relu().amax(0), [(3, 33)]),
    "logsumexp_of_all": (lambda x: (x * 100).logsumexp((0, 1)), [(7, 33)]),
    "l2_normalize": (lambda x: functional.normalize(x, dim=-1), [(7, 33)]),
    "similarities": (lambda x: x @ x.T, [(7, 9)]),
    "transposed_product": (lambda a, b: a.T @ b.T, [(7, 5), (6, 7)]),
    "shared_weight": (shared_weight, [(7, 6), (6, 5)]),
    "convolution": (
        lambda x, w: functional.conv2d(x, w, stride=2, padding=1, dilation=2),
        [(4, 3, 8, 7), (5, 3, 3, 2)],
    ),
    "overlapping_pool": (lambda x: functional.max_pool2d(x, 3, 2, 1), [(4, 2, 7, 6)]),
    "tied_pool": (lambda x: functional.max_pool2d(x.relu() + 1, 2), [(4, 2, 5, 7)]),
    "batch_norm": (batch_norm, [(7, 3, 4, 5), (3,), (3,)]),
    "cross_entropy": (lambda x: functional.cross_entropy(x * 30, LABELS), [(7, 11)]),
    "sample_losses": (
        lambda x: functional.cross_entropy(x, LABELS, reduction="none"),
        [(7, 11)],
    ),
}


def main() -> None:
    tensors: dict[str, Tensor] = {}
    for name, (function, shapes) in CASES.items():
        operands = [
            fill(i + 1, shape).requires_grad_() for i, shape in enumerate(shapes)
        ]
        result = function(*operands)
        gradients = torch.autograd.grad(result, operands, fill(0, tuple(result.shape)))
        for index, value in enumerate((result, *gradients)):
            tensors[f"{name}.{index}"] = value.detach().float().contiguous()
    save_file(tensors, Path(__file__).parent.parent / "data" / "ops.safetensors")


if __name__ == "__main__":
    main()
