"""Where a tensor finds its current value.

A cell stands for a tensor's storage, and an op that works in place gives it another value. A view
computes its value from its parent's, and passes on whatever is written to it.
"""

from __future__ import annotations

import collections
import ctypes
import warnings
import weakref
import zlib
from collections.abc import Callable
from typing import Any, ClassVar

import torch

from . import _native as native
from ._errors import Error, Notice, UnsupportedError
from ._metas import Meta
from ._names import Name
from ._nodes import Node, api, context, yk
from ._session import session
from ._values import STEP_HAS_ENDED, Value, detach, identity, uploaded

_CPU = torch.device("cpu")


class Variable:
    """What autograd keeps for a leaf."""

    def __init__(self, requires_grad: bool) -> None:
        self.requires_grad = requires_grad
        self.gradient: Place | None = None
        self.gradient_tensor: Placed | None = None  # made when the script first asks for it
        self.hooks: collections.OrderedDict[int, Callable[..., Any]] | None = None
        self.hooks_after: collections.OrderedDict[int, Callable[[], Any]] | None = None
        self.cell: weakref.ref[Cell] | None = None  # if the leaf is a parameter
        self.host: torch.Tensor | None = None  # if the leaf is a tensor of the host

    def set_gradient(self, place: Place | None, tensor: Placed | None = None) -> None:
        self.gradient = place
        self.gradient_tensor = tensor


class Stored:
    """A parameter or a buffer of the library."""

    def __init__(self, name: Name, meta: Meta, is_buffer: bool) -> None:
        self.name = name
        self.meta = meta
        self.is_buffer = is_buffer
        self.is_base = False  # frozen, in the storage that `base_type` chose
        self.awaits_update = False
        self.used_in = -1  # an epoch
        self.loan: Loan | None = None
        self.options = native.options("parameter_options", buffer=is_buffer).contents
        self._arguments = (name.text, native.shape(meta.shape), self.options)
        self.renew()

    def widen(self) -> None:
        """Stores a frozen base's parameter in f32 again, since the script changes or trains it."""

        def convert() -> None:
            context.check(api.parameter_store(context.pointer, self.name.text, native.STORE_F32))
            self.is_base = False

        session.between_steps()
        session.wait_for(convert)
        warnings.warn(
            "the script changes or trains weights that base_type stored, so those now take the "
            "memory of f32",
            Notice,
            stacklevel=1,
        )

    def renew(self) -> None:
        """Starts a new value, after the devices' content has changed."""
        self.value = Value(self.meta, _parameter, self._arguments)
        self.value.holder = self.name
        self.value.owned = self.value.is_exact = self.value.from_parameters = True


def _parameter(_: Meta, name: bytes, shape: native.Shape, options: Any) -> Node:
    return yk.parameter(context.pointer, name, shape, ctypes.byref(options))


def is_parameter(value: Value) -> bool:
    """Returns whether the value is the content of a parameter or a buffer of the library."""
    return value.rule is _parameter


def checksum(host: torch.Tensor) -> int:
    size = host.numel() * host.element_size()
    return zlib.crc32((ctypes.c_char * size).from_address(host.data_ptr()))


def other_users_of_memory(host: torch.Tensor) -> int:
    return int(torch._C._storage_Use_Count(host.untyped_storage()._cdata)) - 2


class Loan:
    """A parameter's copy that the script holds, and may write to as if it were the parameter."""

    def __init__(self, host: torch.Tensor, value: Value) -> None:
        self.host = host
        self.value = value  # that it was last equal to
        self._version = host._version
        # Writes through .data or NumPy leave the version alone. A sum finds them, but is too slow
        # for every step.
        self.sum: int | None = checksum(host)

    def take_change(self) -> bool:
        changed = self.host._version != self._version
        changed = changed or (self.sum is not None and checksum(self.host) != self.sum)
        self._version, self.sum = self.host._version, None
        return changed


class Place:
    variable: Variable | None = None
    _leaf: Value | None = None
    cell: Cell

    def get(self) -> Value:
        raise NotImplementedError

    def put(self, value: Value) -> None:
        raise NotImplementedError

    def tracks(self) -> bool:
        """Returns requires_grad, without computing anything."""
        raise NotImplementedError

    def _as_leaf(self, source: Value, variable: Variable, shares_node: bool) -> Value:
        leaf = self._leaf
        rule = identity if shares_node else detach
        if leaf is None or leaf.arguments != (source,) or leaf.rule is not rule:
            leaf = self._leaf = source.derive(source.meta, rule, tracked=True)
            leaf.variable = variable
        return leaf

    def _check_write(self, value: Value) -> None:
        if self.variable and self.variable.requires_grad and value.tracked:
            raise Error("a leaf tensor that requires grad is being used in an in-place operation")


class Cell(Place):
    stored: Stored | None = None
    gradient_of: weakref.ref[Cell] | None = None
    is_consumed = False  # a gradient that an optimizer has used
    kept: Value | None = None  # the content after the last step, whose name the next may take
    _is_watched = False

    def __init__(self, value: Value) -> None:
        self.set(value)

    @property
    def cell(self) -> Cell:  # type: ignore[override]
        return self

    def set(self, value: Value) -> None:
        self.value = value.alias() if value.owned else value
        self.value.owned = True
        self.is_consumed = False
        self.watch()

    def watch(self) -> None:
        if not self._is_watched:
            self._is_watched = True
            session.watched.append(weakref.ref(self))

    def unwatch(self) -> None:
        self._is_watched = False

    def catch_up(self) -> None:
        """Applies the update that an optimizer has queued, or the changes to a lent copy."""
        stored = self.stored
        if stored is None:
            return
        if stored.awaits_update:
            session.settle()
        loan = stored.loan
        if loan is None:
            return
        if other_users_of_memory(loan.host) == 0:
            stored.loan = None
        if loan.take_change():
            if loan.value is not self.value:
                stored.loan = None
                raise UnsupportedError(
                    f'the script has written to the copy of "{stored.name.text.decode()}" in a state '
                    "dict, which training has left behind; call state_dict() again before you write "
                    "to it, or clone() the copy if the model should not change"
                )
            self.set(uploaded(stored.meta, loan.host.detach().clone()))
            loan.value = self.value

    def get(self) -> Value:
        variable = self.variable
        trains = variable is not None and variable.requires_grad
        stored = self.stored
        shares_node = False
        if stored is not None:
            if stored.awaits_update or stored.loan:
                self.catch_up()
            if trains and stored.is_base:
                stored.widen()
            stored.used_in = session.epoch
            # Without this, the placement of a step that trains nothing would allow for gradients.
            stored.options.frozen = not (trains or stored.is_buffer)
            content = stored.value
            # A leaf that is the parameter's own node needs no copy. But then every other use of
            # that node must block gradients, which is decided at its first use.
            if content.generation != session.generation:
                content.generation = session.generation
                content.conducts = trains
            shares_node = content is self.value and content.conducts
        if variable is not None and trains:
            return self._as_leaf(self.value, variable, shares_node)
        return self.value

    def put(self, value: Value) -> None:
        self._check_write(value)
        self.catch_up()
        if self.value.tracked and not value.tracked and not torch.is_grad_enabled():
            value = with_history(value, self.value)
        self._leaf = None
        self.set(value)

    def hand_over(self, successor: Cell) -> None:
        """Makes another cell the parameter, and keeps the present content as a plain tensor's."""
        self.catch_up()
        stored, variable = self.stored, self.variable
        assert stored is not None
        successor.stored, self.stored, self.variable = stored, None, None
        if successor.value.meta.dtype != stored.meta.dtype:
            stored.meta = successor.value.meta
        self.set(self.value)
        if variable is not None:
            variable.cell = weakref.ref(successor)
            if isinstance(variable.gradient, Cell):
                variable.gradient.gradient_of = variable.cell

    def tracks(self) -> bool:
        return self.value.tracked or (self.variable is not None and self.variable.requires_grad)


def _straight_through(_: Meta, content: Node, history: Node) -> Node:
    finite = yk.where(yk.is_finite(history), history, history.like(0.0))
    return content + (finite - yk.detach(finite))


def with_history(content: Value, history: Value) -> Value:
    """Returns the content with another value's gradient, as a write that autograd misses does."""
    inputs = (content.blocked(), history)
    return Value(history.meta, _straight_through, inputs, inputs, tracked=True)


class Step:
    """How a view's value follows from its parent's."""

    def forward(self, parent: Value, meta: Meta) -> Value:
        raise NotImplementedError

    def scatter(self, parent: Callable[[], Value], parent_meta: Meta, written: Value) -> Value:
        """Returns the parent's value after a write to the view."""
        raise NotImplementedError


class Detach(Step):
    """View.put handles a write to such a view."""

    def forward(self, parent: Value, meta: Meta) -> Value:
        return parent.untracked()


DETACH = Detach()


class View(Place):
    _from: Value | None = None
    _own_history: int | None = None  # the epoch in which a detached tensor got one

    def __init__(self, parent: Place, parent_meta: Meta, step: Step, meta: Meta) -> None:
        self.parent = parent
        self.parent_meta = parent_meta
        self.step = step
        self.meta = meta
        self.cell = parent.cell

    def get(self) -> Value:
        source = self.parent.get()
        if source is not self._from:
            self._value = self.step.forward(source, self.meta)
            self._from = source
        elif self._own_history not in (None, session.epoch):
            self._value = source.derive(self.meta, detach, tracked=True)
            self._value.severed, self._own_history = STEP_HAS_ENDED, None
        variable = self.variable
        if variable is not None and variable.requires_grad:
            return self._as_leaf(self._value, variable, shares_node=False)
        return self._value

    def put(self, value: Value) -> None:
        self._check_write(value)
        if self.step is not DETACH:
            self.parent.put(self.step.scatter(self.parent.get, self.parent_meta, value))
            return
        with torch.no_grad():
            self.parent.put(value.untracked())
        if value.tracked:  # the detached tensor has a history of its own from now on
            self._from, self._value = self.parent.get(), value
            self._own_history = session.epoch

    def tracks(self) -> bool:
        if self.variable is not None and self.variable.requires_grad:
            return True
        if self.step is DETACH:
            return self._from is not None and self._value.tracked
        return self.parent.tracks()


class Placed(torch.Tensor):  # type: ignore[misc,unused-ignore]
    """A tensor on the devices. yoke.Tensor adds the methods."""

    concrete: ClassVar[type[Placed]]
    place: Place
    meta: Meta


def wrap(meta: Meta, place: Place) -> Placed:
    tensor: Placed = torch.Tensor._make_wrapper_subclass(
        Placed.concrete, meta.size, meta.strides, dtype=meta.dtype, device=_CPU
    )
    tensor.meta = meta
    tensor.place = place
    return tensor


def tensor_of(value: Value) -> Placed:
    return wrap(value.meta, Cell(value))


def become(tensor: torch.Tensor, meta: Meta, place: Place) -> None:
    """Puts a tensor on the devices while it stays the same object, for all who refer to it."""
    other = wrap(meta, place)
    tensor.__class__, other.__class__ = other.__class__, tensor.__class__
    torch._C._swap_tensor_impl(tensor, other)
    tensor.meta = meta
    tensor.place = place
