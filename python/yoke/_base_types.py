"""Choosing how a module's frozen parameters are stored."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn

from . import _native as native
from ._errors import Error
from ._places import Placed

_STORAGES = {
    "f32": native.STORE_FROZEN_F32,
    "f16": native.STORE_F16,
    "bf16": native.STORE_BF16,
    "nf4": native.STORE_NF4,
}
_OWN_STORAGES = {torch.float16: native.STORE_F16, torch.bfloat16: native.STORE_BF16}


def _frozen(root: nn.Module) -> list[torch.Tensor]:
    return [
        parameter
        for parameter in root.parameters()
        if parameter.is_floating_point()
        and not parameter.requires_grad
        and not isinstance(parameter, Placed)
    ]


def _projections(root: nn.Module) -> set[int]:
    """As in QLoRA, these are the linear layers' weights, without the head and the embeddings."""
    chosen, spared = set(), set()
    for module in root.modules():
        if isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D":  # GPT-2's layer
            chosen.add(id(module.weight))
        elif isinstance(module, nn.Embedding):
            spared.add(id(module.weight))
        head = module.get_output_embeddings() if hasattr(module, "get_output_embeddings") else None
        if head is not None:
            spared.update(map(id, head.parameters()))
    return chosen - spared


def choose(root: nn.Module, base_type: str | None) -> dict[int, int]:
    """Returns the storage of each parameter that gets one, by the parameter's id."""
    if base_type is None:
        return {}
    if base_type != "nf4":
        return dict.fromkeys(map(id, _frozen(root)), _STORAGES[base_type])
    projections = _projections(root)
    return {
        id(parameter): native.STORE_NF4
        if id(parameter) in projections
        else _OWN_STORAGES.get(parameter.dtype, native.STORE_FROZEN_F32)
        for parameter in _frozen(root)
    }


def check(modules: Sequence[nn.Module], base_type: str | None) -> None:
    if base_type is None:
        return
    if base_type not in _STORAGES:
        raise ValueError(f"base_type is {base_type!r}, and must be one of {tuple(_STORAGES)}")
    if not any(_STORAGES[base_type] in choose(root, base_type).values() for root in modules):
        what = "linear layer" if base_type == "nf4" else "parameter"
        raise Error(
            f"base_type applies to frozen weights, but these modules have no frozen {what} that is "
            "still on the CPU; freeze the base, or add the adapters, before yoke.prepare"
        )
