"""Ending the library's step, which is when the devices compute what the script has recorded.

A step ends as late as possible. `optimizer.step()` only queues an update, and the step ends when
the script reads a value or uses an updated parameter. Its results are the new parameters and
buffers, the gradients that no update has consumed, and every tensor that Python still holds.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from . import _names as names
from . import _native as native
from ._errors import Error
from ._metas import Meta
from ._nodes import ABSENT, Node, api, array, constant, context, yk
from ._places import Cell, Stored, is_parameter
from ._session import session
from ._values import Value, identity, next_order, uploaded, walk

# Held tensors up to this size come to the host, unless the next step is likely to use them.
FETCHED_ELEMENTS = 1024

OVERWRITTEN = "it was computed from a tensor that has changed since"
REFUSED = "the step that computes it has failed"


@dataclasses.dataclass
class Update:
    """One parameter group of one call of optimizer.step()."""

    optimizer: Any
    options: Any
    cells: list[Cell]
    gradients: list[Value]


@dataclasses.dataclass
class Gathered:
    """A gradient that the library has accumulated, on the devices that own its parameter."""

    parameter: Callable[[], Node]
    value: Value


_gathered: dict[names.Name, Gathered] = {}


def stored_of(cell: Cell) -> Stored:
    assert cell.stored is not None
    return cell.stored


def buffer_for(value: Value) -> torch.Tensor:
    """Returns host memory for the value as the devices hold it."""
    dtype = torch.int32 if value.meta.is_integer else torch.float32
    return torch.empty(value.meta.shape, dtype=dtype, device="cpu")


def _kept(_: Meta, name: bytes) -> Node:
    return yk.kept(context.pointer, name, ABSENT)


_arriving: list[tuple[Value, torch.Tensor]] = []  # the fetches of a deferred step


def _note_arrivals() -> None:
    for value, memory in _arriving:
        if value.rule is _awaited:
            value.become(uploaded(value.meta, memory.to(value.meta.dtype)))
    _arriving.clear()


def await_arrivals() -> None:
    if _arriving:
        session.wait_for(lambda: context.check(api.wait(context.pointer)))
        _note_arrivals()


def _awaited(_: Meta, memory: torch.Tensor) -> Node:
    context.check(api.wait(context.pointer))
    return constant(memory)


def is_arriving(value: Value) -> bool:
    return value.rule is _awaited


def _accumulated(_: Meta, parameter: Callable[[], Node]) -> Node:
    return yk.gradient(parameter())


def _node_getter(stored: Stored) -> Callable[[], Node]:
    content = stored.value
    rule, arguments, meta = content.rule, content.arguments, content.meta
    return lambda: rule(meta, *arguments)


def _trainer_of(cell: Cell) -> Stored | None:
    """Returns the parameter whose current gradient the cell is."""
    owner = cell.gradient_of() if cell.gradient_of else None
    if owner and owner.variable and owner.variable.gradient is cell and not cell.value.tracked:
        return None if owner.stored is None or owner.stored.is_buffer else owner.stored
    return None


class Settlement:
    """Decides what a step's end stores, records that, and then brings the values up to date."""

    def __init__(self, wanted: Value | None, overwritten: Sequence[Value]) -> None:
        self.wanted = wanted
        self.expiring = set(overwritten)  # values whose content the step replaces
        self.assigned: list[Cell] = []
        self.gradients: list[tuple[Cell, Stored]] = []
        self.kept: dict[Value, names.Name] = {}
        self.fetched: dict[Value, torch.Tensor] = {}
        self.for_host: set[Value] = set()  # the fetched values that the host keeps
        self.dropped: dict[Value, str] = {}
        self.lazy: list[Cell] = []
        self.cells = [cell for cell in (link() for link in session.watched) if cell is not None]
        self._doomed: dict[Value, bool] = {}

        for update in session.updates:
            self.expiring.update(stored_of(cell).value for cell in update.cells)
        held = self._sort_cells()
        if wanted is not None:
            self.fetched[wanted] = buffer_for(wanted)
        for cell in held:
            self._look_after(cell)

    def _sort_cells(self) -> list[Cell]:
        held = []
        consumed = []
        self.unchanged = set()  # of the gathered gradients
        for cell in self.cells:
            trainer = _trainer_of(cell)
            if cell.stored:
                if cell.value is not cell.stored.value:
                    self.assigned.append(cell)
                    self.expiring.add(cell.stored.value)
            elif trainer is None:
                held.append(cell)
                if cell.kept is not None and cell.kept is not cell.value:
                    self.expiring.add(cell.kept)
            elif trainer.name in _gathered and _gathered[trainer.name].value is cell.value:
                self.unchanged.add(trainer.name)
                self.lazy.append(cell)
            elif cell.value.expiry:
                continue
            elif cell.is_consumed:
                consumed.append((cell, trainer))
            else:
                self.gradients.append((cell, trainer))
        self._sort_consumed(consumed)
        self.expiring.update(g.value for n, g in _gathered.items() if n not in self.unchanged)
        return held

    def _sort_consumed(self, consumed: list[tuple[Cell, Stored]]) -> None:
        size = sum(4 * cell.value.meta.count for cell, _ in consumed)
        if size <= session.settings.keep_gradient_bytes:
            self.gradients += consumed
            return
        for cell, _ in consumed:
            self.dropped[cell.value] = (
                f"optimizer.step() has consumed the gradients, and their {size} bytes are more than "
                "Yoke keeps. Use them before optimizer.step(), or call zero_grad(), or raise "
                "keep_gradient_bytes in yoke.init"
            )

    def _is_doomed(self, root: Value) -> bool:
        """Returns whether a later step could no longer compute the value."""
        known = self._doomed
        waiting = [root]
        while waiting:
            value = waiting[-1]
            lacking = [v for v in value.inputs if v not in known]
            if lacking:
                waiting += lacking
            else:
                gone = value in self.expiring or value.is_gradients or value.expiry is not None
                known[waiting.pop()] = gone or any(known[v] for v in value.inputs)
        return known[root]

    def _constants_to_keep(self, root: Value) -> list[Value] | None:
        """Returns what a later backward pass from the value needs, or None if there can be none."""
        needed = []
        for value in walk([root], Value.sources):
            if value.spent or value.severed:
                return None
            for operand in value.inputs:
                if not operand.tracked and self._is_doomed(operand):
                    if is_parameter(operand) and not operand.arguments[-1].buffer:
                        return None
                    needed.append(operand)
        return needed

    def _look_after(self, cell: Cell) -> None:
        value = cell.value
        is_settled = value.host is not None or value.rule in (_kept, _awaited) or value.expiry
        if value.meta.count == 0 or (is_settled and not value.inputs):
            return
        if value.from_data and not (value.from_parameters or value.carries or value.tracked):
            # This is the next batch, which belongs to the next step.
            value.carries = True
            self.lazy.append(cell)
            return
        needed = self._constants_to_keep(value) if value.tracked else None
        if needed is not None:
            self.lazy.append(cell)
            for operand in needed:
                self._keep(operand, None)
        elif not self._keep(value, cell):
            self.lazy.append(cell)

    def _keep(self, value: Value, cell: Cell | None) -> bool:
        """Returns False if the value is too large, but can be computed again later."""
        meta = value.meta
        if value in self.kept or meta.count == 0:
            return True
        if value.from_data and 4 * meta.count > session.settings.keep_bytes:
            if not self._is_doomed(value):
                return False
            self.dropped[value] = (
                f"its {4 * meta.count} bytes are more than Yoke keeps after a step. Use it before "
                "optimizer.step(), or raise keep_bytes in yoke.init"
            )
        elif meta.count <= FETCHED_ELEMENTS and (self.wanted is not None or not value.carries):
            self.fetched.setdefault(value, buffer_for(value))
            self.for_host.add(value)
        elif cell is not None and cell.kept in self.expiring and cell.kept.holder is not None:
            self.kept[value] = cell.kept.holder
        else:
            self.kept[value] = names.kept.take((meta.shape, meta.is_integer))
        return True

    def _record_values(self) -> None:
        """A held tensor that cannot be computed fails when it is used, and not before."""
        for value in [*self.kept, *self.fetched]:
            if value is not self.wanted and value.recording != session.recording:
                causes = [v.expiry for v in walk([value], lambda v: v.inputs) if v.expiry]
                if causes:
                    self.dropped[value] = causes[0]
                    self.kept.pop(value, None)
                    self.fetched.pop(value, None)
        values = [*self.kept, *self.fetched]
        values += [cell.value for cell in self.assigned]
        values += [cell.value for cell, _ in self.gradients]
        for update in session.updates:
            values += update.gradients
        for value in sorted(values, key=lambda v: v.order):
            session.node_of(value)

    def record(self) -> None:
        """All values come first, because the library refuses to use an updated parameter."""
        changed = [*self.assigned, *(cell for update in session.updates for cell in update.cells)]
        for stored in [*map(stored_of, changed), *(stored for _, stored in self.gradients)]:
            if stored.is_base:
                stored.widen()
        session.begin()
        self._record_values()
        for value, name in self.kept.items():
            api.keep(value.node, name.text)
        for value, memory in self.fetched.items():
            api.fetch(value.node, memory.data_ptr(), 4 * value.meta.count)
        for name, gathered in _gathered.items():
            if name not in self.unchanged:
                api.set_gradient(gathered.parameter(), ABSENT)
        for cell, stored in self.gradients:
            api.set_gradient(session.node_of(stored.value), cell.value.node)
        contents = [yk.detach(cell.value.node) for cell in self.assigned]
        updates = [
            (u, [session.node_of(stored_of(c).value) for c in u.cells]) for u in session.updates
        ]
        for cell, content in zip(self.assigned, contents, strict=True):
            stored = stored_of(cell)
            (api.assign if stored.is_buffer else api.replace)(
                session.node_of(stored.value), content
            )
        for update, nodes in updates:
            context.check(api.optimizer_set_options(update.optimizer.pointer, update.options))
            gradients = array([gradient.node for gradient in update.gradients])
            api.update_parameters(update.optimizer.pointer, array(nodes), gradients, len(nodes))

    def run(self) -> None:
        waits = self.wanted is not None or context.checks > 0
        status = (api.step_end if waits else api.step_end_deferred)(context.pointer)
        session.step_has_ended()
        if status != 0:
            raise roll_back(status)
        _note_arrivals()  # of the step before
        self._commit()
        if waits:
            _note_arrivals()
        names.kept.release_idle()
        names.do_chores()

    def _commit(self) -> None:
        for value in self.expiring:
            value.expire(OVERWRITTEN)
        for value, reason in self.dropped.items():
            value.expire(reason)
        self._commit_parameters()
        self._commit_gradients()
        for value in self.for_host.intersection(self.fetched):
            value.become(Value(value.meta, _awaited, (self.fetched[value],)))
            _arriving.append((value, self.fetched[value]))
        for value in (*self.for_host, *self.kept):
            value.carries = True
        for value, name in self.kept.items():
            stored = Value(value.meta, _kept, (name.text,))
            stored.holder = name
            value.become(stored)
        for cell in self.cells:
            cell.kept = (
                cell.value
                if cell.value.rule in (_kept, _awaited) or cell.value.host is not None
                else None
            )
        _begin_epoch(self.cells, self.lazy + [cell for cell, _ in self.gradients])

    def _commit_parameters(self) -> None:
        for update in session.updates:
            for cell in update.cells:
                stored = stored_of(cell)
                stored.awaits_update = False
                stored.renew()
                cell.value = stored.value
        for cell in self.assigned:
            stored = stored_of(cell)
            stored.renew()
            if stored.loan and stored.loan.value is cell.value:
                stored.loan.value = stored.value
            cell.value.become(stored.value.blocked())
            cell.value = stored.value

    def _commit_gradients(self) -> None:
        for name in set(_gathered) - self.unchanged:
            del _gathered[name]
        for cell, stored in self.gradients:
            getter = _node_getter(stored)
            value = Value(cell.value.meta, _accumulated, (getter,))
            value.owned = True
            value.holder = stored.name
            _gathered[stored.name] = Gathered(getter, value)
            cell.value.become(value.derive(value.meta, identity))
            cell.value = value


def _begin_epoch(cells: Sequence[Cell], still_watched: Sequence[Cell]) -> None:
    for cell in cells:
        cell.unwatch()
    session.watched = []
    for cell in still_watched:
        cell.watch()
    session.updates = []
    session.postponed = []
    session.epoch += 1
    session.generation += not any(
        cell.value.inputs and cell.value.from_parameters for cell in still_watched
    )
    session.has_read = session.has_differentiated = session.has_narrow_products = False
    session.fresh_from = next_order()


def _suspects(roots: list[Value]) -> tuple[set[Value], list[str]]:
    """Returns the values that depend on a check by the devices, and the lines of those checks."""
    users: dict[Value, list[Value]] = {}
    checked = []
    for value in walk(roots, lambda v: v.inputs):
        checked += [value] if value.checked_at else []
        for earlier in value.inputs:
            users.setdefault(earlier, []).append(value)
    lines = dict.fromkeys(value.checked_at for value in sorted(checked, key=lambda v: v.order))
    return set(walk(checked, lambda v: users.get(v, ()))), list(lines)


def _earlier_content(cell: Cell) -> Value | None:
    trainer = _trainer_of(cell)
    if trainer:
        return _gathered[trainer.name].value if trainer.name in _gathered else None
    return cell.stored.value if cell.stored else cell.kept


def roll_back(status: int) -> Error:
    """Undoes what the devices have refused, and returns the error.

    If they refused an index or a condition, work that depends on no such check is run later.
    """
    refusal = context.error()
    session.restart()
    cells = [cell for cell in (link() for link in session.watched) if cell is not None]
    gradients = [gradient for update in session.updates for gradient in update.gradients]
    computed = [value for value in (*(cell.value for cell in cells), *gradients) if value.inputs]
    lost, lines = _suspects(computed)
    if status != native.ERROR_ARGUMENT:
        lost, lines = set(computed), []
    failed = {id(u.optimizer) for u in session.updates if not lost.isdisjoint(u.gradients)}
    for update in session.updates:
        for cell in update.cells if id(update.optimizer) in failed else ():
            stored_of(cell).awaits_update = False
    session.updates = [u for u in session.updates if id(u.optimizer) not in failed]
    for cell in cells:
        if cell.value in lost:
            earlier = _earlier_content(cell)
            cell.value.expire(REFUSED)
            owner = cell.gradient_of() if cell.gradient_of and _trainer_of(cell) else None
            if earlier is not None:
                cell.value = earlier
            elif owner and owner.variable:
                owner.variable.set_gradient(None)
    places = f" The devices check the ops at {', '.join(lines[:5])}." if lines else ""
    return Error(f"{refusal}. The results that depend on this were discarded.{places}")


@contextlib.contextmanager
def recorded(
    wanted: Value | None = None, overwritten: Sequence[Value] = ()
) -> Iterator[Settlement]:
    """Records all that the step's end does. The recording is abandoned afterwards."""
    session.ready()
    try:
        settlement = Settlement(wanted, overwritten)
        settlement.record()
        yield settlement
    finally:
        if not session.waiter.busy:
            session.restart()


def settle(wanted: Value | None = None, overwritten: Sequence[Value] = ()) -> torch.Tensor | None:
    """Ends the step. Returns the content of `wanted` as the devices hold it."""
    with recorded(wanted, overwritten) as settlement:
        session.wait_for(settlement.run)
    return None if wanted is None else settlement.fetched[wanted]


def _fresh_graphs() -> Iterator[Value]:
    for link in reversed(session.watched):
        cell = link()
        if cell is not None and cell.value.tracked and cell.value.order > session.fresh_from:
            yield cell.value


def awaits_backward() -> bool:
    """Returns whether the script holds a new tensor that it may still differentiate."""
    return any(_fresh_graphs())


def settle_before_new_batch() -> None:
    """Call this when a parameter meets new data. It keeps a loop from growing one endless step.

    A graph that awaits its backward pass would have to be computed again after the step, so the
    step goes on. It ends all the same once the script is seen to drop such graphs.
    """
    newest = next(_fresh_graphs(), None)
    if newest is None or session.has_read:
        settle()
        return
    noted = session.postponed
    noted.append(newest)
    if len(noted) >= 4 and len(noted).bit_count() == 1:
        held = set(walk(_fresh_graphs(), Value.sources))
        if not torch.is_grad_enabled() or not held.issuperset(noted):
            settle()


session.settle = settle
