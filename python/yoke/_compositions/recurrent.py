"""nn.LSTM, nn.GRU and nn.RNN, and their cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.functional import dropout, linear

from .._metas import Meta
from .._nodes import Node, yk
from .._recording import call
from .table import composition

State = tuple[torch.Tensor, ...]

# It takes the input's part of the gates, the hidden state's part of them, and the state.
Cell = Callable[[torch.Tensor, torch.Tensor, State], State]


def _lstm(given: torch.Tensor, recalled: torch.Tensor, state: State) -> State:
    enter, forget, candidate, leave = (given + recalled).chunk(4, -1)
    memory = forget.sigmoid() * state[1] + enter.sigmoid() * candidate.tanh()
    return leave.sigmoid() * memory.tanh(), memory


def _gru(given: torch.Tensor, recalled: torch.Tensor, state: State) -> State:
    inputs, hiddens = given.chunk(3, -1), recalled.chunk(3, -1)
    reset, keep = ((inputs[gate] + hiddens[gate]).sigmoid() for gate in range(2))
    candidate = (inputs[2] + reset * hiddens[2]).tanh()
    return (candidate + keep * (state[0] - candidate),)


CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda given, recalled, _: ((given + recalled).tanh(),),
    "rnn_relu": lambda given, recalled, _: ((given + recalled).relu(),),
}


def _as_state(hidden: Any) -> State:
    return tuple(hidden) if isinstance(hidden, list) else (hidden,)


def _one_direction(
    cell: Cell, gates: Sequence[torch.Tensor], start: State, weights: Sequence[Any]
) -> tuple[list[torch.Tensor], State]:
    """In a packed sequence the steps differ in their rows. A sample that has no row keeps its state."""
    matrix, bias, projection = weights
    outputs = []
    state = start
    for given in gates:
        rows = len(given)
        active = state if rows == len(state[0]) else tuple(part[:rows] for part in state)
        new = cell(given, linear(active[0], matrix, bias), active)
        new = new if projection is None else (linear(new[0], projection), *new[1:])
        outputs.append(new[0])
        if active is not state:
            new = tuple(torch.cat((part, old[rows:])) for part, old in zip(new, state, strict=True))
        state = new
    return outputs, state


def _layers(
    cell: Cell,
    x: torch.Tensor,
    split: Callable[[torch.Tensor], Sequence[torch.Tensor]],
    join: Callable[[list[torch.Tensor]], torch.Tensor],
    arguments: Sequence[Any],
) -> tuple[torch.Tensor, ...]:
    hidden, parameters, has_biases, layers, probability, training, is_bidirectional = arguments
    directions = 1 + is_bidirectional
    count = len(parameters) // (layers * directions)
    finals = []
    for layer in range(layers):
        x = dropout(x, probability, training) if layer > 0 else x
        halves = []
        for index in range(layer * directions, (layer + 1) * directions):
            own = parameters[index * count : (index + 1) * count]
            biases = own[2:4] if has_biases else (None, None)
            order = -1 if index % directions else 1
            gates = split(linear(x, own[0], biases[0]))[::order]
            start = tuple(part[index] for part in _as_state(hidden))
            weights = (own[1], biases[1], own[-1] if count % 2 else None)
            outputs, final = _one_direction(cell, gates, start, weights)
            halves.append(join(outputs[::order]))
            finals.append(final)
        x = torch.cat(halves, -1)
    return x, *(torch.stack(parts) for parts in zip(*finals, strict=True))


def _by_samples(_: Meta, x: Node, axis: int) -> Node:
    return yk.with_batch_axis(x, axis) if x.shape[axis] > 1 else x


def _register(name: str, cell: Cell) -> None:
    @composition(f"{name}.input")
    def padded(x: torch.Tensor, *arguments: Any) -> tuple[torch.Tensor, ...]:
        time = int(arguments[-1])  # batch_first
        x = call(_by_samples, x.shape, x.dtype, x, 1 - time)
        return _layers(
            cell, x, lambda y: y.unbind(time), lambda y: torch.stack(y, time), arguments[:-1]
        )

    @composition(f"{name}.data")
    def packed(x: torch.Tensor, rows: torch.Tensor, *arguments: Any) -> tuple[torch.Tensor, ...]:
        return _layers(cell, x, lambda y: y.split(rows.tolist()), torch.cat, arguments)

    @composition(f"{name}_cell")
    def one_step(x: torch.Tensor, hidden: Any, *weights: Any) -> Any:
        state = _as_state(hidden)
        new = cell(
            linear(x, weights[0], weights[2]), linear(state[0], weights[1], weights[3]), state
        )
        return new if len(new) > 1 else new[0]


for _name, _cell in CELLS.items():
    _register(_name, _cell)


@composition("_pack_padded_sequence.default")
def pack(x: torch.Tensor, lengths: torch.Tensor, batch_first: bool) -> tuple[torch.Tensor, ...]:
    """PyTorch packs the elements' positions, and so checks the lengths."""
    places = torch.arange(x.shape[0] * x.shape[1]).view(x.shape[:2])
    order, rows = torch._pack_padded_sequence(places, lengths, batch_first)
    return x.flatten(0, 1).index_select(0, order), rows


@composition("_pad_packed_sequence")
def unpack(
    x: torch.Tensor, rows: torch.Tensor, batch_first: bool, filling: float, length: int
) -> Any:
    places, lengths = torch._pad_packed_sequence(
        torch.arange(len(x)), rows, batch_first, len(x), length
    )
    padded = torch.cat((x, x.new_full((1, *x.shape[1:]), filling)))
    return padded[places], lengths
