"""Ops with several results, and others that PyTorch's decompositions do not cover."""

from __future__ import annotations

from typing import Any

import torch

from .table import composition

aten = torch.ops.aten


@composition("var_mean.correction")
def variance_and_mean(x: torch.Tensor, axes: Any, correction: Any, keeps: bool) -> Any:
    return aten.var.correction(x, axes, correction=correction, keepdim=keeps), x.mean(axes, keeps)


@composition("std_mean.correction")
def deviation_and_mean(x: torch.Tensor, axes: Any, correction: Any, keeps: bool) -> Any:
    return aten.std.correction(x, axes, correction=correction, keepdim=keeps), x.mean(axes, keeps)


@composition("fmax.default")
def larger_number(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.where((a >= b) | b.isnan(), a, b)


@composition("fmin.default")
def smaller_number(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.where((a <= b) | b.isnan(), a, b)


@composition("addbmm.default")
def add_products(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, beta: Any, alpha: Any) -> Any:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@composition("addmm.default baddbmm.default addmv.default")
def add_empty_product(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, beta: Any, _: Any) -> Any:
    if a.shape[-1] > 0:
        return NotImplemented
    zeros = a @ b
    return zeros + x * beta if beta != 0 else zeros
