"""The graph that the package records.

A value never changes, and remembers how to compute itself. The library's open step is only a cache
of this graph. It can be abandoned at any time, and a value that an earlier step recorded can be
recorded again. That is how a graph outlives `optimizer.step()`, as a GAN's does.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from ._metas import Meta, dense
from ._nodes import Node, constant, yk

# It takes the meta of its result, and then its arguments, with a node in the place of each value.
# A rule with several results returns a sequence.
Rule = Callable[..., Any]

next_order = itertools.count().__next__

STEP_HAS_ENDED = (
    "its graph is gone, because backward() has already gone through it, or because an optimizer "
    "has changed the parameters that it was computed from; call .detach() on tensors that you "
    "carry from step to step"
)


class Operands(list["Value | None"]):
    """Among a rule's arguments, a list of values."""


class Value:
    # A step makes thousands of values, and slots are the quickest attributes to read.
    __slots__ = (
        "arguments",
        "carries",
        "checked_at",
        "conducts",
        "expiry",
        "from_data",
        "from_parameters",
        "generation",
        "holder",
        "hooks",
        "host",
        "inputs",
        "is_exact",
        "is_gradients",
        "meta",
        "narrow",
        "node",
        "order",
        "origin",
        "owned",
        "pinned",
        "recording",
        "rule",
        "scope",
        "severed",
        "spent",
        "tracked",
        "variable",
    )

    def __init__(
        self,
        meta: Meta,
        rule: Rule,
        arguments: Sequence[Any] = (),
        inputs: Sequence[Value] = (),
        tracked: bool = False,
    ) -> None:
        self.meta = meta
        self.rule = rule
        self.arguments = arguments
        self.inputs = inputs
        self.order = next_order()
        self.node: Any = None
        self.recording = -1  # in which `node` is valid
        self.host: torch.Tensor = None  # the content, if the host has it
        self.holder: Any = None  # keeps alive the name under which the devices hold the content
        self.owned = False  # by a cell
        self.narrow = False  # mixed precision applies to it
        self.scope = ""
        self.is_exact = False  # its rule gives its shape and its type, so they need no check
        self.pinned = False  # it has a node that no other value shares
        self.expiry: str | None = None  # why it cannot be computed any more
        self.checked_at = ""  # the script's line, if the devices check the op's operands
        self.is_gradients = False  # the results of a backward pass
        self.generation = -1  # of a parameter; see Cell.get

        # For autograd.
        self.tracked = tracked  # as requires_grad
        self.variable: Any = None  # of a leaf
        self.origin: Any = None  # from an autograd.Function: its context, and the result's place
        self.hooks: dict[int, Callable[..., Any]] | None = None
        self.spent = False  # a backward pass has gone through it
        self.severed: str | None = None  # why no backward pass can go through it

        # The library's backward pass would go through it, even if PyTorch's would not.
        conducts = tracked
        from_data = from_parameters = carries = False
        for value in inputs:
            conducts |= value.conducts
            from_data |= value.from_data
            from_parameters |= value.from_parameters
            carries |= value.carries
        self.conducts: bool = conducts and meta.is_float
        self.from_data: bool = from_data
        self.from_parameters: bool = from_parameters
        self.carries: bool = carries  # it descends from a result of an earlier step

    def derive(self, meta: Meta, rule: Rule, *arguments: Any, tracked: bool = False) -> Value:
        """Returns a value that is computed from this one alone."""
        inputs = (self,)
        derived = Value(meta, rule, inputs + arguments, inputs, tracked)
        derived.narrow, derived.scope = self.narrow, self.scope
        return derived

    def alias(self) -> Value:
        same = self.derive(self.meta, identity, tracked=self.tracked)
        same.host = self.host
        return same

    def blocked(self) -> Value:
        """Returns the same content, through which the library lets no gradient pass."""
        stopped = self.derive(self.meta, detach)
        stopped.conducts = False
        return stopped

    def untracked(self) -> Value:
        if not self.tracked:
            return self
        if self.variable is not None:
            return self.inputs[0].untracked()
        same = self.derive(self.meta, identity)
        same.host = self.host
        return same

    def become(self, other: Value) -> None:
        """Takes its content from a stored value from now on, and lets go of its own graph."""
        self.rule, self.arguments, self.inputs = other.rule, other.arguments, other.inputs
        self.host, self.holder, self.is_exact = other.host, other.holder, other.is_exact
        self.scope = other.scope  # the library looks up a kept tensor's name within the scope
        self.expiry = self.origin = None
        self.checked_at = ""
        self.recording = -1
        if self.tracked and not self.severed:
            self.severed = STEP_HAS_ENDED

    def expire(self, reason: str) -> None:
        self.become(_NOTHING)
        self.expiry = reason

    def sources(self) -> Sequence[Value]:
        """Returns the values to which a backward pass goes on from this one."""
        if self.variable is not None:
            return ()
        inputs = self.origin[0].input_values if self.origin else self.inputs
        return [value for value in inputs if value is not None and value.tracked]


def identity(_: Meta, x: Node) -> Node:
    return x


def detach(_: Meta, x: Node) -> Node:
    return yk.detach(x)


def pick(_: Meta, results: Sequence[Node], index: int) -> Node:
    return results[index]


_NOTHING = Value(dense((), torch.float32), identity)


def uploaded(meta: Meta, host: torch.Tensor, from_data: bool = False) -> Value:
    """Returns the value of a tensor of the host, which nothing may change afterwards."""
    value = Value(meta, lambda _: constant(host))
    value.host = host
    value.from_data = from_data
    return value


def walk(roots: Iterable[Value], edges: Callable[[Value], Iterable[Value]]) -> Iterator[Value]:
    """Yields once each value that the roots lead to. Graphs are too deep for recursion."""
    waiting = list(dict.fromkeys(roots))
    seen = set(waiting)
    while waiting:
        value = waiting.pop()
        yield value
        for earlier in edges(value):
            if earlier not in seen:
                seen.add(earlier)
                waiting.append(earlier)
