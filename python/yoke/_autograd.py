"""Backward passes. The library differentiates, and this module keeps PyTorch's bookkeeping.

Usually a pass is one call of the library. A hook or an autograd.Function must run Python in the
middle of it, so the pass then goes from one such stop to the next.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch

from ._errors import Error, UnsupportedError
from ._metas import Meta, dense
from ._nodes import ABSENT, Node, api, array, context, scalar, yk
from ._places import Cell, Placed, Variable, tensor_of
from ._reading import read
from ._recording import compute, value_of
from ._rules.elementwise import convert
from ._session import session
from ._values import Operands, Value, next_order, pick, walk

_SCALAR = dense((), torch.float32)


def _gradients(_: Meta, results: list[Node], seeds: list[Node | None], operands: list[Node]) -> Any:
    scale = None
    if session.settings.precision == torch.float16:
        scale = yk.loss_scale_tensor(context.pointer)
        pairs = zip(results, seeds, strict=True)
        seeds = [scale.expand(r.shape) if seed is None else seed * scale for r, seed in pairs]
    found = (Node * len(operands))()
    given = array([seed or ABSENT for seed in seeds])
    api.differentiate_all(
        array(results), given, len(results), array(operands), found, len(operands)
    )
    if scalar(0).node == 0:
        raise context.error()
    nodes = [Node.from_buffer_copy(node) if node.context else None for node in found]
    if scale is not None:
        inverse = 1 / scale
        return [node and node * inverse for node in nodes]
    return nodes


def _zeros(out: Meta) -> Node:
    return scalar(0).expand(out.shape)


def _ones(out: Meta) -> Node:
    return scalar(1).expand(out.shape)


def _sum(_: Meta, first: Node, second: Node) -> Node:
    return first + second


def add(first: Value, second: Value) -> Value:
    total = compute(_sum, first.meta, (first, second))
    total.from_data = first.from_data
    return total


def _in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=lambda value: value.order)


def _leading_to(wanted: Collection[Value], graph: list[Value]) -> list[Value]:
    variables = {value.variable for value in wanted if value.variable}
    users: dict[Value, list[Value]] = {}
    for value in graph:
        for source in value.sources():
            users.setdefault(source, []).append(value)
    ends = [value for value in graph if value in wanted or value.variable in variables]
    return list(walk(ends, lambda value: users.get(value, ())))


class Pass:
    """The caller wants the gradients of the `captured` values too. With `prunes`, it wants only
    those, so hooks on other branches do not run."""

    def __init__(
        self, seeds: dict[Value, Value | None], captured: Collection[Value], prunes: bool = False
    ) -> None:
        self.waiting = seeds  # the gradient that has reached each value; None stands for ones
        self.captured = captured
        self.found: dict[Value, Value] = {}
        self.graph = list(walk(seeds, Value.sources))
        for value in self.graph:
            if value.severed:
                raise Error(
                    f"no gradient can flow through the tensor {list(value.meta.shape)}: {value.severed}"
                )
        useful = _leading_to(captured, self.graph) if prunes else self.graph
        self.leaves = _in_order(v for v in self.graph if v.variable is not None)
        stops = (v for v in useful if v.variable is None)
        self.stops = _in_order(v for v in stops if v.origin or v.hooks or v in captured)
        self.is_simple = not (self.stops or any(value.is_gradients for value in self.graph))
        self._give_own_nodes(stop for stop in self.stops if not stop.origin)

    @staticmethod
    def _give_own_nodes(values: Iterable[Value]) -> None:
        """Values share a node if an op changes nothing, and would then share a gradient."""
        for value in values:
            if not value.pinned:
                value.pinned = True
                session.restart()

    def run(self) -> None:
        while self.stops:
            self._flow(down_to=self.stops[-1].order)
            self._stop_at(self.stops.pop())
        self._flow(down_to=-1)
        for leaf in self.leaves:
            if leaf in self.waiting:
                self.found[leaf] = self._take(leaf)

    def _take(self, value: Value) -> Value:
        return self.waiting.pop(value) or compute(_ones, value.meta, ())

    def _give(self, value: Value, gradient: Value) -> None:
        self.waiting[value] = (
            add(self._take(value), gradient) if value in self.waiting else gradient
        )

    def _flow(self, down_to: int) -> None:
        def is_passed(value: Value) -> bool:
            return value.order > down_to and value.variable is None

        results = [value for value in self.waiting if is_passed(value)]
        if not results:
            return
        seeds = [self.waiting.pop(value) for value in results]
        reached: Collection[Value] = self.leaves
        operands = self.leaves + self.stops
        if not self.is_simple:
            # A gradient depends on only some of the graph that it came from.
            passed = walk(
                results, lambda v: v.sources() if is_passed(v) and not v.is_gradients else ()
            )
            reached = {value for value in passed if not is_passed(value)}
            frontier = _in_order(reached.difference(operands))
            # The library cannot stop at a matrix's transposition that a product has taken.
            self._give_own_nodes(v for v in frontier if len(v.meta.shape) == 2)
            operands += frontier
        gradients = self._differentiate(results, seeds, operands)
        for operand in operands:
            if operand in gradients:
                self._give(operand, gradients[operand])
        for value in reached:
            if value not in self.waiting:
                self.waiting[value] = compute(_zeros, value.meta, ())

    @staticmethod
    def _differentiate(
        results: list[Value], seeds: list[Value | None], operands: list[Value]
    ) -> dict[Value, Value]:
        flowing = [(r, s) for r, s in zip(results, seeds, strict=True) if r.meta.count > 0]
        operands = [operand for operand in operands if operand.meta.count > 0]
        if not flowing or not operands:
            return {}
        tracked = torch.is_grad_enabled()
        results = [result for result, _ in flowing]
        seeds = [s.blocked() if s and tracked and not s.tracked else s for _, s in flowing]
        inputs = [*results, *(seed for seed in seeds if seed), *operands]
        whole = Value(
            _SCALAR,
            _gradients,
            (Operands(results), Operands(seeds), Operands(operands)),
            inputs,
            tracked,
        )
        whole.is_gradients = True
        gradients = {}
        only = (whole,)
        for index, node in enumerate(session.node_of(whole)):
            if node is not None:
                operand = operands[index]
                gradient = gradients[operand] = Value(
                    operand.meta, pick, (whole, index), only, tracked
                )
                gradient.from_data = operand.from_data
                gradient.is_exact = True
        return gradients

    def _stop_at(self, value: Value) -> None:
        if value in self.waiting:
            gradient = run_hooks(value.hooks, self._take(value))
            self.found[value] = gradient
            if value.origin:
                value.origin[0].receive(value.origin[1], tensor_of(gradient))
            else:
                self.waiting[value] = gradient
        if value.origin and not (self.stops and _same_call(self.stops[-1], value)):
            for source, gradient in value.origin[0].run_backward():
                self._give(source, gradient)

    def finish(self, retain_graph: bool) -> None:
        session.has_differentiated = True
        session.fresh_from = next_order()
        for value in () if retain_graph else self.graph:
            value.spent = value.variable is None
            if value.origin:
                value.origin[0].release()

    def by_variable(self) -> dict[Variable, Value]:
        """A variable has several leaves if it has changed in place between its uses."""
        totals: dict[Variable, Value] = {}
        for leaf in self.leaves:
            if leaf in self.found:
                earlier = totals.get(leaf.variable)
                totals[leaf.variable] = (
                    add(earlier, self.found[leaf]) if earlier else self.found[leaf]
                )
        return totals


def _same_call(first: Value, second: Value) -> bool:
    return first.origin is not None and first.origin[0] is second.origin[0]


def as_gradient(tensor: torch.Tensor, meta: Meta) -> Value:
    """Returns a gradient that the script has made, in the shape and the type of its value."""
    if tuple(tensor.shape) != meta.shape:
        tensor = tensor.sum_to_size(meta.shape)
    return compute(convert, meta, (tensor,))


def run_hooks(hooks: dict[int, Any] | None, gradient: Value) -> Value:
    for hook in list(hooks.values()) if hooks else ():
        given = tensor_of(gradient)
        replacement = hook(given)
        gradient = as_gradient(given if replacement is None else replacement, gradient.meta)
    return gradient


def _as_tuple(tensors: Any) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, torch.Tensor) else tuple(tensors or ())


def _seeds(outputs: Any, gradients: Any) -> dict[Value, Value | None]:
    session.ready()
    outputs = _as_tuple(outputs)
    seeds: dict[Value, Value | None] = {}
    for index, (output, given) in enumerate(
        zip(outputs, _as_tuple(gradients) or (None,) * len(outputs), strict=True)
    ):
        if not output.requires_grad:
            raise RuntimeError(
                f"element {index} of tensors does not require grad and does not have a grad_fn"
            )
        if given is None and output.numel() != 1:
            raise RuntimeError("grad can be implicitly created only for scalar outputs")
        if given is not None and given.shape != output.shape:
            raise RuntimeError(
                f"grad_output[{index}] has the shape {list(given.shape)}, and not {list(output.shape)}"
            )
        with torch.enable_grad():
            value = value_of(output)
        seed = None if given is None else as_gradient(given, value.meta)
        if value in seeds:
            ones = compute(_ones, value.meta, ())
            seed = add(seeds[value] or ones, seed or ones)
        seeds[value] = seed
    return seeds


def accumulate(variable: Variable, gradient: Value) -> None:
    if variable.gradient is None:
        cell = Cell(gradient)
        cell.gradient_of = variable.cell
        variable.set_gradient(cell)
    else:
        variable.gradient.put(add(variable.gradient.get(), gradient))


def _for_host(totals: dict[Variable, Value]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    pairs = [(v.host, read(tensor_of(g))) for v, g in totals.items() if v.host is not None]
    return [host for host, _ in pairs], [gradient.to(host.dtype) for host, gradient in pairs]


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Any = None,
    inputs: Any = None,
) -> None:
    """Does what torch.autograd.backward does."""
    retain_graph = create_graph if retain_graph is None else retain_graph
    chosen = _as_tuple(inputs)
    for tensor in chosen:
        if not tensor.is_leaf:
            tensor.retain_grad()
    wanted = {tensor.place.variable for tensor in chosen if isinstance(tensor, Placed)}
    with torch.set_grad_enabled(create_graph):
        seeds = _seeds(tensors, grad_tensors)
        retaining = {place: place.get() for place in session.retaining if place.tracks()}
        whole = Pass(seeds, set(retaining.values()))
        whole.run()
        for place, value in retaining.items():
            if value in whole.found and value.variable is None:
                accumulate(place.variable, whole.found[value])
        totals = whole.by_variable()
        for variable, gradient in totals.items():
            is_frozen = not variable.requires_grad  # perhaps since the forward pass
            if variable.host is None and not is_frozen and (not chosen or variable in wanted):
                accumulate(variable, run_hooks(variable.hooks, gradient))
        on_host = [tensor for tensor in chosen if not isinstance(tensor, Placed)]
        whole.finish(retain_graph)
        hosts, gradients = _for_host(totals) if on_host or not chosen else ([], [])
        for variable in totals:
            if variable.hooks_after and (not chosen or variable in wanted):
                for hook in list(variable.hooks_after.values()):
                    hook()
    if hosts:
        torch.autograd.backward(hosts, gradients, retain_graph, inputs=on_host or None)


def _host_gradient(tensor: torch.Tensor, totals: dict[Variable, Value]) -> torch.Tensor | None:
    """Returns the gradient of a tensor of the host, which may reach the devices by several ways."""
    direct = [tensor_of(g) for v, g in totals.items() if v.host is tensor]
    others = {v: g for v, g in totals.items() if v.host is not None and v.host is not tensor}
    others = {v: g for v, g in others.items() if v.host is not None and not v.host.is_leaf}
    if others:
        hosts, gradients = _for_host(others)
        (through,) = torch.autograd.grad(hosts, tensor, gradients, True, allow_unused=True)
        if through is not None and torch.is_grad_enabled():
            raise UnsupportedError(
                "create_graph=True cannot go on through ops that ran on the CPU; move the input "
                "with yoke.to_devices before those ops"
            )
        direct += [] if through is None else [through]
    return sum(direct[1:], direct[0]) if direct else None


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[torch.Tensor | None, ...]:
    """Does what torch.autograd.grad does."""
    if is_grads_batched:
        raise UnsupportedError("torch.autograd.grad cannot take is_grads_batched=True")
    tensors: Sequence[torch.Tensor] = _as_tuple(inputs)
    if not all(tensor.requires_grad for tensor in tensors):
        raise RuntimeError("One of the differentiated Tensors does not require grad")
    with torch.set_grad_enabled(create_graph):
        seeds = _seeds(outputs, grad_outputs)
        values = [t.place.get() if isinstance(t, Placed) else None for t in tensors]
        captured = {value for value in values if value}
        whole = Pass(seeds, captured, prunes=all(values))
        whole.run()
        totals = whole.by_variable()
        whole.finish(create_graph if retain_graph is None else retain_graph)
        results = []
        for tensor, value in zip(tensors, values, strict=True):
            if value is None:
                result = _host_gradient(tensor, totals)
            elif value.variable in totals:
                result = tensor_of(run_hooks(value.variable.hooks, totals[value.variable]))
            else:
                result = tensor_of(whole.found[value]) if value in whole.found else None
            if result is None and not (allow_unused or materialize_grads):
                raise RuntimeError(
                    "One of the differentiated Tensors appears to not have been used in the graph. "
                    "Set allow_unused=True if this is the desired behavior."
                )
            results.append(
                torch.zeros_like(tensor) if result is None and materialize_grads else result
            )
    return tuple(results)
