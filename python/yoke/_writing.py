"""Writes to tensors, on the devices and on the host."""

from __future__ import annotations

import torch

from ._errors import UnsupportedError
from ._metas import meta_of
from ._places import DETACH, Cell, Placed, View, become, other_users_of_memory
from ._reading import overwrite
from ._recording import compute, upload
from ._rules.elementwise import convert
from ._session import session
from ._settling import awaits_backward
from ._values import Value
from ._views import Pick

LARGE_ELEMENTS = 4096


def write(target: Placed, value: Value) -> None:
    """Gives a tensor a new value of its own shape and type."""
    if torch.is_grad_enabled() and _is_trained_leaf(target):
        raise RuntimeError(
            "a leaf tensor that requires grad is being used in an in-place operation"
        )
    if target.meta.count > 0:
        target.place.put(value)


def _is_trained_leaf(tensor: Placed) -> bool:
    variable = tensor.place.cell.variable
    return variable is not None and variable.requires_grad and tensor.place.tracks()


def whole_parameter(tensor: Placed) -> Cell | None:
    place = tensor.place
    while isinstance(place, View) and place.meta is tensor.meta and place.step is DETACH:
        place = place.parent
    return place if isinstance(place, Cell) and place.stored else None


def copy_into(target: Placed, source: torch.Tensor) -> None:
    """Does target.copy_(source)."""
    session.ready()
    cell = whole_parameter(target)
    is_loading = cell and not isinstance(source, Placed) and not torch.is_grad_enabled()
    if cell and is_loading and (target.meta.count >= LARGE_ELEMENTS or not awaits_backward()):
        overwrite(cell, source.to("cpu", target.dtype).expand(target.shape))
        return
    if source.dim() > target.dim():
        source = source.reshape(source.shape[source.dim() - target.dim() :])
    if torch.broadcast_shapes(source.shape, target.shape) != target.shape:
        raise RuntimeError(f"cannot copy {list(source.shape)} into {list(target.shape)}")
    write(target, compute(convert, target.meta, (source,)))


def _other_users_of_memory(host: torch.Tensor) -> int:
    is_seen_outside = not host.untyped_storage().resizable() or host.is_shared()  # as by NumPy
    return 2 if is_seen_outside else other_users_of_memory(host)


def move_before_write(host: torch.Tensor, needs_gradient: bool) -> None:
    """Puts a tensor of the host on the devices, so that a result can be written into it there.

    If other tensors share its memory, it stays, and the result has to come to the host.
    """
    if host.dtype == torch.float64 and not needs_gradient:
        return
    base = host._base
    is_leaf = host.requires_grad and host.is_leaf
    if base is None and not is_leaf and _other_users_of_memory(host) == 0:
        earlier = host.clone() if host.requires_grad else host
        become(host, meta_of(host), Cell(upload(earlier, from_data=False)))
    elif not needs_gradient or is_leaf:
        return
    elif base is not None and base.is_contiguous() and _other_users_of_memory(host) == 1:
        layout = (host.shape, host.stride(), host.storage_offset() - base.storage_offset())
        meta, base_meta = meta_of(host), meta_of(base)
        cell = Cell(upload(base.clone(), from_data=False))
        become(base, base_meta, cell)
        become(
            host,
            meta,
            View(cell, base_meta, Pick(base_meta, lambda p: p.as_strided(*layout)), meta),
        )
    else:
        raise UnsupportedError(
            "a result that needs a gradient cannot be written into a tensor on the CPU whose memory "
            "other tensors share; clone() that tensor first, or create it with x.new_zeros(...)"
        )
