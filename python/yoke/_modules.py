"""Preparing modules."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import torch
from torch import nn

from . import _base_types as base_types
from . import _names as names
from . import _native as native
from ._errors import UnsupportedError
from ._places import Placed
from ._reading import lend, store
from ._session import session

_prepared = itertools.count(1)
_open_scopes: list[str] = []

_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "OptimizedModule": "_orig_mod",
}


def check(root: nn.Module) -> None:
    """Refuses a module before anything has moved."""
    for module in root.modules():
        kind = type(module).__name__
        if kind in _WRAPPERS:
            raise UnsupportedError(
                f"yoke.prepare uses all the devices by itself, so remove the {kind} wrapper, and "
                f"prepare the module inside it (its .{_WRAPPERS[kind]})"
            )
        if isinstance(module, torch.jit.ScriptModule):
            raise UnsupportedError("prepare the module itself, and not its TorchScript form")
    for name, tensor in (*root.named_parameters(), *root.named_buffers()):
        if nn.parameter.is_lazy(tensor):
            raise UnsupportedError(f'"{name}" has no shape yet; run one batch before yoke.prepare')
        if not isinstance(tensor, Placed) and type(tensor) not in (nn.Parameter, torch.Tensor):
            raise UnsupportedError(f'"{name}" is a {type(tensor).__name__}, and not a plain tensor')
    _check_untied({**dict(root.named_parameters()), **dict(root.named_buffers())})


def _check_untied(tensors: dict[str, torch.Tensor]) -> None:
    """Two tensors with the same memory would each get their own on the devices."""
    spans = []
    for name, x in tensors.items():
        if (
            not isinstance(x, Placed)
            and x.is_floating_point()
            and x.layout == torch.strided
            and not x.is_meta
            and x.numel() > 0
        ):
            reach = sum(
                (count - 1) * stride for count, stride in zip(x.shape, x.stride(), strict=True)
            )
            spans.append((x.data_ptr(), x.data_ptr() + (reach + 1) * x.element_size(), name))
    for first, second in itertools.pairwise(sorted(spans)):
        if second[0] < first[1]:
            raise UnsupportedError(
                f'"{first[2]}" and "{second[2]}" are different tensors that share memory. To tie '
                "them, use one parameter in both places, as in b.weight = a.weight; otherwise clone() one"
            )


def is_stored(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, Placed) and tensor.place.cell.stored is not None


def store_parameter(parameter: torch.Tensor, name: str, storage: int = native.STORE_F32) -> None:
    is_parameter = isinstance(parameter, nn.Parameter)
    store(parameter, name, is_buffer=False, storage=storage)
    if is_parameter:
        parameter._is_param = True  # how PyTorch marks a parameter of another class


def copy_state_to_host(module: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        entry = state.get(prefix + name)
        if isinstance(entry, Placed) and entry is not tensor:
            state[prefix + name] = lend(tensor)


def _enter_scope(name: str, *_: Any) -> None:
    if name in _open_scopes:  # PyTorch calls no hook when Ctrl-C ends a forward pass
        del _open_scopes[_open_scopes.index(name) :]
    _open_scopes.append(name)
    session.scope = name


def _leave_scope(*_: Any) -> None:
    del _open_scopes[-1:]
    session.scope = _open_scopes[-1] if _open_scopes else ""


def _follow_scope(module: nn.Module, name: str) -> None:
    module.register_forward_pre_hook(functools.partial(_enter_scope, names.cleaned(name)))
    module.register_forward_hook(_leave_scope, always_call=True)


def _is_block(module: nn.Module, name: str) -> bool:
    """The library may recompute a model's numbered blocks. Hooks on every module would be slow."""
    return name[-1:].isdigit() and next(module.children(), None) is not None


def prepare(root: nn.Module, base_type: str | None) -> None:
    """Integer and boolean buffers stay on the host, where using them as indices costs no read."""
    number = next(_prepared)
    prefix = "" if number == 1 else f"module{number}"
    storages = base_types.choose(root, base_type)
    for name, parameter in root.named_parameters(prefix):
        if parameter.is_floating_point() and not is_stored(parameter):
            store_parameter(parameter, name, storages.get(id(parameter), native.STORE_F32))
    for name, buffer in root.named_buffers(prefix):
        if buffer.is_floating_point() and buffer.dtype != torch.float64 and not is_stored(buffer):
            store(buffer, name, is_buffer=True)
    for name, module in root.named_modules(prefix=prefix):
        if copy_state_to_host not in module._state_dict_hooks.values():
            module.register_state_dict_post_hook(copy_state_to_host)
            if session.settings.uses_scopes or _is_block(module, name):
                _follow_scope(module, name)
