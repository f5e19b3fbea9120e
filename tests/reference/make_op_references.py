"""Writes tests/data/ops/FAMILY.safetensors: PyTorch's f64 values and gradients.

Usage: make_op_references.py [FAMILY...]

Operand i of every row is noise(i + 1), and the gradient that flows back is noise(0).
"""

import sys
from importlib import import_module
from math import prod
from pathlib import Path

import torch
from make_references import noise
from safetensors.torch import save_file
from torch import Tensor

from ops import Rows, Shape

HERE = Path(__file__).parent


def fill(key: int, shape: Shape) -> Tensor:
    return noise(key, prod(shape)).double().reshape(shape)


def evaluate(rows: Rows) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, (function, shapes) in rows.items():
        operands = [
            fill(i + 1, shape).requires_grad_() for i, shape in enumerate(shapes)
        ]
        result = function(*operands)
        gradients = torch.autograd.grad(result, operands, fill(0, tuple(result.shape)))
        for index, value in enumerate((result, *gradients)):
            tensors[f"{name}.{index}"] = value.detach().float().contiguous()
    return tensors


def main() -> None:
    every = [path.stem for path in (HERE / "ops").glob("[a-z]*.py")]
    for family in sys.argv[1:] or every:
        rows = import_module(f"ops.{family}").ROWS
        save_file(evaluate(rows), HERE.parent / "data/ops" / f"{family}.safetensors")


if __name__ == "__main__":
    main()
