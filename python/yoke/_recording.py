"""Turning a rule and its tensors into new values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ._errors import UnsupportedError
from ._metas import Meta, dense
from ._nodes import narrow_integers
from ._places import Placed, Variable, tensor_of
from ._session import session
from ._settling import settle_before_new_batch
from ._values import Operands, Rule, Value, detach, pick, uploaded

HALVES = (torch.float16, torch.bfloat16)
# Types that are no tensors. Looking here first is much quicker than isinstance(x, torch.Tensor).
PLAIN = frozenset((bool, float, int, list, type(None)))

UNSEEN_FUNCTION = (
    "it was computed inside an autograd.Function that Yoke did not see. Import yoke before you "
    "bind the function's `apply` to a name, and pass the function a tensor that is on the devices"
)


def upload(host: torch.Tensor, from_data: bool = True) -> Value:
    """Returns the present content of a tensor of the host, as a leaf if it requires a gradient."""
    if torch._C._functorch.is_functorch_wrapped_tensor(host):
        raise UnsupportedError("Yoke does not support torch.func; use torch.autograd.grad")
    if host.layout != torch.strided or host.is_nested or host.is_quantized:
        raise UnsupportedError(
            "the devices have only dense tensors; convert with .to_dense() first"
        )
    dtype = torch.float32 if host.dtype == torch.float64 else host.dtype
    meta = dense(host.shape, dtype)
    meta.check()
    copy = host.detach().to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    if meta.is_integer and meta.count > 0:
        narrow_integers(copy)
    value = uploaded(meta, copy, from_data and meta.count > 1)
    if not (host.requires_grad and torch.is_grad_enabled()):
        return value
    leaf = value.derive(meta, detach, tracked=True)
    leaf.variable = Variable(requires_grad=True)
    leaf.variable.host = host
    return leaf


def value_of(tensor: torch.Tensor) -> Value:
    return tensor.place.get() if isinstance(tensor, Placed) else upload(tensor)


def _begins_new_batch(arguments: Sequence[Any]) -> bool:
    has_data = session.has_differentiated and torch.is_grad_enabled()
    reuses_parameter = False
    for argument in arguments:
        kind = type(argument)
        if kind is Placed.concrete:
            cell = argument.place.cell
            if cell.stored is None:
                has_data |= cell.value.from_data and not cell.value.from_parameters
            elif cell.stored.used_in == session.epoch:
                reuses_parameter = True
        elif kind not in PLAIN and isinstance(argument, torch.Tensor):
            has_data |= argument.dim() > 0
    return reuses_parameter and has_data


def _with_values(arguments: Sequence[Any], inputs: list[Value]) -> list[Any]:
    """Returns the arguments with a value in the place of each tensor, and lists those values."""
    replaced = []
    for argument in arguments:
        kind = type(argument)
        if kind is Placed.concrete:
            argument = argument.place.get()
            inputs.append(argument)
        elif kind is Value:
            inputs.append(argument)
        elif kind is list:
            if argument and type(argument[0]) is not int:
                argument = Operands(_with_values(argument, inputs))
        elif kind not in PLAIN and isinstance(argument, torch.Tensor):
            argument = upload(argument)
            inputs.append(argument)
        replaced.append(argument)
    return replaced


def _with_constants_blocked(arguments: list[Any], inputs: list[Value]) -> list[Any]:
    blocked = {v: v.blocked() for v in inputs if v.conducts and not v.tracked}
    inputs[:] = [blocked.get(value, value) for value in inputs]

    def replace(argument: Any) -> Any:
        if type(argument) is Operands:
            return Operands(map(replace, argument))
        return blocked.get(argument, argument) if type(argument) is Value else argument

    return [replace(argument) for argument in arguments]


def compute(rule: Rule, meta: Meta, arguments: Sequence[Any]) -> Value:
    """Records a rule. Its arguments may be tensors, values, and lists of tensors."""
    session.ready()
    if _begins_new_batch(arguments):
        settle_before_new_batch()
    inputs: list[Value] = []
    replaced = _with_values(arguments, inputs)
    has_history = leaks = False
    for value in inputs:
        has_history |= value.tracked
        leaks |= value.conducts and not value.tracked
    has_history &= meta.is_float
    tracked = has_history and torch.is_grad_enabled()
    if tracked and leaks:
        replaced = _with_constants_blocked(replaced, inputs)
    result = Value(meta, rule, replaced, inputs, tracked)
    if has_history and not tracked and _is_inside_function():
        result.tracked, result.severed = True, UNSEEN_FUNCTION
    if meta.dtype in HALVES or session.settings.precision is not torch.float32:
        result.narrow = True
    if session.scope:
        result.scope = session.scope
    session.node_of(result)
    return result


def _is_inside_function() -> bool:
    """PyTorch's own autograd.Function turns forward-mode gradients off too, and no_grad does not."""
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def part(whole: Value, index: int, meta: Meta) -> Value:
    """Returns one result of a rule that has several."""
    return whole.derive(meta, pick, index, tracked=whole.tracked and meta.is_float)


def call(rule: Rule, shape: Sequence[int], dtype: torch.dtype, *arguments: Any) -> Placed:
    """Records a rule whose result's shape and type the caller knows."""
    meta = dense(shape, dtype)
    meta.check()
    return tensor_of(compute(rule, meta, arguments))


def on_devices(tensor: torch.Tensor) -> Placed:
    if isinstance(tensor, Placed):
        return tensor
    dense((), tensor.dtype).check()
    return tensor_of(upload(tensor))
