"""PyTorch's views: computing them, and writing through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._errors import UnsupportedError
from ._metas import Meta
from ._nodes import Node, concat, constant, yk
from ._places import DETACH, Placed, Step, View, wrap
from ._values import Rule, Value

REPLACE = 0  # a yk_scatter_mode


def _joined(rule: Rule, meta: Meta, parent: Value, written: Value, *arguments: Any) -> Value:
    tracked = torch.is_grad_enabled() and (parent.tracked or written.tracked)
    inputs = [
        v.blocked() if tracked and v.conducts and not v.tracked else v for v in (parent, written)
    ]
    value = Value(meta, rule, (*inputs, *arguments), inputs, tracked)
    value.narrow = parent.narrow or written.narrow
    return value


def _reshaped(out: Meta, x: Node) -> Node:
    source = x.unfolded or x
    result = source.reshape(out.shape)
    if source.batch_axis > 0:
        result.unfolded = source
    return result


class Reshape(Step):
    def forward(self, parent: Value, meta: Meta) -> Value:
        value = parent.derive(meta, _reshaped, tracked=parent.tracked)
        if parent.host is not None and not parent.inputs:
            value.host = parent.host.reshape(meta.shape)
        return value

    def scatter(self, parent: Callable[[], Value], parent_meta: Meta, written: Value) -> Value:
        return self.forward(written, parent_meta)


def _permuted(_: Meta, x: Node, order: tuple[int, ...]) -> Node:
    result = x.permute(order)
    if x.unrounded is not None:
        result.unrounded = x.unrounded.permute(order)
    return result


class Permute(Step):
    def __init__(self, order: Sequence[int]) -> None:
        self.order = tuple(axis % len(order) for axis in order)

    def forward(self, parent: Value, meta: Meta) -> Value:
        return parent.derive(meta, _permuted, self.order, tracked=parent.tracked)

    def scatter(self, parent: Callable[[], Value], parent_meta: Meta, written: Value) -> Value:
        inverse = tuple(self.order.index(axis) for axis in range(len(self.order)))
        return written.derive(parent_meta, _permuted, inverse, tracked=written.tracked)


def _sliced(_: Meta, x: Node, axis: int, taken: range) -> Node:
    if taken.step == 1 or len(taken) == 1:
        return yk.slice(x, axis, taken.start, len(taken))
    return yk.slice_step(x, axis, taken.start, len(taken), taken.step)


def _slice_replaced(_: Meta, x: Node, written: Node, axis: int, taken: range) -> Node:
    written = written.reshape((*x.shape[:axis], len(taken), *x.shape[axis + 1 :]))
    if taken.step > 1 and len(taken) > 1:
        return yk.scatter_slices(x, axis, constant(torch.tensor(taken)), written, REPLACE)
    end = taken[-1] + 1
    before = [yk.slice(x, axis, 0, taken.start)] if taken.start > 0 else []
    after = [yk.slice(x, axis, end, x.shape[axis] - end)] if end < x.shape[axis] else []
    return concat([*before, written, *after], axis)


class Slice(Step):
    """The view may lack the axis, if it takes one position of it."""

    def __init__(self, axis: int, taken: range) -> None:
        self.axis = axis
        self.taken = taken

    def forward(self, parent: Value, meta: Meta) -> Value:
        return parent.derive(meta, _sliced, self.axis, self.taken, tracked=parent.tracked)

    def scatter(self, parent: Callable[[], Value], parent_meta: Meta, written: Value) -> Value:
        return _joined(_slice_replaced, parent_meta, parent(), written, self.axis, self.taken)


def _picked(_: Meta, x: Node, places: torch.Tensor) -> Node:
    return yk.select(x.reshape((-1,)), 0, constant(places))


def _picks_replaced(_: Meta, x: Node, written: Node, places: torch.Tensor) -> Node:
    indices = constant(places.reshape(-1))
    return yk.scatter_slices(x.reshape((-1,)), 0, indices, written.reshape((-1,)), REPLACE)


class Pick(Step):
    """Any other view. PyTorch's own op, applied to the elements' positions, says what it takes."""

    def __init__(self, parent_meta: Meta, arrange: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.parent_meta = parent_meta
        self.arrange = arrange

    def places(self) -> torch.Tensor:
        count, shape = self.parent_meta.count, self.parent_meta.shape
        return self.arrange(torch.arange(count, dtype=torch.int32, device="cpu").view(shape))

    def forward(self, parent: Value, meta: Meta) -> Value:
        return parent.derive(meta, _picked, self.places(), tracked=parent.tracked)

    def scatter(self, parent: Callable[[], Value], parent_meta: Meta, written: Value) -> Value:
        places = self.places()
        if places.unique().numel() < places.numel():
            raise RuntimeError(
                "more than one element of the written-to tensor refers to a single memory "
                "location; clone() the tensor before you write to it"
            )
        return _joined(_picks_replaced, parent_meta, parent(), written, places)


class Expand(Pick):
    def forward(self, parent: Value, meta: Meta) -> Value:
        return parent.derive(meta, lambda out, x: x.expand(out.shape), tracked=parent.tracked)


def _windows(_: Meta, x: Node, axis: int, places: torch.Tensor) -> Node:
    picked = yk.select(x, axis, constant(places))
    order = [a for a in range(x.rank + 1) if a != axis + 1]
    return picked.permute([*order, axis + 1])


class Unfold(Pick):
    """It picks along one axis only, so the others keep their part of the batch."""

    def __init__(self, parent_meta: Meta, axis: int, size: int, step: int) -> None:
        super().__init__(parent_meta, lambda places: places.unfold(axis, size, step))
        self.axis = axis
        self.along = torch.arange(parent_meta.shape[axis], dtype=torch.int32).unfold(0, size, step)

    def forward(self, parent: Value, meta: Meta) -> Value:
        return parent.derive(meta, _windows, self.axis, self.along, tracked=parent.tracked)


RESHAPE = Reshape()


def view(x: Placed, step: Step, meta: Meta) -> Placed:
    parent = x.place
    if step is DETACH and isinstance(parent, View) and parent.step is DETACH:
        parent = parent.parent  # `h = h.detach()` in a loop would make an endless chain
    if step is not DETACH and not torch.is_grad_enabled() and parent.tracks():
        parent = View(parent, x.meta, DETACH, x.meta)
    return wrap(meta, View(parent, x.meta, step, meta))


def _transpose(x: Placed, _: Meta, first: int = 0, second: int = -1) -> Step:
    order = list(range(x.dim()))
    if order:
        order[first], order[second] = order[second], order[first]
    return Permute(order)


def _slice(x: Placed, _: Meta, axis: int, start: int | None, end: int | None, step: int) -> Step:
    return Slice(axis % x.dim(), range(x.meta.shape[axis])[start:end:step])


def _select(x: Placed, _: Meta, axis: int, index: int) -> Step:
    index %= x.meta.shape[axis]
    return Slice(axis % x.dim(), range(index, index + 1))


def _expand(x: Placed, out: Meta, *_: Any) -> Step:
    return RESHAPE if out.count == x.meta.count else Expand(x.meta, lambda p: p.expand(out.shape))


def _unfold(x: Placed, _: Meta, axis: int, size: int, step: int) -> Step:
    return Unfold(x.meta, axis % x.dim(), size, step) if x.dim() > 0 else RESHAPE


def _as_strided(x: Placed, _: Meta, size: list[int], stride: list[int], offset: int | None) -> Step:
    if isinstance(x.place, View) or not x.is_contiguous():
        raise UnsupportedError(
            "it takes only a contiguous tensor that is no view; clone() it first"
        )
    return Pick(x.meta, lambda places: places.as_strided(size, stride, offset))


def _permute(_: Placed, __: Meta, order: list[int]) -> Step:
    return Permute(order)


def _diagonal(x: Placed, _: Meta, *axes: int) -> Step:
    return Pick(x.meta, lambda places: places.diagonal(*axes))


def _reshape(*_: Any) -> Step:
    return RESHAPE


# Each takes the tensor, the result's meta and the op's other arguments.
STEPS: dict[str, Callable[..., Step]] = {
    "alias": _reshape,
    "as_strided": _as_strided,
    "detach": lambda *_: DETACH,
    "diagonal": _diagonal,
    "expand": _expand,
    "permute": _permute,
    "select.int": _select,
    "slice.Tensor": _slice,
    "squeeze": _reshape,
    "t": _transpose,
    "transpose.int": _transpose,
    "unfold": _unfold,
    "unsqueeze": _reshape,
    "view.default": _reshape,
    "_reshape_alias": _reshape,
    "_unsafe_view": _reshape,
}
