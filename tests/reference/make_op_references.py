"""Writes PyTorch's f64 values and gradients for the table of ops into tests/data/ops.

Usage: make_op_references.py build/tests/test_ops

That program lists each row's operands and its expression. An expression is Python, and
may follow statements that end in "; ". It can use these names:

    a to f    the operands, as f64 or as integers; None where the row has fewer
    n         the row's number
    torch, F  PyTorch, and torch.nn.functional
    grad      the function below

The gradient that flows back into the result is noise(0).
"""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from make_references import noise
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

FOLDER = Path(__file__).parent.parent / "data/ops"

Row = dict[str, Any]


def grad(y: Tensor, x: Tensor) -> Tensor:
    """The gradient of the sum of y, which can be differentiated again."""
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def make_operand(listed: dict[str, Any]) -> Tensor:
    dtype = torch.int64 if listed["integers"] else torch.float64
    x = torch.tensor(listed["values"], dtype=dtype).reshape(listed["shape"])
    return x.requires_grad_(not listed["constant"])


def evaluate(row: Row, operands: list[Tensor]) -> dict[str, Tensor]:
    """ROW:0 is the result, and ROW:1 and so on are the operands' gradients."""
    names = {"torch": torch, "F": functional, "grad": grad, "n": row["number"]}
    names.update(zip_longest("abcdef", operands))
    statements, _, expression = row["pytorch"].rpartition("; ")
    exec(f"{statements}\nresult = {expression}", names)  # noqa: S102
    result = names["result"].double()
    if result.requires_grad:
        result.backward(noise(0, result.numel()).double().reshape(result.shape))
    values = [result, *(x.grad for x in operands)]
    return {
        f"{row['row']}:{index}": value.detach().float().contiguous()
        for index, value in enumerate(values)
        if value is not None
    }


def write_family(name: str, rows: list[Row]) -> None:
    tensors: dict[str, Tensor] = {}
    for row in rows:
        tensors |= evaluate(row, [make_operand(x) for x in row["operands"]])
    # With these lines, test_ops notices an expression that has changed.
    lines = "".join(f"\n{row['row']}: {row['pytorch']}" for row in rows) + "\n"
    save_file(tensors, FOLDER / f"{name}.safetensors", {"expressions": lines})


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    families = defaultdict(list)
    for line in subprocess.check_output([sys.argv[1], "--list"]).splitlines():
        row = json.loads(line)
        families[row["family"]].append(row)
    for name, rows in families.items():
        write_family(name, rows)


if __name__ == "__main__":
    main()
