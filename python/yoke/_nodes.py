"""The library's tensors in the step that is being recorded, which the rules of ops work on.

A node is i32 if its PyTorch type is an integer type, and f32 otherwise. A boolean is 0 or 1.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _native as native
from ._errors import Error, UnsupportedError
from ._metas import INTEGERS

I32_RANGE = range(-(2**31), 2**31)


class _Shape:
    """Asks the library once. functools.cached_property would take a lock each time."""

    def __get__(self, node: Node, _: Any) -> tuple[int, ...]:
        found = api.tensor_shape(node)
        if found.rank < 0:
            raise context.error()
        shape = vars(node)["shape"] = tuple(found.dims[: found.rank])
        return shape


class Node(native.Handle):
    # These three describe the operands that a rule is given, and no other nodes.
    dtype: torch.dtype = None
    host: torch.Tensor = None  # the value, if the host knows it
    from_data = False  # it descends from a tensor of the host, and not only from parameters

    # A rule may take these shortcuts to an earlier node.
    unrounded: Node | None = None  # before a cast to 16 bits
    unfolded: Node | None = None  # before a reshape that may have interleaved the samples

    shape = _Shape()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def batch_axis(self) -> int:
        return int(api.tensor_batch_axis(self))

    @property
    def is_integer(self) -> bool:
        if self.dtype is not None:
            return self.dtype in INTEGERS
        return bool(api.tensor_type(self) == native.I32)

    def reshape(self, dims: Sequence[int]) -> Node:
        return yk.reshape(self, native.shape(dims))

    def expand(self, dims: Sequence[int]) -> Node:
        return yk.expand(self, native.shape(dims))

    def permute(self, order: Sequence[int]) -> Node:
        return yk.permute(self, native.shape(order))

    def like(self, other: Node | float) -> Node:
        """Returns a number as a scalar of this node's type, and a node as it is."""
        if isinstance(other, Node):
            return other
        return integer(other) if isinstance(other, int) and self.is_integer else scalar(other)

    def __add__(self, other: Node | float) -> Node:
        return yk.add(self, self.like(other))

    def __sub__(self, other: Node | float) -> Node:
        return yk.subtract(self, self.like(other))

    def __rsub__(self, other: float) -> Node:
        return yk.subtract(self.like(other), self)

    def __mul__(self, other: Node | float) -> Node:
        if type(other) is float:
            return yk.scale(self, other)
        return yk.multiply(self, self.like(other))

    def __truediv__(self, other: Node | float) -> Node:
        return yk.divide(self, self.like(other))

    def __rtruediv__(self, other: float) -> Node:
        return yk.divide(scalar(other), self)

    def __neg__(self) -> Node:
        return 0 - self if self.is_integer else yk.negate(self)

    def __lt__(self, other: Node | float) -> Node:
        return yk.less(self, self.like(other))

    def __le__(self, other: Node | float) -> Node:
        return yk.less_equal(self, self.like(other))

    def __gt__(self, other: Node | float) -> Node:
        return yk.greater(self, self.like(other))

    def __ge__(self, other: Node | float) -> Node:
        return yk.greater_equal(self, self.like(other))

    def equals(self, other: Node | float) -> Node:
        return yk.equal(self, self.like(other))

    def differs(self, other: Node | float) -> Node:
        return yk.not_equal(self, self.like(other))

    __radd__ = __add__
    __rmul__ = __mul__


class _Ops:
    """The functions that return a tensor, by their names without "yk_"."""

    def __getitem__(self, name: str) -> Callable[..., Node]:
        found: Callable[..., Node] = getattr(self, name)
        return found

    def __getattr__(self, name: str) -> Callable[..., Node]:
        found: Callable[..., Node] = native.function(name.rstrip("_"), Node)
        setattr(self, name, found)
        return found


class _Calls:
    """All the other functions."""

    def __getattr__(self, name: str) -> Any:
        found = native.function(name)
        setattr(self, name, found)
        return found


class Context:
    """The process's one yk_context."""

    def __init__(self) -> None:
        self.pointer = ctypes.c_void_p()
        self.checks = 0  # that the devices make, and so may refuse the step that is being recorded

    def error(self) -> Error:
        return Error(api.error(self.pointer).decode(errors="replace"))

    def check(self, status: int) -> None:
        if status != 0:
            raise self.error()


yk = _Ops()
api = _Calls()
context = Context()
ABSENT = Node()


def scalar(number: float) -> Node:
    return yk.scalar(context.pointer, float(number))


def integer(number: int) -> Node:
    if abs(number) <= 2**24:
        return yk.cast(scalar(number), native.I32)
    return constant(torch.tensor(number))


def constant(host: torch.Tensor) -> Node:
    """Uploads a tensor of the host. Each device gets the part that it uses."""
    if host.dtype.is_floating_point or host.dtype == torch.bool:
        if host.dim() == 0:
            return scalar(host.item())
        data, kind = host.to(torch.float32).contiguous(), native.F32
    else:
        data, kind = narrow_integers(host).contiguous(), native.I32
    return yk.constant(context.pointer, data.data_ptr(), kind, native.shape(host.shape))


def narrow_integers(host: torch.Tensor) -> torch.Tensor:
    if host.dtype == torch.int64:
        for extreme in map(int, torch.aminmax(host)):
            if extreme not in I32_RANGE:
                raise UnsupportedError(f"{extreme} does not fit the devices' 32-bit integers")
    return host.to(torch.int32)


def as_float(x: Node | float) -> Node:
    if not isinstance(x, Node):
        return scalar(x)
    return yk.cast(x, native.F32) if x.is_integer else x


def as_integer(x: Node | float) -> Node:
    if not isinstance(x, Node):
        return integer(int(x))
    return x if x.is_integer else yk.cast(x, native.I32)


def where(condition: Node, chosen: Node | float, other: Node | float) -> Node:
    if isinstance(chosen, Node):
        return yk.where(condition, chosen, chosen.like(other))
    if isinstance(other, Node):
        return yk.where(condition, other.like(chosen), other)
    return yk.where(condition, scalar(chosen), scalar(other))


def array(nodes: Sequence[Node]) -> Any:
    return (Node * len(nodes)).from_buffer_copy(b"".join(map(bytes, nodes)))


def concat(nodes: Sequence[Node], axis: int) -> Node:
    return yk.concat(array(nodes), len(nodes), axis)


def positions(dims: Sequence[int], axis: int) -> Node:
    """Returns each element's position along an axis, to be broadcast against that shape."""
    count = dims[axis]
    trailing = len(dims) - 1 - axis % len(dims)
    return yk.arange(context.pointer, count).reshape((count,) + (1,) * trailing)


def require(condition: Node, message: str) -> None:
    """Has the devices refuse the step if an element of the condition is zero."""
    context.checks += 1
    api.require(condition, message.encode())


def divided(x: Node, axis: int = 0) -> Node:
    """Gives data a batch axis if it has none, so that the devices share the work that follows."""
    if x.from_data and x.batch_axis < 0 and x.shape and x.shape[axis] > 1:
        return yk.with_batch_axis(x, axis)
    return x


def as_batch(x: Node) -> Node:
    """Like `divided`, for a layer's input. There a first axis of size 1 is a batch of one sample.

    Without a batch axis, the library would treat the layers like work on weights. Every device
    would repeat them, their results would stay f32 under autocast, and none would be recomputed.
    """
    is_one_sample = x.from_data and x.rank > 2 and x.shape[0] == 1 and x.batch_axis < 0
    return yk.with_batch_axis(x, 0) if is_one_sample else divided(x)
