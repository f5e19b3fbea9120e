"""The state of one of the library's optimizers, as PyTorch's `optimizer.state`."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any

import torch

from . import _names as names
from . import _native as native
from ._errors import UnsupportedError
from ._modules import is_stored, store_parameter
from ._nodes import api, context
from ._places import Cell, Placed, Stored, checksum
from ._session import session
from ._settling import settle, stored_of

ADAMW, ADAM, SGD_KIND = range(3)


def cell_of(parameter: torch.Tensor) -> Cell:
    if not (is_stored(parameter) and isinstance(parameter.place, Cell)):
        store_parameter(parameter, "tensor")
    cell: Cell = parameter.place
    if stored_of(cell).is_buffer:
        raise UnsupportedError("an optimizer cannot update a buffer; make it an nn.Parameter")
    return cell


def _transfer(function: Any, pointer: Any, stored: Stored, updates: int, values: list[Any]) -> int:
    state = native.STRUCT_TYPES["optimizer_state"](updates, tuple(v.data_ptr() for v in values))
    context.check(function(pointer, stored.name.text, ctypes.byref(state), stored.meta.count))
    return int(state.updates)


_idle: dict[int, list[ctypes.c_void_p]] = {ADAM: [], SGD_KIND: []}  # the library cannot free them


def _retire(kind: int, pointer: ctypes.c_void_p, holders: dict[Stored, int]) -> None:
    for stored in holders:
        _transfer(api.optimizer_state_write, pointer, stored, 0, [])
    _idle[kind].append(pointer)


class State(MutableMapping[torch.Tensor, dict[str, Any]]):
    """An optimizer's state on the devices, which behaves like PyTorch's dictionary.

    Looking at an entry copies it to the host. Whatever the script changes in that copy goes back
    before the next update.
    """

    def __init__(self, kind: int, slots: tuple[str, ...]) -> None:
        self.pointer = _idle[kind].pop() if _idle[kind] else ctypes.c_void_p()
        if not self.pointer:
            options = native.options("optimizer_options", kind=kind)
            context.check(
                api.optimizer_create(context.pointer, options, ctypes.byref(self.pointer))
            )
        self._slots = slots
        self._counts_steps = kind != SGD_KIND
        self._own_keys = {*slots, "step"} if self._counts_steps else set(slots)
        self._held: dict[Stored, int] = {}  # how many slots the devices hold for a parameter
        self._others: dict[torch.Tensor, dict[str, Any]] = {}  # each entry's keys beside those
        self._lent: dict[torch.Tensor, tuple[dict[str, Any], Any]] = {}  # with a fingerprint
        retire = functools.partial(_retire, kind, self.pointer, self._held)
        weakref.finalize(self, names.chores.append, retire)

    def _fingerprint(self, entry: dict[str, Any]) -> Any:
        def of(x: Any) -> Any:
            is_plain = type(x) is torch.Tensor and x.is_contiguous()
            return (x.shape, checksum(x)) if is_plain else object()

        return {key: of(entry[key]) for key in self._own_keys.intersection(entry)}

    def _read(self, parameter: torch.Tensor) -> dict[str, Any]:
        stored = parameter.place.cell.stored if isinstance(parameter, Placed) else None
        if stored is None or stored not in self._held:
            return {}
        if session.updates:
            settle()
        session.between_steps()
        shape, count = parameter.shape, self._held[stored]
        values = [torch.empty(shape, dtype=torch.float32) for _ in range(count)]
        updates = _transfer(api.optimizer_state_read, self.pointer, stored, 0, values)
        entry = {"step": torch.tensor(float(updates))} if self._counts_steps else {}
        if updates > 0 or self._counts_steps:
            entry.update(zip(self._slots, (v.to(parameter.dtype) for v in values), strict=False))
        return entry

    def __getitem__(self, parameter: torch.Tensor) -> dict[str, Any]:
        if parameter not in self._lent:
            entry = {**self._read(parameter), **self._others.setdefault(parameter, {})}
            self._lent[parameter] = (entry, self._fingerprint(entry))
        return self._lent[parameter][0]

    def __setitem__(self, parameter: torch.Tensor, entry: dict[str, Any]) -> None:
        self._others.setdefault(parameter, {})
        self._lent[parameter] = (entry, None)

    def __delitem__(self, parameter: torch.Tensor) -> None:
        del self._others[parameter]
        self._lent[parameter] = ({}, None)

    def __contains__(self, parameter: object) -> bool:
        return parameter in self._others

    def get(self, parameter: torch.Tensor, default: Any = None) -> Any:
        return self[parameter] if parameter in self._others else default

    def __iter__(self) -> Iterator[torch.Tensor]:
        return iter(list(self._others))

    def __len__(self) -> int:
        return len(self._others)

    def clear(self) -> None:
        for parameter in self:
            del self[parameter]

    def note_update(self, cells: dict[torch.Tensor, Cell], slots: int) -> None:
        for parameter, cell in cells.items() if slots else ():
            self._held[stored_of(cell)] = slots
            if parameter not in self._others:
                self._others[parameter] = {}

    def write_back(self) -> None:
        """An entry that does not fit its parameter is refused before anything is written."""
        changed = {}
        for parameter, (entry, fingerprint) in self._lent.items():
            if self._fingerprint(entry) != fingerprint and parameter.numel() > 0:
                given = [entry[slot] for slot in self._slots if entry.get(slot) is not None]
                if any(value.shape != parameter.shape for value in given):
                    raise ValueError(
                        f"the state does not fit the parameter {list(parameter.shape)}"
                    )
                changed[parameter] = (int(entry.get("step", 1)) if given else 0, given)
        if changed and session.updates:
            settle()
        for parameter, (updates, given) in changed.items():
            values = [value.detach().cpu().to(torch.float32).contiguous() for value in given]
            stored = stored_of(cell_of(parameter))
            session.between_steps()
            _transfer(api.optimizer_state_write, self.pointer, stored, updates, values)
            self._held.pop(stored, None)
            self._held.update({stored: len(values)} if values else {})
        for parameter, (entry, _) in self._lent.items():
            if parameter in self._others:
                self._others[parameter] = {
                    k: v for k, v in entry.items() if k not in self._own_keys
                }
        self._lent.clear()
