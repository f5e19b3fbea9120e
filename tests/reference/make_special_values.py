"""Writes what PyTorch gives at zeros, infinities, NaNs and the ends of the functions' domains.

Usage: make_special_values.py

The file is tests/data/special_values.safetensors. Its keys are GROUP.a and GROUP.b for the operands,
GROUP.OP:0 for a result, and GROUP.OP:1 and GROUP.OP:2 for the gradients of the result's sum. OP is a
row of src/tools/check/rows_elementwise.def.
"""

from collections.abc import Callable
from functools import partial
from math import inf, nan
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

PATH = Path(__file__).parent.parent / "data/special_values.safetensors"

UNARY = [
    "floor",
    "ceil",
    "round",
    "trunc",
    "sign",
    "log1p",
    "expm1",
    "erfc",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "asinh",
    "acosh",
    "atanh",
    "logical_not",
]
DIVISIONS = ["floor_divide", "trunc_divide", "remainder", "fmod"]
LOGIC = ["logical_and", "logical_or", "logical_xor"]
BITS = ["bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right"]
OTHER_NAMES: dict[str, Callable[..., Tensor]] = {
    "floor_divide": partial(torch.div, rounding_mode="floor"),
    "trunc_divide": partial(torch.div, rounding_mode="trunc"),
    "raise": torch.pow,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
}


def either_sign(*sizes: float) -> Tensor:
    return torch.tensor([*sizes, *(-size for size in sizes), nan], dtype=torch.float32)


def evaluate(group: str, names: list[str], operands: list[Tensor]) -> dict[str, Tensor]:
    tensors = {
        f"{group}.{letter}": x.clone()
        for letter, x in zip("ab", operands, strict=False)
    }
    for name in names:
        leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in operands]
        result = (OTHER_NAMES.get(name) or getattr(torch, name))(*leaves)
        if result.requires_grad:
            result.sum().backward()
        values = [
            result.float() if result.dtype == torch.bool else result,
            *(x.grad for x in leaves),
        ]
        for index, value in enumerate(values):
            if value is not None:
                tensors[f"{group}.{name}:{index}"] = value.detach().contiguous()
    return tensors


def main() -> None:
    singles = either_sign(
        0.0,
        1e-20,
        0.49999997,
        0.5,
        0.99999994,
        1,
        1.5,
        1.5707964,
        2.5,
        110,
        8388609,
        inf,
    )
    floats = either_sign(0.0, 0.1, 1, 2.5, 3, 6, inf)
    # PyTorch refuses a zero divisor, and the processor traps -2^31 / -1.
    integers = torch.tensor(
        [-(2**31) + 1, -7, -2, -1, 1, 2, 3, 31, 32, 2**24 + 1, 2**31 - 1]
    ).int()
    dividends = torch.cat([integers, torch.tensor([0]).int()])
    tensors = evaluate("singles", UNARY, [singles])
    pairs = list(torch.cartesian_prod(floats, floats).T)
    tensors |= evaluate("pairs", ["raise", "atan2", *DIVISIONS, *LOGIC], pairs)
    pairs = list(torch.cartesian_prod(dividends, integers).T)
    tensors |= evaluate("integers", ["raise", *DIVISIONS, *LOGIC, *BITS], pairs)
    save_file(tensors, PATH)


if __name__ == "__main__":
    main()
