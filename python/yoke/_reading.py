"""Moving values between the host and the devices."""

from __future__ import annotations

import weakref

import torch

from . import _names as names
from . import _native as native
from ._errors import UnsupportedError
from ._metas import FLOATS, dense
from ._nodes import api, context
from ._places import Cell, Loan, Placed, Stored, Variable, become, is_parameter
from ._session import session
from ._settling import (
    FETCHED_ELEMENTS,
    OVERWRITTEN,
    await_arrivals,
    awaits_backward,
    buffer_for,
    is_arriving,
    roll_back,
    settle,
    stored_of,
)
from ._values import Value, uploaded


def _read_within_step(value: Value) -> torch.Tensor:
    """The devices keep what they compute for this, since the backward pass will need it."""
    memory = buffer_for(value)
    node = session.node_of(value)

    def run() -> None:
        if status := api.read(node, memory.data_ptr(), 4 * value.meta.count):
            raise roll_back(status)

    session.has_read = True
    session.wait_for(run)
    return memory


def _read_parameter(value: Value) -> torch.Tensor:
    memory = buffer_for(value)
    session.between_steps()
    name, size = value.holder.text, 4 * value.meta.count
    session.wait_for(
        lambda: context.check(api.parameter_read(context.pointer, name, memory.data_ptr(), size))
    )
    return memory


def read(tensor: Placed) -> torch.Tensor:
    """Returns a copy of the tensor on the host, in row-major order."""
    session.ready()
    value = tensor.place.get()
    value = value.untracked() if value.variable else value
    meta = tensor.meta
    if is_arriving(value):
        await_arrivals()
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        if meta.count == 0:
            return torch.empty(meta.shape, dtype=meta.dtype, device="cpu")
        if value.host is not None:
            return value.host.to(meta.dtype, copy=True, memory_format=torch.contiguous_format)
        if not session.updates and (session.has_differentiated or awaits_backward()):
            content = _read_within_step(value)
        elif is_parameter(value):
            content = _read_parameter(value)
        else:
            content = settle(value)
        assert content is not None
        return content.to(meta.dtype, copy=meta.count <= FETCHED_ELEMENTS)


def lend(tensor: Placed) -> torch.Tensor:
    """Returns a copy for a state dict.

    PyTorch's state dicts share their memory with the model, and scripts write to them. So whatever
    is written to this copy goes to the devices when the tensor is next used. Tied parameters get
    one copy, so that save_pretrained still finds them tied.
    """
    session.ready()
    cell = tensor.place
    if not isinstance(cell, Cell) or cell.stored is None:
        return read(tensor)
    stored, loan = cell.stored, cell.stored.loan
    cell.catch_up()
    if loan is None or loan.value is not cell.value:
        if cell.value is not stored.value or session.has_differentiated or awaits_backward():
            settle()
        loan = Loan(read(tensor), cell.value)
    elif loan.sum is None:
        loan = Loan(loan.host, cell.value)
    stored.loan = loan
    return loan.host.detach()


def _write_parameter(stored: Stored, host: torch.Tensor) -> None:
    data = host.detach().to(torch.float32).contiguous()
    session.between_steps()
    shape = native.shape(stored.meta.shape)
    context.check(
        api.parameter_write(context.pointer, stored.name.text, data.data_ptr(), native.F32, shape)
    )


def overwrite(cell: Cell, host: torch.Tensor) -> None:
    """Writes a whole parameter or buffer at once, instead of uploading it as a step's input."""
    stored = stored_of(cell)
    stored.loan = None
    cell.catch_up()
    if cell.value is not stored.value and cell.value.host is not None:
        cell.value = stored.value
    settle(overwritten=[stored.value])
    if stored.is_base and cell.variable is not None and cell.variable.requires_grad:
        stored.widen()
    try:
        _write_parameter(stored, host)
    finally:
        stored.value.expire(OVERWRITTEN)
        stored.renew()
        cell.value = stored.value


def _create_parameter(stored: Stored, host: torch.Tensor, storage: int) -> None:
    if storage == native.STORE_F32:
        _write_parameter(stored, host)
        return
    try:
        context.check(api.set_storage(context.pointer, None, storage))
        _write_parameter(stored, host)
    finally:
        api.set_storage(context.pointer, None, native.STORE_F32)
    stored.is_base = True


def store(
    tensor: torch.Tensor, name: str, is_buffer: bool, storage: int = native.STORE_F32
) -> None:
    """Makes a float tensor a parameter or a buffer of the library. It stays the same object."""
    if tensor.dtype not in FLOATS or tensor.layout != torch.strided or tensor.is_meta:
        raise UnsupportedError(
            f'"{name}" is a {tensor.layout} tensor of {tensor.dtype} on {tensor.device}, and Yoke '
            "takes dense tensors of float32, float16 or bfloat16 that have values"
        )
    session.ready()
    meta = dense(tensor.shape, tensor.dtype)
    meta.check()
    if isinstance(tensor, Placed):
        host, variable = read(tensor), tensor.place.variable
    else:
        host, variable = tensor.detach().cpu(), _variable_like(tensor)
    if meta.count == 0:
        cell = Cell(uploaded(meta, host))
    else:
        session.between_steps()
        names.do_chores()
        stored = Stored(names.for_parameter(name), meta, is_buffer)
        _create_parameter(stored, host, storage)
        cell = Cell(stored.value)
        cell.stored, cell.value = stored, stored.value
    cell.variable = variable
    if variable:
        variable.cell = weakref.ref(cell)
        if isinstance(variable.gradient, Cell):
            variable.gradient.gradient_of = variable.cell
    become(tensor, meta, cell)


def _variable_like(tensor: torch.Tensor) -> Variable:
    variable = Variable(tensor.requires_grad)
    variable.hooks = tensor._backward_hooks
    hooks_after = tensor._post_accumulate_grad_hooks
    if hooks_after:
        raise UnsupportedError("register a post-accumulate hook after yoke.prepare, not before it")
    if tensor.grad is not None:
        meta = dense(tensor.shape, tensor.dtype)
        variable.set_gradient(Cell(uploaded(meta, tensor.grad.detach().cpu().clone())))
    return variable
